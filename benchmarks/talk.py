"""What a reply, an expiry, superseding and a conversation post cost, beside a plain message.

    ./dev bench talk [--rounds 5] [--count 4000]

Each kind is sent through the SDK with 64 in flight, up to its receipt. The kinds take turns, and medians are reported.
"""

import argparse
import asyncio
import itertools
import statistics
import tempfile
import time
from pathlib import Path

import uvloop

import peergate
from support.broker import Broker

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
    async def lane():
        async for receipt in kind(ada, count // IN_FLIGHT):
            assert receipt.accepted, receipt

    started = time.perf_counter()
    await asyncio.gather(*(lane() for _ in range(IN_FLIGHT)))
    return count // IN_FLIGHT * IN_FLIGHT / (time.perf_counter() - started)


async def compare(broker, options):
    async with peergate.operate(broker.operator_creds) as operator:
        lifted = ("pair_burst", "pair_rate_per_s", "inbox_depth", "loop_depth", "conversations_open")
        await operator.set_limits(**dict.fromkeys(lifted, NO_LIMIT))
        creds = [await operator.add_agent(name) for name in ("ada", "bob")]
    async with peergate.connect(creds[0], url=broker.url) as ada, peergate.connect(creds[1], url=broker.url) as bob:
        await bob.send("ada", "Which queue?", id="question")
        kinds = (plain, reply, expiring, superseding, post)
        rounds = [[await rate(kind, ada, options.count) for kind in kinds] for _ in range(options.rounds)]
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    print(f"{'':14}{'msg/s':>9}{'ratio':>8}")
    for kind, median in zip(kinds, medians, strict=True):
        print(f"{kind.__name__:14}{median:9,.0f}{median / medians[0]:7.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--count", type=int, default=4000, help=f"messages of each kind a round; at least {IN_FLIGHT}")
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder, "home")) as running:
        uvloop.run(compare(running, parser.parse_args()))
