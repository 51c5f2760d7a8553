"""A quiet agent's latency while one other client floods its tenant, against idle, and the interceptor's memory.

    ./dev bench flood [--seconds 20] [--only KIND ...]

The flooder is a process of its own, on loopback. The first three kinds wait for their answers, with the most in flight
that a client may have. The rate limit refuses most `sends`, so `accepted` makes probes, which are carried out and
audited. `stock-loop` is nats-py's `publish` in an endless loop. The others never wait either, and write prepared bytes
as fast as NATS takes them, whenever their credential is not suspended. `elsewhere` is `sends-no-reply` aimed at a
second broker, and so shows what sharing the cores costs by itself. Limits are the defaults.
"""

import asyncio
import contextlib
import itertools
import json
import statistics
import sys
import time
from pathlib import Path

import uvloop

import peergate
from measuring import p99, parser, resident_mb, scratch_broker, show, times
from peergate.bus import frames
from peergate.bus.credentials import Credentials
from peergate.bus.link import Link
from peergate.wire import subjects
from peergate.wire.ops.limits import Limits

TARGET = 10
ONSET_S = 6
_PAUSE_S = 0.01
_CHUNK = 1 << 16


def _send(text):
    return json.dumps({"to": "sink", "text": text}).encode()


# The payload, whether it has a reply subject, and whether the flooder waits for its answers.
KINDS = {
    "sends": (_send("x" * 500), True, True),
    "accepted": (b'{"scope":"slack:C1"}', True, True),
    "malformed": (b'{"to":"sink","text":\xff' + b"[" * 500, True, True),
    "stock-loop": (_send("x" * 500), False, False),
    "sends-unpaced": (_send("x" * 500), True, False),
    "sends-no-reply": (_send("x" * 500), False, False),
    "malformed-unpaced": (b'{"to":"sink","text":\xff' + b"[" * 500, True, False),
    "large-unpaced": (_send("x" * 250_000), True, False),
    "elsewhere": (_send("x" * 500), False, False),
}


async def flood(url, creds, kind, seconds):
    payload, answered, paced = KINDS[kind]
    replies = subjects.reply_prefix("main", "flooder")
    subject = subjects.call("main", "flooder", "scope.probe" if kind == "accepted" else "message.send")
    request = frames.encode(subject.encode(), payload, f"{replies}.x".encode() * answered)
    link = Link(lambda answers: link.write([request] * len(answers)) if paced and going else None, service=True)
    going, until = True, time.monotonic() + seconds
    await link.open(url, Credentials.read(Path(creds)))
    link.listen(f"{replies}.*")
    print("flooding", flush=True)
    if paced:
        link.write([request] * Limits().in_flight)
        await asyncio.sleep(seconds)
    while time.monotonic() < until:
        with contextlib.suppress(OSError, RuntimeError):
            if not link.connected:
                await asyncio.sleep(_PAUSE_S)
            elif kind == "stock-loop":
                await link._client.publish(subject, payload)
            else:
                link.write([request] * (_CHUNK // len(request) + 1))
                await link._client._transport.drain()
                await asyncio.sleep(0)
    going = False
    await link.close()


class Quiet:
    """Sends now and then. Its recipients take turns, so that it stays under the rate for a pair."""

    def __init__(self, agent, recipients, pid):
        self._agent, self._recipients, self._pid = agent, itertools.cycle(recipients), pid
        self._numbers = itertools.count()
        self.peak_mb = 0

    async def send(self):
        started = time.perf_counter()
        receipt = await self._agent.send(next(self._recipients), f"Note {next(self._numbers)}")
        assert receipt.accepted, receipt
        return (time.perf_counter() - started) * 1000

    async def latencies(self, seconds):
        """Sends leave on time whether or not earlier ones are answered, so a stall counts as often as it should."""
        sends, until = [], time.monotonic() + seconds
        while time.monotonic() < until:
            sends.append(asyncio.ensure_future(self.send()))
            self.peak_mb = max(self.peak_mb, resident_mb(self._pid))
            await asyncio.sleep(_PAUSE_S)
        return await asyncio.gather(*sends)


async def measure(broker, flooded_broker, kind, options):
    async with peergate.operate(broker.operator_creds) as operator:
        names = [f"reader{number}" for number in range(20)]
        creds = {name: await operator.add_agent(name) for name in ("quiet", *names)}
    path = flooded_broker.home / "flooder.creds"
    async with peergate.operate(flooded_broker.operator_creds) as operator:
        await operator.add_agent("sink")
        path.write_text(await operator.add_agent("flooder"))
    async with peergate.connect(creds["quiet"], url=broker.url, project=None, timeout=120) as agent:
        quiet = Quiet(agent, names, broker.process.pid)
        await quiet.latencies(0.2)
        idle, before = await quiet.latencies(options.seconds / 2), resident_mb(broker.process.pid)
        command = (sys.executable, __file__, "--flood", flooded_broker.url, str(path), kind, str(options.seconds))
        flooder = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        assert await flooder.stdout.readline()
        with broker.redis() as redis:
            redis.config_set("latency-monitor-threshold", 1)
            flooded = await quiet.latencies(options.seconds)
            fsync = max((event[3] for event in redis.latency_latest() if event[0] == b"aof-fsync-always"), default=0)
        assert await flooder.wait() == 0
    onset = flooded[: int(len(flooded) * ONSET_S / options.seconds)]
    ratio, early = p99(flooded) / p99(idle), p99(onset) / p99(idle)
    verdict = "met" if ratio <= TARGET else "MISSED"
    latency = (p99(idle), statistics.median(flooded), p99(flooded), times(ratio), verdict, times(early), max(flooded))
    return kind, *latency, fsync, before, quiet.peak_mb


def main():
    if sys.argv[1:2] == ["--flood"]:
        return uvloop.run(flood(*sys.argv[2:5], float(sys.argv[5])))
    arguments = parser(__doc__, seconds=20.0)
    arguments.add_argument("--only", nargs="+", choices=KINDS, default=list(KINDS))
    options, rows = arguments.parse_args(), []
    for kind in options.only:
        with (
            scratch_broker() as broker,
            scratch_broker() if kind == "elsewhere" else contextlib.nullcontext(broker) as hit,
        ):
            rows.append(uvloop.run(measure(broker, hit, kind, options)))
    latency = ("idle p99 ms", "flooded p50", "flooded p99", "ratio", f"{TARGET}x", f"first {ONSET_S} s", "worst ms")
    show(("flood", *latency, "worst fsync", "MB before", "MB at peak"), rows)


if __name__ == "__main__":
    main()
