"""Driving one path with messages. It imports only the standard library, so that any environment can run it."""

import asyncio
import itertools
import statistics
import time

IN_FLIGHT = 256
WARM_UP_S = 0.2


class Arrivals:
    """Called by the receiver with each text, and with the time if it arrived in another process."""

    def __init__(self):
        self.count, self.wanted, self.reached = 0, None, None

    def __call__(self, _text, at=None):
        self.count += 1
        if self.count == self.wanted:
            self.reached.set_result(at or time.perf_counter())

    def when(self, count):
        """A future for the time at which the receiver has had `count` messages."""
        self.wanted, self.reached = count, asyncio.get_running_loop().create_future()
        if self.count >= count:
            self.reached.set_result(time.perf_counter())
        return self.reached


def in_flight_for(corpus, most=IN_FLIGHT):
    """Large messages get fewer in flight, or nats-py's default buffers drop them."""
    return min(most, (8 << 20) // len(corpus[0].encode()))


async def throughput(send, arrivals, corpus, seconds, in_flight):
    """Messages a second, until the last one that was sent has arrived."""
    sent, supply, before = 0, itertools.cycle(corpus), arrivals.count
    started = time.perf_counter()

    async def keep_sending():
        nonlocal sent
        while time.perf_counter() < started + seconds:
            await send(next(supply))
            sent += 1

    await asyncio.gather(*(keep_sending() for _ in range(in_flight)))
    return sent / (await asyncio.wait_for(arrivals.when(before + sent), 120) - started)


async def idle_latency(send, arrivals, corpus, samples=200):
    """The median of the milliseconds from send to receive, with nothing else in flight."""
    times = []
    for text in itertools.islice(itertools.cycle(corpus), samples):
        await asyncio.sleep(0.002)
        arrived, started = arrivals.when(arrivals.count + 1), time.perf_counter()
        await send(text)
        times.append(await arrived - started)
    return statistics.median(times) * 1000


async def rate_and_latency(send, arrivals, corpus, seconds, in_flight):
    await throughput(send, arrivals, corpus, WARM_UP_S, in_flight)
    rate = await throughput(send, arrivals, corpus, seconds, in_flight)
    return rate, await idle_latency(send, arrivals, corpus, 150 if len(corpus[0]) < 2000 else 45)
