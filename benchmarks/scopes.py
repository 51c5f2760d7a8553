"""Claim-and-release and reserve-and-complete, beside redis-py's `Lock` taken and released on the same fsynced Redis.

    ./dev bench scopes [--rounds 5] [--seconds 1] [--callers 64]

Each caller has a scope, or a lock, of its own. The paths take turns within each round, and medians are reported.
The scopes are threads of a channel with an enforced policy, and the audit and fsync stay on. Keys that rise, as Slack's
timestamps do, save a read from Redis, so random ones are measured too.
"""

import argparse
import asyncio
import itertools
import statistics
import tempfile
import time
import uuid
from functools import partial
from pathlib import Path

import uvloop
from redis.asyncio import Redis

import peergate
from support.broker import Broker

BASELINE = "redis-py Lock"
IDLE_SAMPLES = 200


async def paths(agent, redis, callers):
    """Each path is one whole cycle for a numbered caller."""
    locks = [redis.lock(f"bench:lock:{caller}", timeout=30) for caller in range(callers)]
    fences = [(await agent.claim(f"slack:C1/thread/{caller}", ttl_s=3600)).fence for caller in range(callers)]

    async def lock(caller):
        assert await locks[caller].acquire(blocking=False)
        await locks[caller].release()

    async def claim(caller):
        scope = f"slack:C2/thread/{caller}"
        assert (await agent.release_scope(scope, (await agent.claim(scope)).fence)).accepted

    async def reserve(key, caller):
        reserved = await agent.reserve(f"slack:C1/thread/{caller}", fences[caller], key())
        assert (await agent.complete(reserved.reservation)).accepted

    return {
        BASELINE: lock,
        "claim, release": claim,
        "reserve, complete: timestamps": partial(reserve, lambda: str(time.time_ns())),
        "reserve, complete: UUIDs": partial(reserve, lambda: str(uuid.uuid4())),
    }


async def idle_ms(cycle):
    times = []
    for _ in range(IDLE_SAMPLES):
        await asyncio.sleep(0.001)
        started = time.perf_counter()
        await cycle(0)
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


async def cycles_a_second(cycle, callers, seconds):
    count, started = 0, time.perf_counter()

    async def keep_going(caller):
        nonlocal count
        while time.perf_counter() < started + seconds:
            await cycle(caller)
            count += 1

    await asyncio.gather(*map(keep_going, range(callers)))
    return count / (time.perf_counter() - started)


async def compare(broker, options):
    async with peergate.operate(broker.operator_creds) as operator:
        creds = await operator.add_agent("ada")
        for channel in ("slack:C1", "slack:C2"):
            await operator.protect(channel, owner="ada")
    redis = Redis(unix_socket_path=str(broker.home / "run" / "redis.sock"), max_connections=options.callers)
    async with redis, peergate.connect(creds, url=broker.url, project=None) as agent:
        assert (await redis.config_get("appendfsync"))["appendfsync"] == "always"
        cycles = await paths(agent, redis, options.callers)
        samples = {name: [] for name in cycles}
        for cycle in cycles.values():
            await cycles_a_second(cycle, options.callers, 0.2)
        for _, (name, cycle) in itertools.product(range(options.rounds), cycles.items()):
            samples[name].append((await idle_ms(cycle), await cycles_a_second(cycle, options.callers, options.seconds)))
    results = {name: list(map(statistics.median, zip(*rounds, strict=True))) for name, rounds in samples.items()}
    base_ms, base_rate = results[BASELINE]
    print(f"{'':32}{'idle p50 ms':>12}{'ratio':>8}{f'cycles/s, {options.callers} callers':>24}{'ratio':>8}")
    for name, (ms, rate) in results.items():
        print(f"{name:32}{ms:12.2f}{ms / base_ms:7.2f}x{rate:24,.0f}{rate / base_rate:7.2f}x")
    print("Targets: at most 2x when idle, and at least 1x under load.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--callers", type=int, default=64)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder, "home")) as broker:
        uvloop.run(compare(broker, options))


if __name__ == "__main__":
    main()
