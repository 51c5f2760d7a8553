"""A caller whose requests are costly does not keep the others waiting, and keeps its own order."""

import asyncio
import random

from peergate.service.intake import Bundle, Intake
from peergate.wire.ops.limits import Limits


def test_turns_cut_short_anywhere_lose_nothing_and_keep_each_callers_order():
    chance, intake, resting = random.Random(1), Intake(), []
    sent, decided = dict.fromkeys("abcdef", 0), {name: [] for name in "abcdef"}
    for step in range(3000):
        for name in chance.choices("abcdef", k=chance.randrange(50) if step < 60 else 0):
            line = intake.line(name, 0, Limits())
            intake.add(Bundle(line, None, str(sent[name]), b"", b"", [b""], 0, 0, False, False))
            sent[name] += 1
        if resting and chance.random() < 0.3:
            intake.wake(resting.pop(0))
        if intake.ready:
            line = intake.ready[0]
            taken = [line.waiting.popleft() for _ in range(chance.randint(1, len(line.waiting)))]
            intake.end_turn(rest=chance.random() < 0.2)
            resting += [line] * line.resting
            for bundle in taken:
                decided[line.name].append(int(bundle.op))
                intake.done(bundle, 1)
    assert decided == {name: list(range(count)) for name, count in sent.items()}


async def test_a_message_is_not_stuck_behind_another_agents_burst_to_a_large_topic(team):
    for member in await asyncio.gather(*(team.stock(f"member{number}") for number in range(100))):
        await member.call("topic.join", topic="#all")
    loud, quiet = await team.stock("loud"), await team.stock("quiet")
    burst = [asyncio.ensure_future(loud.send("#all", f"news {number}")) for number in range(60)]
    await burst[0]
    await quiet.send("member0", "a word")
    assert {receipt["outcome"] for receipt in await asyncio.gather(*burst)} == {"accepted"}
    texts = [message["text"] for message in await member.messages()]
    assert texts == [f"news {number}" for number in range(60)]
    senders = [message["sender"] for message in await (await team.stock("member0")).messages()]
    assert senders.index("quiet") < 60
