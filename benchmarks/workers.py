"""Running the paths in `others/`. The alternatives' pins conflict with ours and with each other's, so each has an
environment of its own in the user's cache folder."""

import asyncio
import json
import subprocess
import sys
import tempfile
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import platformdirs

from contenders import server
from measuring import note
from peergate.local import binaries
from support.broker import clean_environment, free_port
from traffic import IN_FLIGHT

HERE = Path(__file__).resolve().parent

# Each gets the same accelerators as peergate, where it can use them.
ALTERNATIVES = {
    "agentmesh": ("agentmesh-message-bus==3.7.0", "redis[hiredis]<5", "uvloop"),
    "faststream": ("faststream[nats]==0.7.9", "pydantic", "redis[hiredis]", "uvloop"),
    "a2a": ("a2a-sdk[http-server]==1.4.1", "uvicorn", "httptools", "uvloop"),
}
_CONCURRENCIES = (4, 16, 64, IN_FLIGHT)


def python_for(name):
    folder = platformdirs.user_cache_path("peergate") / "benchmarks" / name
    python, stamp, wanted = folder / "bin" / "python", folder / "stamp", " ".join([sys.version, *ALTERNATIVES[name]])
    if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
        note(f"Installing {ALTERNATIVES[name][0]} in {folder}. This happens once.")
        subprocess.run([sys.executable, "-m", "venv", "--clear", "--without-pip", folder], check=True)
        pip = [sys.executable, "-m", "pip", "--python", python, "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "install", *ALTERNATIVES[name]], check=True)
        stamp.write_text(wanted)
    return python


class Worker:
    def __init__(self, name, process):
        self.name, self._process, self._best = name, process, {}

    async def line(self):
        line = await self._process.stdout.readline()
        assert line, f"{self.name} has stopped: its reason is above"
        return line

    async def ask(self, line):
        self._process.stdin.write(f"{line}\n".encode())
        return await self.line()

    async def run(self, function, size, seconds, in_flight=IN_FLIGHT):
        """The result of a function in `traffic`, and the number of messages that it sent."""
        return json.loads(await self.ask(json.dumps([function, size, seconds, in_flight])))

    async def at_its_best(self, size, seconds):
        """Its rate and idle latency, with the number in flight at which a trial found it fastest."""
        if size not in self._best:
            await self.run("throughput", size, 0.1, 64)
            rates = {}
            for count in _CONCURRENCIES:
                rates[count], _ = await self.run("throughput", size, seconds / 4, count)
                if rates[count] < 0.8 * max(rates.values()):
                    break
            self._best[size] = max(rates, key=rates.get)
        result, _ = await self.run("rate_and_latency", size, seconds, self._best[size])
        return result


@asynccontextmanager
async def worker(name, python, *arguments, **env):
    process = await asyncio.create_subprocess_exec(
        *(python, "-m", f"others.{name}", *map(str, arguments)),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=clean_environment(PYTHONPATH=f"{HERE}:{HERE.parent / 'tests'}", **env),
    )
    try:
        running = Worker(name, process)
        await running.line()
        yield running
    finally:
        process.stdin.close()
        await process.wait()


@asynccontextmanager
async def alternatives(names):
    """A worker for each name, with a NATS and a Redis that keeps nothing on disk."""
    pythons = {name: python_for(name) for name in names}
    async with AsyncExitStack() as stack:
        enter, folder = stack.enter_async_context, stack.enter_context(tempfile.TemporaryDirectory())
        # Redis would cut off a subscriber that falls behind, and the message would be lost.
        options = ("--bind", "127.0.0.1", "--dir", folder, "--save", "", "--client-output-buffer-limit", "pubsub 0 0 0")
        await enter(server(binaries.REDIS, "--port", str(redis := free_port()), *options, port=redis))
        await enter(server(binaries.NATS, "-a", "127.0.0.1", "-p", str(nats := free_port()), port=nats))
        urls = (f"redis://127.0.0.1:{redis}?max_connections={2 * IN_FLIGHT}", f"nats://127.0.0.1:{nats}")
        yield {name: await enter(worker(name, python, *urls, free_port())) for name, python in pythons.items()}
