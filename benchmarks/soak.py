"""Whether memory levels off under steady mixed load: the interceptor's, NATS's and Redis's, step by step.

    ./dev bench soak [--steps 12] [--seconds 4] [--rate 1000] [--keep 5]

Messages are sent, read and acknowledged at a fixed rate, beside holds, leases, reservations and spending. What is kept
for a day or a week by default is kept for `--keep` seconds here, and the audit trail moves to files as early, so the
run passes every horizon many times. Growth compares the last quarter's peak with the first half's.
"""

import asyncio
import itertools
import time
from contextlib import AsyncExitStack

import anyio
import uvloop

import peergate
from measuring import parser, resident_mb, scratch_broker, show, times
from texts import corpus_of

LEVEL = 1.1
_PAIRS = 8
_TICK_S = 0.05


async def talk(senders, rate):
    texts, numbers, started = itertools.cycle(corpus_of(500)), itertools.count(), time.monotonic()
    for tick in itertools.count(1):
        batch = itertools.islice(numbers, round(rate * _TICK_S))
        sends = [senders[n % _PAIRS].send(f"reader{n % _PAIRS}", f"{n} {next(texts)}") for n in batch]
        assert all(receipt.accepted for receipt in await asyncio.gather(*sends))
        await anyio.sleep(max(started + tick * _TICK_S - time.monotonic(), 0))


async def read(feed):
    async for _ in feed:
        pass


async def govern(operator, agent, stranger):
    for number in itertools.count():
        await operator.release((await stranger.send("reader0", f"Held {number}")).hold)
        async with agent.own(f"chat:thread-{number}") as owned, owned.once(key=f"event-{number}"):
            assert (await agent.spend(1)).accepted
        await anyio.sleep(_TICK_S)


async def measure(broker, options):
    async with AsyncExitStack() as stack:
        operator = await stack.enter_async_context(peergate.operate(broker.operator_creds))
        horizons = dict.fromkeys(("id_ttl_s", "key_ttl_s", "loop_memory_s", "repeat_window_s"), options.keep)
        # Settled holds are kept for a day, or until there are ten queues' worth.
        await operator.set_limits(pair_rate_per_s=10**6, holds_per_recipient=10, **horizons)

        async def agent(name, **profile):
            creds = await operator.add_agent(name, **profile)
            return await stack.enter_async_context(peergate.connect(creds, url=broker.url, project=None))

        senders = [await agent(f"sender{number}") for number in range(_PAIRS)]
        readers = [await agent(f"reader{number}") for number in range(_PAIRS)]
        stranger = await agent("stranger", permission_mode="bypass")
        redis, rows = stack.enter_context(broker.redis()), []
        async with anyio.create_task_group() as tasks:
            for feed in (*(reader.inbox() for reader in readers), readers[0].notices(), stranger.notices()):
                tasks.start_soon(read, feed)
            tasks.start_soon(talk, senders, options.rate)
            tasks.start_soon(govern, operator, senders[0], stranger)
            for step in range(1, options.steps + 1):
                await anyio.sleep(options.seconds)
                records = int(redis.hget("pg:{main}:head", "audit_seq"))
                sizes = [resident_mb(pid) for pid in (broker.process.pid, broker.pid("nats"))]
                stored = redis.info("memory")["used_memory"] / 1e6
                rows.append((round(step * options.seconds), records, *sizes, stored, redis.dbsize()))
            tasks.cancel_scope.cancel()
    return rows


def main():
    options = parser(__doc__, steps=12, seconds=4.0, rate=1000, keep=5.0).parse_args()
    with scratch_broker(PEERGATE_AUDIT_KEEP=str(max(round(options.rate * options.keep), 10))) as broker:
        rows = uvloop.run(measure(broker, options))
    measures = ("interceptor MB", "NATS MB", "Redis MB", "Redis keys")
    show(("seconds", "audit records", *measures), rows)
    quarter, verdicts = max(len(rows) // 4, 1), []
    for name, column in zip(measures, list(zip(*rows, strict=True))[2:], strict=True):
        growth = max(column[-quarter:]) / max(column[: 2 * quarter])
        verdicts.append((name, times(growth), "level" if growth <= LEVEL else "GROWING"))
    show(("", "growth", f"at most {LEVEL}x"), verdicts)


if __name__ == "__main__":
    main()
