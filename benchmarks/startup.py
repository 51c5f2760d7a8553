"""How long the commands take to start, and how much memory the interceptor keeps."""

import asyncio
import compileall
import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import contenders
import goals
import peergate
from measuring import figure, in_turns, resident_mb, scratch_broker
from support.broker import PEERGATE, Broker, clean_environment

# Only what `up` cannot serve without. The libraries for tracing, search, MCP and the console's pages would flatter it.
DEPENDENCIES = "anyio, click, msgspec, nacl.signing, nats, nkeys, platformdirs, redis.asyncio, uvloop"


def _ms(*command):
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=clean_environment())
    return (time.perf_counter() - started) * 1000


def _up_ms():
    """A first start, which also makes the keys and the first operator."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        with Broker(Path(folder, "home")):
            return (time.perf_counter() - started) * 1000


def _compile():
    """As installing does. A checkout under PYTHONDONTWRITEBYTECODE would be compiled afresh at every start."""
    compileall.compile_dir(Path(peergate.__file__).parent, quiet=1)


async def commands(options):
    _compile()
    with scratch_broker() as broker:
        (_, creds), (to, _) = await contenders.new_agents(broker, 2)
        (file := broker.home / "sender.creds").write_text(creds)
        send, numbers = (PEERGATE, "send", "--url", broker.url, "--creds", file, to), itertools.count()
        cases = {
            "python": lambda: _ms(sys.executable, "-c", "pass"),
            goals.HELP: lambda: _ms(PEERGATE, "--help"),
            goals.SEND: lambda: _ms(*send, f"Build {next(numbers)} is green."),
            "imports": lambda: _ms(sys.executable, "-c", f"import {DEPENDENCIES}"),
            goals.UP: _up_ms,
        }
        ms = await in_turns(cases, 2 * options.rounds - 1)
    bases = {goals.HELP: ms["python"], goals.SEND: ms["python"], goals.UP: ms["imports"]}
    return [goal.row(ms[goal] / base, f"{figure(ms[goal])} / {figure(base)} ms") for goal, base in bases.items()]


async def memory(_options):
    _compile()
    with scratch_broker() as broker:
        await asyncio.sleep(1)
        idle = resident_mb(broker.process.pid)
        await contenders.new_agents(broker, 10_000)
        full = resident_mb(broker.process.pid)
    return [goals.IDLE_MEMORY.row(idle, "resident set"), goals.FULL_MEMORY.row(full, "resident set")]
