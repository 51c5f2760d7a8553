"""Runtimes joined by `peergate connect`, each in a scratch home with an environment made from nothing."""

import functools
import json
import os
import signal
import subprocess
from pathlib import Path

import anyio

from peergate_adapters import joining
from peergate_adapters.line import Line
from peergate_adapters.seat import Seat
from support.broker import PEERGATE

HOOK = str(Path(PEERGATE).with_name("peergate-hook"))


async def in_thread(function, *args, **options):
    return await anyio.to_thread.run_sync(functools.partial(function, *args, **options))


class Scratch:
    """A user's home folder, with a folder to work in."""

    def __init__(self, home):
        self.home, self.work = home, home / "work"
        self.work.mkdir(parents=True, exist_ok=True)
        (home / "tmp").mkdir(exist_ok=True)
        self.env = {"HOME": str(home), "TMPDIR": str(home / "tmp"), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
        self.seat = None

    def run(self, *command, env=None, **options):
        options = {"capture_output": True, "text": True, "timeout": 120, "cwd": self.work} | options
        options = options if "input" in options else options | {"stdin": subprocess.DEVNULL}
        return subprocess.run(list(map(str, command)), env=self.env | (env or {}), **options)

    def connect(self, broker, runtime, name, *options, tenant="main", check=True):
        where = ("--home", broker.home, "--tenant", tenant)
        done = self.run(PEERGATE, "connect", runtime, "--name", name, *where, *options)
        assert not check or done.returncode == 0, done.stderr
        if (path := broker.home / "seats" / tenant / name / "seat.json").exists():
            self.seat = Seat.read(path)
        return done

    def hook(self, event, session="s", env=None, timeout=120, **fields):
        event = {"hook_event_name": event, "session_id": session, "cwd": str(self.work)} | fields
        return self.run(HOOK, input=json.dumps({"permission_mode": "default"} | event), env=env, timeout=timeout)

    def line(self, **about):
        return Line(str(self.seat.path), {"hooks": ["tool", "send", "inbound"]} | about)

    def signal_sidecar(self, how):
        os.kill(int(Path(self.seat.folder, "sidecar.pid").read_text()), how)

    def kill_sidecar(self):
        self.signal_sidecar(signal.SIGKILL)

    def close(self):
        if self.seat:
            joining.stop_sidecar(self.seat)
            log = Path(self.seat.folder, "sidecar.log")
            assert not log.exists() or "Traceback" not in log.read_text(), log.read_text()
