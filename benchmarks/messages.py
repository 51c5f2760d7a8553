"""Messages a second, and idle latency, from sender to acknowledging receiver, beside ungated JetStream.

    ./dev bench [--sizes 100 500 10000 200000] [--rounds 5] [--seconds 2]

The paths take turns within each round, and medians are reported. Every check, the audit and fsync stay on.
"""

import argparse
import asyncio
import itertools
import statistics
import tempfile
import time
from pathlib import Path

import uvloop

import contenders
from support.broker import Broker
from texts import texts

PATHS = {"jetstream": contenders.jetstream, "stock": contenders.stock, "sdk": contenders.sdk}
IN_FLIGHT = 256


class Arrivals:
    def __init__(self):
        self.count, self.wanted, self.reached = 0, None, None

    def __call__(self, _text):
        self.count += 1
        if self.count == self.wanted:
            self.reached.set_result(time.perf_counter())

    def when(self, count):
        """A future for the time at which the receiver has had `count` messages."""
        self.wanted, self.reached = count, asyncio.get_running_loop().create_future()
        if self.count >= count:
            self.reached.set_result(time.perf_counter())
        return self.reached


async def throughput(send, arrivals, corpus, seconds, in_flight):
    sent, supply, before = 0, itertools.cycle(corpus), arrivals.count
    started = time.perf_counter()

    async def keep_sending():
        nonlocal sent
        while time.perf_counter() < started + seconds:
            await send(next(supply))
            sent += 1

    await asyncio.gather(*(keep_sending() for _ in range(in_flight)))
    return sent / (await asyncio.wait_for(arrivals.when(before + sent), 120) - started)


async def idle_latency(send, arrivals, corpus):
    times = []
    for text in itertools.islice(itertools.cycle(corpus), 200):
        await asyncio.sleep(0.002)
        arrived, started = arrivals.when(arrivals.count + 1), time.perf_counter()
        await send(text)
        times.append(await arrived - started)
    return statistics.median(times) * 1000


async def measure(path, broker, corpus, seconds):
    arrivals = Arrivals()
    # Large messages get fewer in flight, or nats-py's default buffers drop them.
    in_flight = min(IN_FLIGHT, (8 << 20) // len(corpus[0].encode()))
    async with path(broker, arrivals) as send:
        await throughput(send, arrivals, corpus, 0.2, in_flight)
        return await throughput(send, arrivals, corpus, seconds, in_flight), await idle_latency(send, arrivals, corpus)


async def compare(paths, broker, size, options):
    corpus = texts(size, 999 if size < 50_000 else 60)
    rounds = [
        {name: await measure(path, broker, corpus, options.seconds) for name, path in paths.items()}
        for _ in range(options.rounds)
    ]
    results = {name: [statistics.median(each[name][i] for each in rounds) for i in (0, 1)] for name in paths}
    base_rate, base_latency = next(iter(results.values()))
    print(f"\n{f'{size:,} B':14}{'msg/s':>9}{'ratio':>8}{'idle p50 ms':>14}{'ratio':>8}")
    for name, (rate, latency) in results.items():
        print(f"{name:14}{rate:9,.0f}{rate / base_rate:7.2f}x{latency:14.2f}{latency / base_latency:7.1f}x", flush=True)


def main(paths=PATHS):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="+", default=[500], help="bytes of text")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--only", nargs="+", choices=paths, default=list(paths))
    options = parser.parse_args()
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder, Broker(Path(folder, "home")) as broker:
            uvloop.run(compare({name: paths[name] for name in options.only}, broker, size, options))


if __name__ == "__main__":
    main()
