"""Search over many records beside a message send, and what searching and rebuilding the index do to messages.

Records are 30 words from a Zipf distribution over 20,000, so the commonest word is in nearly all of them. A fifth
have an audience, a tenth a purpose and a tenth a retention. Every time is that of a whole request through the SDK.
"""

import argparse
import asyncio
import itertools
import random
import statistics
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import uvloop

import peergate
from support.broker import Broker

TARGET = 20
VOCABULARY = [f"w{number}x" for number in range(20_000)]
WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(VOCABULARY) + 1)))

chance = random.Random(5)
serials = itertools.count()


def words(count):
    return " ".join(chance.choices(VOCABULARY, cum_weights=WEIGHTS, k=count))


async def timed(work):
    started = time.perf_counter()
    result = await work
    elapsed = (time.perf_counter() - started) * 1000
    assert result and getattr(result, "accepted", True), result
    return elapsed


def send(sender):
    return sender.send("cy", f"message {next(serials)}")


async def fill(author, count):
    numbers = iter(range(count))

    async def work():
        for number in numbers:
            saved = await author.remember(
                words(30),
                audience=[("bob", "cy")[number // 5 % 2]] if number % 5 == 0 else None,
                purpose="billing" if number % 10 == 1 else None,
                retention_s=86400 if number % 10 == 2 else None,
            )
            assert saved.accepted, saved

    await asyncio.gather(*(work() for _ in range(256)))


async def latencies(ada, bob, child, rounds):
    async def after_save():
        await ada.remember(text := words(30))
        return await timed(bob.recall(text.split()[0]))

    cases = {
        "message send": lambda: timed(send(ada)),
        "search, 3 words as they occur": lambda: timed(bob.recall(f"{words(2)} {chance.choice(VOCABULARY[:500])}")),
        "search, 12 words as they occur": lambda: timed(bob.recall(words(12))),
        "search, 1 rarer word": lambda: timed(bob.recall(chance.choice(VOCABULARY[100:500]))),
        "search, the 3 commonest words": lambda: timed(bob.recall(" ".join(VOCABULARY[:3]))),
        "search by a child, 3 words": lambda: timed(child.recall(f"{words(2)} {chance.choice(VOCABULARY[:500])}")),
        "search straight after a save": after_save,
    }
    samples = {name: [] for name in cases}
    for _ in range(rounds):
        for name, case in cases.items():
            # Each is timed straight after a send, so none is charged for waking the broker.
            await send(ada)
            samples[name].append(await case())
    base = statistics.median(samples["message send"])
    print(f"\n{'':34}{'p50 ms':>8}{'p99 ms':>8}{'x send':>8}  target under {TARGET}x")
    for name, times in samples.items():
        ratio = statistics.median(times) / base
        verdict = "" if name == "message send" else "met" if ratio < TARGET else "MISSED"
        print(f"{name:34}{statistics.median(times):8.2f}{p99(times):8.2f}{ratio:8.1f}  {verdict}")


def p99(times):
    return sorted(times)[int(0.99 * len(times))]


async def sends_during(sender, work):
    task, times = asyncio.ensure_future(work), []
    while not task.done():
        times.append(await timed(send(sender)))
    await task
    return times


async def search_for(searcher, seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        await searcher.recall(words(3))


def resident_mb(broker):
    status = Path(f"/proc/{broker.process.pid}/status")
    return f"{int(status.read_text().split('VmRSS:')[1].split()[0]) // 1024} MB" if status.exists() else "unknown"


async def measure(broker, records, rounds):
    async with AsyncExitStack() as stack:

        async def connect(creds):
            return await stack.enter_async_context(peergate.connect(creds, url=broker.url, project=None, timeout=120))

        operator = await stack.enter_async_context(peergate.operate(broker.operator_creds))
        await operator.set_limits(pair_burst=10**9, pair_rate_per_s=10**9, inbox_depth=10**9)
        ada, bob, _ = [await connect(await operator.add_agent(name)) for name in ("ada", "bob", "cy")]
        child = await connect((await bob.delegate("Search.")).creds)

        started = time.perf_counter()
        await fill(ada, records)
        print(f"saved {records:,} records at {records / (time.perf_counter() - started):,.0f} a second")

        await asyncio.to_thread(broker.restart)
        await asyncio.gather(send(ada), bob.peers(), child.bundle())
        before = resident_mb(broker)
        stalls = {"idle": await sends_during(ada, asyncio.sleep(1))}
        started = time.perf_counter()
        stalls["while the index is rebuilt"] = await sends_during(ada, timed(bob.recall(VOCABULARY[0])))
        print(f"the first search after a restart took {time.perf_counter() - started:.1f} s")
        print(f"the broker's resident memory: {before} before it, {resident_mb(broker)} after")
        searching = asyncio.gather(*(search_for(bob, 2) for _ in range(8)))
        stalls["while 8 callers search"] = await sends_during(ada, searching)

        await latencies(ada, bob, child, rounds)
        base = statistics.median(stalls["idle"])
        print(f"\n{'message send':34}{'p50 ms':>8}{'p99 ms':>8}{'max ms':>8}{'x idle':>8}")
        for name, times in stalls.items():
            median = statistics.median(times)
            print(f"{name:34}{median:8.2f}{p99(times):8.2f}{max(times):8.2f}{median / base:8.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder) / "home") as broker:
        uvloop.run(measure(broker, options.records, options.rounds))


if __name__ == "__main__":
    main()
