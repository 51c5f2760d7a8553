"""Throughput in a crowd, with a full store and with tracing on, each in turns with a small, plain broker."""

import asyncio
import itertools
import sys
import time
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

import contenders
import goals
import peergate
from measuring import cpu_s, figure, in_turns, note, scratch_broker, times
from support.receivers import Receiver
from texts import corpus_of
from traffic import IN_FLIGHT, WARM_UP_S, Arrivals, throughput
from workers import worker

SIZE = 500
AGENTS = 1000
_MAILBOXES = 100


async def _case(stack, path, broker, seconds):
    """A case that gives the path's rate, and the interceptor's microseconds of CPU for each message."""
    arrivals = Arrivals()
    send = await stack.enter_async_context(path(broker, arrivals))
    await throughput(send, arrivals, corpus_of(SIZE), WARM_UP_S, IN_FLIGHT)

    async def case():
        count, used = arrivals.count, cpu_s(broker.process.pid)
        rate = await throughput(send, arrivals, corpus_of(SIZE), seconds, IN_FLIGHT)
        return rate, (cpu_s(broker.process.pid) - used) * 1e6 / (arrivals.count - count)

    return case


def _row(goal, large, small):
    basis = f"{figure(large[0])} / {figure(small[0])} msg/s; interceptor {large[1]:.0f} / {small[1]:.0f} µs each"
    return goal.row(large[0] / small[0], basis)


async def crowd(options):
    """Stock clients, all in this process: when all talk, no two messages share a write to a socket."""
    async with AsyncExitStack() as stack:
        cases, brokers = {}, [stack.enter_context(scratch_broker()) for _ in range(3)]
        for name, agents, talking in (("small", 2, 2), (goals.CONNECTED, AGENTS, 2), (goals.TALKING, AGENTS, AGENTS)):
            path = partial(contenders.stock, agents=agents, talking=talking)
            cases[name] = await _case(stack, path, broker := brokers.pop(), options.seconds)
        for pairs in (1, AGENTS // 2):
            cases[pairs] = await _case(stack, partial(contenders.jetstream, pairs=pairs), broker, options.seconds)
        results = await in_turns(cases, options.rounds)
    large, small = results[AGENTS // 2][0], results[1][0]
    control = ("The same for JetStream", times(large / small), "", "", "", f"{figure(large)} / {figure(small)} msg/s")
    return [*(_row(goal, results[goal], results["small"]) for goal in (goals.CONNECTED, goals.TALKING)), control]


async def _store(broker, count):
    """Leave real messages unread, each with its id and its audit record."""
    (_, creds), *readers = await contenders.new_agents(broker, 1 + _MAILBOXES)
    letters = zip(range(count), itertools.cycle(readers), itertools.cycle(corpus_of(SIZE)))
    async with peergate.connect(creds, url=broker.url, project=None, timeout=120) as sender:

        async def lane():
            for number, (to, _), text in letters:
                assert (receipt := await sender.send(to, text)).accepted, receipt
                if number % 250_000 == 0:
                    note(f"  {number:,} of {count:,} stored")

        await asyncio.gather(*(lane() for _ in range(IN_FLIGHT)))
    # A rewrite of the append-only file that the filling began would take a core from both brokers' turns.
    with broker.redis() as redis:
        while redis.info("persistence")["aof_rewrite_in_progress"]:
            await asyncio.sleep(0.2)


async def stored(options):
    async with AsyncExitStack() as stack:
        small, large = (stack.enter_context(scratch_broker()) for _ in range(2))
        await _store(large, options.stored)
        cases = {broker: await _case(stack, contenders.sdk, broker, options.seconds) for broker in (small, large)}
        results = await in_turns(cases, options.rounds)
    return [_row(replace(goals.STORED, measure=f"{options.stored:,} messages stored"), results[large], results[small])]


async def _last_export(collector):
    """When the last spans arrived, once no more are coming."""
    count, last = len(collector.posts), time.perf_counter()
    while time.perf_counter() < last + 0.7:
        await asyncio.sleep(0.005)
        if len(collector.posts) > count:
            count, last = len(collector.posts), time.perf_counter()
    return last


async def tracing(options):
    """The sender, the interceptor and the receiver all export over OTLP. The clock runs until the last span is in."""
    async with AsyncExitStack() as stack:
        collector = stack.enter_context(Receiver())
        # OpenTelemetry's own queue drops spans when it is full, which would flatter the figure.
        queue = {"OTEL_BSP_MAX_QUEUE_SIZE": "1000000", "OTEL_BSP_SCHEDULE_DELAY": "50"}

        async def sdk(**env):
            broker = stack.enter_context(scratch_broker(**env))
            return await stack.enter_async_context(
                worker("sdk", sys.executable, broker.url, broker.operator_creds, **env)
            )

        plain, traced = await sdk(), await sdk(OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, **queue)
        for each in (plain, traced):
            await each.run("throughput", SIZE, WARM_UP_S)
        await _last_export(collector)

        async def on():
            collector.posts.clear()
            started = time.perf_counter()
            _, sent = await traced.run("throughput", SIZE, options.seconds)
            rate = sent / (await _last_export(collector) - started)
            spans = Counter(span.name for span in collector.spans())
            assert spans and all(count % sent == 0 for count in spans.values()), f"of {sent} messages, only {spans}"
            return rate, spans.total() / sent

        off = partial(plain.run, "throughput", SIZE, options.seconds)
        (rate, spans), (base, _) = (await in_turns({"on": on, "off": off}, options.rounds)).values()
    return [goals.TRACED.row(rate / base, f"{figure(rate)} / {figure(base)} msg/s; {spans:g} spans a message")]
