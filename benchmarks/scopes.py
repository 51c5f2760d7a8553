"""Claim-and-release and reserve-and-complete, beside redis-py's `Lock` taken and released on the same fsynced Redis.

    ./dev bench scopes [--rounds 5] [--seconds 1] [--callers 64]

Each caller has a scope, or a lock, of its own. The paths take turns within each round, and medians are reported.
The scopes are threads of a channel with an enforced policy, and the audit and fsync stay on. Keys that rise, as Slack's
timestamps do, save a read from Redis, so random ones are measured too. Two calls to a relay that decides nothing show
how much of the idle time is the path itself.
"""

import asyncio
import statistics
import time
import uuid
from functools import partial

import uvloop
from redis.asyncio import Redis

import peergate
from measuring import in_turns, parser, scratch_broker, show, timed, times
from relay import relay

BASELINE = "redis-py Lock"
FLOOR = "two calls to a bare relay"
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
    samples = []
    for _ in range(IDLE_SAMPLES):
        await asyncio.sleep(0.001)
        samples.append((await timed(cycle(0)))[0])
    return statistics.median(samples)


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
    socket = str(broker.home / "run" / "redis.sock")
    redis = Redis(unix_socket_path=socket, max_connections=options.callers)
    async with redis, peergate.connect(creds, url=broker.url, project=None) as agent, relay(socket) as call:
        assert (await redis.config_get("appendfsync"))["appendfsync"] == "always"
        cycles = await paths(agent, redis, options.callers)
        for cycle in cycles.values():
            await cycles_a_second(cycle, options.callers, 0.2)

        async def turn(cycle):
            return await idle_ms(cycle), await cycles_a_second(cycle, options.callers, options.seconds)

        async def two_calls(_):
            await call()
            await call()

        async def floor():
            return await idle_ms(two_calls), 0

        cases = {name: partial(turn, cycle) for name, cycle in cycles.items()}
        results = await in_turns(cases | {FLOOR: floor}, options.rounds)
    (base_ms, base_rate), (floor_ms, _) = results[BASELINE], results.pop(FLOOR)
    rows = [(name, ms, times(ms / base_ms), rate, times(rate / base_rate)) for name, (ms, rate) in results.items()]
    rows.append((FLOOR, floor_ms, times(floor_ms / base_ms), "", ""))
    show(("", "idle p50 ms", "ratio", f"cycles/s, {options.callers} callers", "ratio"), rows)
    print("Targets: at most 2x when idle, and at least 1x under load.")


if __name__ == "__main__":
    arguments = parser(__doc__, rounds=5, seconds=1.0, callers=64).parse_args()
    with scratch_broker() as running:
        uvloop.run(compare(running, arguments))
