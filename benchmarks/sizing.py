"""What one agent, one connection and one message cost each server in CPU time, memory and bytes.

    ./dev bench sizing [--agents 10000] [--connections 500] [--messages 20000]

These are differences in CPU clocks and sizes, so other work on the machine changes them little. Limits are the
defaults, but for the rate of a pair. Messages are 500 bytes of text, sent and read with the SDK. Needs Linux.
"""

import asyncio
import itertools
import time
from contextlib import AsyncExitStack

import uvloop

import peergate
from measuring import cpu_s, each, parser, resident_mb, scratch_broker, show
from texts import corpus_of

_PEERS = 5
_IDLE_S = 10
_SERVERS = ("interceptor", "NATS", "Redis")


class Meter:
    def __init__(self, broker):
        self._pids = (broker.process.pid, broker.pid("nats"), broker.pid("redis"))
        self._redis, self.rows = broker.redis(), []
        # A rewrite would shrink the file that is being measured.
        self._redis.config_set("auto-aof-rewrite-percentage", 0)

    def _read(self):
        info = self._redis.info()
        memory = [resident_mb(pid) * 1e6 for pid in self._pids[:2]] + [info["used_memory"]]
        return [*(cpu_s(pid) * 1e6 for pid in self._pids), *memory, info["aof_current_size"]]

    async def cost(self, name, count, work):
        before = self._read()
        result = await work
        self.rows.append((name, *(round((now - then) / count) for now, then in zip(self._read(), before, strict=True))))
        return result

    def audit_bytes(self):
        """Of each record that has been written lately."""
        blocks = [fields[b"records"] for _, fields in self._redis.xrevrange("pg:{main}:audit", count=500)]
        return sum(map(len, blocks)) // sum(block.count(b"\n") + 1 for block in blocks)


async def measure(broker, options):
    meter, texts = Meter(broker), (f"{n} {text}" for n, text in enumerate(itertools.cycle(corpus_of(500))))
    async with AsyncExitStack() as stack:
        operator = await stack.enter_async_context(peergate.operate(broker.operator_creds))
        await operator.set_limits(pair_burst=10**6, inbox_depth=10**6)
        names = [f"agent{number}" for number in range(options.agents)]
        creds = await meter.cost("adding an agent", len(names), each(operator.add_agent, names))

        async def connect(text):
            return await stack.enter_async_context(peergate.connect(text, url=broker.url, project=None))

        async def send(job):
            assert (receipt := await job[0].send(job[1], next(texts))).accepted, receipt

        agents = await meter.cost("connecting", options.connections, each(connect, creds[: options.connections], 8))
        pairs = [(agents[peer], name) for name in names[_PEERS:] for peer in range(_PEERS)]
        await meter.cost("a pair's first message, unread", len(pairs), each(send, pairs))
        await meter.cost("a later message, unread", options.messages, each(send, pairs[: options.messages]))

        read, wanted, reached = 0, None, asyncio.Event()

        async def keep_reading(agent):
            nonlocal read
            async for _ in agent.inbox():
                read += 1
                if read == wanted:
                    reached.set()

        async def exchange(count, at_once):
            nonlocal wanted
            wanted = read + count
            reached.clear()
            await each(send, [(agents[n % _PEERS], names[(n + 1) % _PEERS]) for n in range(count)], at_once)
            await reached.wait()
            await asyncio.sleep(0.1)

        readers = [asyncio.ensure_future(keep_reading(agent)) for agent in agents[:_PEERS]]
        await meter.cost("a message, read, 256 in flight", options.messages, exchange(options.messages, 256))
        audit = meter.audit_bytes()
        await meter.cost("a message, read, 1 in flight", 1000, exchange(1000, 1))

        readers += [asyncio.ensure_future(keep_reading(agent)) for agent in agents[_PEERS:]]
        await asyncio.sleep(4)
        await meter.cost("a second of waiting in inbox()", len(agents) * _IDLE_S, asyncio.sleep(_IDLE_S))
        for reader in readers:
            reader.cancel()
    started = time.monotonic()
    broker.restart()
    return meter.rows, audit, len(pairs), cpu_s(broker.process.pid), time.monotonic() - started


def main():
    options = parser(__doc__, agents=10_000, connections=500, messages=20_000).parse_args()
    # No record moves to a file during the run, so Redis's figures include each one's audit record.
    with scratch_broker(PEERGATE_AUDIT_KEEP=str(10**9)) as broker:
        rows, audit, pairs, start_cpu, start_s = uvloop.run(measure(broker, options))
    show(("each", *(f"{name} µs" for name in _SERVERS), *(f"{name} B" for name in _SERVERS), "disk B"), rows)
    print(f"\nA message's audit record is {audit} bytes.")
    print(f"A restart with {options.agents:,} agents and {pairs:,} pairs took {start_s:.1f} s,", end=" ")
    print(f"and {start_cpu:.1f} s of the interceptor's CPU.")


if __name__ == "__main__":
    main()
