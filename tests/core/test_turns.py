"""A caller whose requests are costly does not keep the others waiting, and keeps its own order."""

import asyncio
import random

from peergate.service.intake import Intake, Request
from peergate.wire.ops.limits import Limits


def add(intake, name, number=0):
    assert intake.add(name, Request(None, str(number), b"", b"", b"", stray=False), Limits()) is None


def test_after_a_long_round_the_slow_caller_goes_last():
    intake = Intake()
    for name in ["slow"] * 100 + ["waiting"]:
        add(intake, name)
    first, *rest = intake.take()
    add(intake, "newcomer")
    intake.put_back(rest, last=first.line)
    assert [request.line.name for request in intake.take()][:3] == ["waiting", "newcomer", "slow"]


def test_rounds_cut_short_anywhere_lose_nothing_and_keep_each_callers_order():
    chance, intake = random.Random(1), Intake()
    sent, decided = dict.fromkeys("abcdef", 0), {name: [] for name in "abcdef"}
    for step in range(1000):
        for name in chance.choices("abcdef", k=chance.randrange(150) if step < 30 else 0):
            add(intake, name, sent[name])
            sent[name] += 1
        if taken := intake.take():
            cut = chance.randint(1, len(taken))
            for request in taken[:cut]:
                decided[request.line.name].append(int(request.op))
                intake.done(request)
            intake.put_back(taken[cut:], last=taken[cut - 1].line)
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
