"""What a reply, an expiry, superseding and a conversation post cost, beside a plain message.

    ./dev bench talk [--rounds 5] [--count 4000]

Each kind is sent through the SDK with 64 in flight, up to its receipt. The kinds take turns, and medians are reported.
"""

import asyncio
import itertools
import time
from functools import partial

import uvloop

import peergate
from measuring import in_turns, parser, scratch_broker, show, times

IN_FLIGHT = 64
TURNS = 100
NO_LIMIT = 10**9
numbers = itertools.count()


def text():
    return f"Note {next(numbers)}. " + "The migration landed; rebase when ready. " * 12


async def plain(ada, count, **options):
    for _ in range(count):
        yield await ada.send("bob", text(), **options)


def reply(ada, count):
    return plain(ada, count, in_reply_to="question")


def expiring(ada, count):
    return plain(ada, count, expires_in_s=3600)


async def superseding(ada, count):
    last = None
    for _ in range(count):
        yield (last := await ada.send("bob", text(), supersedes=last and last.id))


async def post(ada, count):
    for turn in range(count):
        if turn % TURNS == 0:
            id = (await ada.start_conversation("bob", "Which queue?", max_turns=TURNS)).conversation
        yield await ada.post(id, text(), confidence=0.9, reasoning="Measured.")


async def rate(kind, ada, count):
    each = max(count // IN_FLIGHT, 1)

    async def lane():
        async for receipt in kind(ada, each):
            assert receipt.accepted, receipt

    started = time.perf_counter()
    await asyncio.gather(*(lane() for _ in range(IN_FLIGHT)))
    return each * IN_FLIGHT / (time.perf_counter() - started)


async def compare(broker, options):
    async with peergate.operate(broker.operator_creds) as operator:
        lifted = ("pair_burst", "pair_rate_per_s", "inbox_depth", "loop_depth", "conversations_open")
        await operator.set_limits(**dict.fromkeys(lifted, NO_LIMIT))
        creds = [await operator.add_agent(name) for name in ("ada", "bob")]
    async with peergate.connect(creds[0], url=broker.url) as ada, peergate.connect(creds[1], url=broker.url) as bob:
        await bob.send("ada", "Which queue?", id="question")
        kinds = (plain, reply, expiring, superseding, post)
        cases = {kind.__name__: partial(rate, kind, ada, options.count) for kind in kinds}
        rates = await in_turns(cases, options.rounds)
    show(("", "msg/s", "ratio"), [(name, each, times(each / rates["plain"])) for name, each in rates.items()])


if __name__ == "__main__":
    arguments = parser(__doc__, rounds=5, count=4000).parse_args()
    with scratch_broker() as running:
        uvloop.run(compare(running, arguments))
