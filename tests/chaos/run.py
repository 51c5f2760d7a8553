"""Runs mixed load on loopback under faults, then checks the clients' histories against the guarantees.

    ./dev chaos [--nodes 1|3] [--faults 200] [--messages 1000000] [--seed 1] [--only KIND] [--plant BUG]

One node is one NATS, one Redis and one interceptor. Three is three of each, with Redis under three sentinels.
The seed fixes the faults and each client's choices, but not how the processes are scheduled.
"""

import argparse
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

import anyio
import uvloop

from chaos import checker, faults
from chaos.history import History
from chaos.load import PATIENCE_S, Load
from chaos.proxy import NatsProxy, RedisProxy
from peergate.wire.addresses import parse_nats
from support.deployment import Deployment, hosts

PLANTS = {
    "loses_mail": "readable",
    "delivers_twice": "once",
    "reorders": "in_order",
    "leaks_holds": "nothing_barred",
    "shares_scopes": "one_writer",
    "keeps_grants": "grants_once",
    "ignores_budgets": "within_budget",
    "skips_records": "audit_agrees",
    "edits_records": "chain_verifies",
}
"""Each bug in planted/, and the assertion that must catch it."""


@dataclass(kw_only=True)
class Plan:
    nodes: int = 1
    faults: int = 200
    messages: int = 1_000_000
    seed: int = 1
    only: list[str] = field(default_factory=list)
    plant: list[str] = field(default_factory=list)
    longest_s: float = 5
    minutes: float = 120


@dataclass
class Result:
    history: History
    accepted: int
    faults: Counter
    failovers: int
    dropped: int
    breaches: dict[str, list[str]]


