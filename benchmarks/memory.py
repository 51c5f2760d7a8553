"""Search over many records beside a message send, and what searching and rebuilding the index do to messages.

Records are 30 words from a Zipf distribution over 20,000, so the commonest word is in nearly all of them. A fifth
have an audience, a tenth a purpose and a tenth a retention. Every time is that of a whole request through the SDK.
"""

import asyncio
import itertools
import random
import statistics
import time
from contextlib import AsyncExitStack

import uvloop

import peergate
from measuring import each, p99, parser, resident_mb, scratch_broker, show, timed, times

TARGET = 20
VOCABULARY = [f"w{number}x" for number in range(20_000)]
WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(VOCABULARY) + 1)))

chance = random.Random(5)
serials = itertools.count()


def words(count):
    return " ".join(chance.choices(VOCABULARY, cum_weights=WEIGHTS, k=count))


async def succeeding(work):
    ms, result = await timed(work)
    assert result and getattr(result, "accepted", True), result
    return ms


def send(sender):
    return sender.send("cy", f"message {next(serials)}")


async def fill(author, count):
    async def save(number):
        saved = await author.remember(
            words(30),
            audience=[("bob", "cy")[number // 5 % 2]] if number % 5 == 0 else None,
            purpose="billing" if number % 10 == 1 else None,
            retention_s=86400 if number % 10 == 2 else None,
        )
        assert saved.accepted, saved

    await each(save, range(count))


async def latencies(ada, bob, child, rounds):
    async def after_save():
        await ada.remember(text := words(30))
        return await succeeding(bob.recall(text.split()[0]))

    cases = {
        "message send": lambda: succeeding(send(ada)),
        "search, 3 words as they occur": lambda: succeeding(
            bob.recall(f"{words(2)} {chance.choice(VOCABULARY[:500])}")
        ),
        "search, 12 words as they occur": lambda: succeeding(bob.recall(words(12))),
        "search, 1 rarer word": lambda: succeeding(bob.recall(chance.choice(VOCABULARY[100:500]))),
        "search, the 3 commonest words": lambda: succeeding(bob.recall(" ".join(VOCABULARY[:3]))),
        "search by a child, 3 words": lambda: succeeding(child.recall(f"{words(2)} {chance.choice(VOCABULARY[:500])}")),
        "search straight after a save": after_save,
    }
    samples = {name: [] for name in cases}
    for _ in range(rounds):
        for name, case in cases.items():
            # Each is timed straight after a send, so none is charged for waking the broker.
            await send(ada)
            samples[name].append(await case())
    base = statistics.median(samples["message send"])
    rows = []
    for name, ms in samples.items():
        ratio = statistics.median(ms) / base
        verdict = "" if name == "message send" else "met" if ratio < TARGET else "MISSED"
        rows.append((name, statistics.median(ms), p99(ms), times(ratio), verdict))
    show(("", "p50 ms", "p99 ms", "of a send", f"target under {TARGET}x"), rows)


async def sends_during(sender, work):
    task, ms = asyncio.ensure_future(work), []
    while not task.done():
        ms.append(await succeeding(send(sender)))
    await task
    return ms


async def search_for(searcher, seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        await searcher.recall(words(3))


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
        started = time.perf_counter()
        await asyncio.gather(send(ada), bob.peers(), child.bundle())
        stalls = {"while the index is rebuilt": await sends_during(ada, succeeding(bob.recall(VOCABULARY[0])))}
        print(f"the first search was answered {time.perf_counter() - started:.1f} s after the broker was ready")
        print(f"the broker's resident memory with the index: {resident_mb(broker.process.pid):.0f} MB")
        stalls["idle"] = await sends_during(ada, asyncio.sleep(1))
        searching = asyncio.gather(*(search_for(bob, 2) for _ in range(8)))
        stalls["while 8 callers search"] = await sends_during(ada, searching)

        await latencies(ada, bob, child, rounds)
        base = statistics.median(stalls["idle"])
        rows = [
            (name, p50 := statistics.median(ms), p99(ms), max(ms), times(p50 / base)) for name, ms in stalls.items()
        ]
        show(("message send", "p50 ms", "p99 ms", "max ms", "of idle"), rows)


if __name__ == "__main__":
    options = parser(__doc__, records=100_000, rounds=200).parse_args()
    with scratch_broker() as running:
        uvloop.run(measure(running, options.records, options.rounds))
