"""Twenty processes race to answer the same events while they are paused, killed and restarted.

    ./dev race-scopes [--seeds 1 2 3] [--faults 100]

The seed fixes the faults and each process's choices; the scheduler decides the rest. The verdict comes from what
reached the sink and from the audit trail, which is replayed to find what each fence was worth at each reservation.
"""

import argparse
import asyncio
import random
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from datetime import timedelta
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import peergate
from peergate.home import Home, write_private
from support.broker import Broker, clean_environment
from support.team import eventually

PROCESSES, AGENTS = 20, 5
LEASE = timedelta(seconds=1)


class Sink:
    """A chat service that takes whatever it is sent, apart from one post in ten, which it turns down."""

    def __init__(self, seed):
        self.posts, self.ready, self.holder = [], set(), asyncio.Queue()
        self._chance = random.Random(seed)

    async def serve(self, reader, writer):
        try:
            head = await reader.readuntil(b"\r\n\r\n")
            fields = dict(parse_qsl(urlsplit(head.split()[1].decode()).query))
            turned_down = "key" in fields and self._chance.random() < 0.1
            if "ready" in fields:
                self.ready.add(fields["pid"])
            elif "holding" in fields:
                self.holder.put_nowait(int(fields["pid"]))
            elif not turned_down:
                self.posts.append(fields)
            writer.write(b"HTTP/1.0 503 Busy\r\n\r\n" if turned_down else b"HTTP/1.0 200 OK\r\n\r\n")
        except asyncio.IncompleteReadError, ConnectionError:
            pass
        finally:
            writer.close()

    async def next_holder(self):
        """The next process to take a lease, since a fault matters only to one that has it."""
        self.holder = asyncio.Queue()
        return await asyncio.wait_for(self.holder.get(), 60)


def violations(posts, records):
    """Everything that the sink and the audit trail show to have gone wrong."""
    counts = Counter((post["scope"], post["key"]) for post in posts)
    found = [f"posted {count} times: {post}" for post, count in counts.items() if count > 1]
    leases, granted, highest = {}, set(), 0
    for record in records:
        if record.outcome != "accepted":
            continue
        scope, fence = record.ref, (record.facts or {}).get("fence")
        live = {name: lease for name, lease in leases.items() if record.at < lease[2]}
        around = [lease for name, lease in live.items() if f"{scope}/".startswith(f"{name}/")]
        if record.op == "scope.claim":
            if around or any(name.startswith(f"{scope}/") for name in live):
                found.append(f"two writers: {record}")
            if fence <= highest:
                found.append(f"the fence did not rise: {record}")
            highest = max(highest, fence)
        elif record.op in ("scope.renew", "scope.release", "scope.reserve") and not any(
            lease[:2] == (record.actor, fence) for lease in around
        ):
            found.append(f"granted on a stale fence: {record}")
        if record.op in ("scope.claim", "scope.renew"):
            leases[scope] = (record.actor, fence, record.at + LEASE)
        elif record.op == "scope.release":
            leases.pop(scope, None)
        elif record.op == "scope.reserve":
            granted.add(record.facts["reservation"])
    return found + [f"posted with no reservation: {post}" for post in posts if post["reservation"] not in granted]


async def race(broker, seed, faults):
    """Return the posts, the audit records and a count of the faults."""
    chance, sink, done = random.Random(seed), Sink(seed), Counter()
    server = await asyncio.start_server(sink.serve, "127.0.0.1", 0)
    port, running, waking = server.sockets[0].getsockname()[1], {}, []

    def start(agent):
        creds, script = Home(broker.home).creds("main", agent), Path(__file__).with_name("racer.py")
        command = [sys.executable, script, creds, str(port), str(chance.getrandbits(32))]
        process = subprocess.Popen(command, env=clean_environment())
        running[process.pid] = (process, agent)

    async def wake(process, pause_s):
        await asyncio.sleep(pause_s)
        process.send_signal(signal.SIGCONT)

    async with peergate.operate(broker.operator_creds) as operator:
        for number in range(AGENTS):
            write_private(Home(broker.home).creds("main", f"a{number}"), await operator.add_agent(f"a{number}"))
    try:
        for number in range(PROCESSES):
            start(f"a{number % AGENTS}")
        await eventually(lambda: len(sink.ready) == PROCESSES, timeout=100)
        plan = (["pause"] * 13 + ["kill"] * 6 + ["broker"]) * (faults // 20)
        chance.shuffle(plan)
        for fault in plan:
            while (pid := await sink.next_holder()) not in running:
                pass
            await asyncio.sleep(chance.random() * 0.015)
            process, agent = running[pid]
            if fault == "pause":
                process.send_signal(signal.SIGSTOP)
                waking.append(asyncio.create_task(wake(process, 1.1 + chance.random())))
            elif fault == "kill":
                del running[pid]
                process.kill()
                process.wait()
                start(agent)
            else:
                await asyncio.to_thread(broker.restart, signal.SIGKILL)
            done[fault] += 1
            await asyncio.sleep(chance.random() * 0.3)
        await asyncio.gather(*waking)
        await sink.next_holder()
        assert all(process.poll() is None for process, _ in running.values()), "a contender crashed"
    finally:
        for process, _ in running.values():
            process.kill()
            process.wait()
        server.close()
    async with peergate.operate(broker.operator_creds) as operator:
        return sink.posts, [record async for record in operator.audit(op="scope.")], done


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--faults", type=int, default=100, help="for each seed, in steps of 20")
    options, failed = parser.parse_args(), False
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as folder, Broker(Path(folder, "home")) as broker:
            posts, records, done = asyncio.run(race(broker, seed, max(options.faults, 20)))
        found, reasons = violations(posts, records), Counter(record.reason or record.op for record in records)
        refused = ", ".join(f"{reasons[reason]:,} {reason}" for reason in ("duplicate", "uncertain", "stale_fence"))
        print(f"seed {seed}: {dict(done)}; {len(posts):,} posts; refused {refused}; {len(found)} violations")
        print(*found[:20], sep="\n", end="\n" * bool(found), flush=True)
        failed = failed or bool(found) or not posts
    sys.exit(failed)


if __name__ == "__main__":
    main()