async def run(plan, folder, say=lambda line: None):
    shape = {"nats": 3, "shape": "sentinel", "redis_nodes": 3} if plan.nodes == 3 else {}
    dice, replicas = random.Random(plan.seed), ["a", "b", "c"][: plan.nodes]
    async with AsyncExitStack() as stack:
        site = stack.enter_context(Deployment(folder / "home", **shape))
        ports = [port for _, port in parse_nats(site.url).endpoints]
        proxies = [await stack.enter_async_context(NatsProxy(port, random.Random(plan.seed))) for port in ports]
        commits = await stack.enter_async_context(RedisProxy(site.redis_ports[0], random.Random(plan.seed)))
        env = {"PYTHONPATH": str(Path(__file__).with_name("planted")), "CHAOS_PLANT": " ".join(plan.plant)}
        env = env if plan.plant else {}
        if plan.nodes == 1:
            env["PEERGATE_REDIS_URL"] = site.address.url().replace(f":{commits.target}", f":{commits.port}")
        saboteur = faults.Saboteur(site, replicas, env, proxies, commits)
        for name in replicas:
            await anyio.to_thread.run_sync(saboteur.serve, name)
        url = hosts([proxy.port for proxy in proxies], "nats://")
        lanes = min(max(plan.messages // max(plan.faults, 1) // 16, 8), 256)
        load = await stack.enter_async_context(Load(url, site.operator_creds, plan.seed, lanes))
        done = Counter()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(load.run)
            try:
                await _harass(plan, site, saboteur, load, dice, done, say)
            finally:
                load.stop()
        await anyio.to_thread.run_sync(saboteur.settled_primary)
    dropped = sum(proxy.dropped for proxy in (*proxies, commits))
    return Result(load.history, load.accepted, done, saboteur.failovers, dropped, checker.check(load.history))


async def _harass(plan, site, saboteur, load, dice, done, say):
    """Each round has its share of the messages, and its faults strike part of the way through them."""
    started, errors = time.monotonic(), load.history.errors
    choices = [kind for kind in faults.kinds(plan.nodes) if not plan.only or " ".join(kind) in plan.only]
    rounds = faults.schedule(plan.seed, plan.faults, choices, plan.longest_s)

    async def reached(count):
        last, since = load.accepted, time.monotonic()
        while load.accepted < count and not errors:
            await anyio.sleep(0.01)
            now = time.monotonic()
            if load.accepted > last:
                last, since = load.accepted, now
            elif now - since > PATIENCE_S:
                errors.append(f"nothing was accepted for {PATIENCE_S} s")
            if now - started > plan.minutes * 60:
                errors.append(f"the run did not finish in {plan.minutes} minutes")
        return not errors

    async def inflict(fault, delay):
        await anyio.sleep(delay)
        began = time.monotonic()
        harmed = await saboteur.inflict(fault)
        done[fault.kind] += 1
        took = time.monotonic() - began
        when = f"{began - started:7.1f} s {load.accepted:>10,} accepted"
        say(f"{when}  #{done.total()} {fault.kind}: {harmed}, {took:.1f} s")

    for number, together in enumerate(rounds, 1):
        for fault in together:
            await saboteur.ready_for(fault)
        load.allow(max(plan.messages * number // len(rounds), load.accepted + 1))
        if not await reached(load.accepted + (load.quota - load.accepted) * dice.uniform(0.2, 0.8)):
            return
        async with anyio.create_task_group() as tasks:
            for place, fault in enumerate(together):
                tasks.start_soon(inflict, fault, place * dice.uniform(0, 0.5))
        errors += [f"{name} ended by itself" for name, each in site.processes.items() if each.poll() is not None]
    load.allow(max(plan.messages, load.accepted + 1))
    await reached(load.quota)


def report(result):
    history = result.history
    outcomes = Counter((entry.op, entry.outcome) for entry in history.entries)
    print(f"\n{result.faults.total()} faults: {', '.join(f'{kind} {n}' for kind, n in sorted(result.faults.items()))}")
    print(f"{result.failovers} changes of Redis's primary; {result.dropped:,} answers and deliveries dropped")
    print(f"{result.accepted:,} messages; {sum(map(len, history.inboxes.values())):,} deliveries", end="; ")
    print(f"{history.audit_records:,} audit records; slowest call", end=" ")
    print(f"{max(entry.answered - entry.asked for entry in history.entries):.1f} s\n")
    print(f"{'':<20}{'accepted':>11}{'held':>9}{'refused':>9}")
    for op in sorted({op for op, _ in outcomes}):
        print(f"{op:<20}{outcomes[op, 'accepted']:>11,}{outcomes[op, 'held']:>9,}{outcomes[op, 'refused']:>9,}")
    print()
    for check in checker.CHECKS:
        found = result.breaches.get(check.__name__, [])
        print(f"{check.__name__:<20}{f'FAILED {len(found):,} times' if found else 'holds'}")
        for line in found[:5]:
            print(f"    {line}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, choices=(1, 3), default=Plan.nodes)
    parser.add_argument("--faults", type=int, default=Plan.faults)
    parser.add_argument("--messages", type=int, default=Plan.messages)
    parser.add_argument("--seed", type=int, default=Plan.seed)
    parser.add_argument("--minutes", type=float, default=Plan.minutes, help="give up after this long")
    parser.add_argument("--only", action="append", default=[], metavar="KIND", help="such as 'kill redis'")
    parser.add_argument("--plant", action="append", default=[], choices=PLANTS, help="a bug for the checker to find")
    plan = Plan(**vars(parser.parse_args()))
    known = [" ".join(kind) for kind in faults.kinds(plan.nodes)]
    if set(plan.only) - set(known):
        parser.error(f"with --nodes {plan.nodes}, a KIND is one of: {', '.join(known)}")
    folder, started = Path(tempfile.mkdtemp(prefix="peergate-chaos-")), time.monotonic()
    print(f"{plan}\nThe servers' data and logs are in {folder}, which is kept if the run fails.", flush=True)
    result = uvloop.run(run(plan, folder, lambda line: print(line, flush=True)))
    report(result)
    print(f"\n{time.monotonic() - started:.0f} s in all")
    if result.breaches:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
