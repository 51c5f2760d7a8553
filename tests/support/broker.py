"""A real broker, started as a user starts it."""

import os
import select
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import redis

PEERGATE = str(Path(sys.executable).with_name("peergate"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def clean_environment(**extra):
    return {name: value for name, value in os.environ.items() if not name.startswith(("PEERGATE_", "OTEL_"))} | extra


class Broker:
    def __init__(self, home, *, env=None):
        self.home = Path(home)
        self.port = free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        self.operator_creds = self.home / "creds" / "main" / "operator.creds"
        self.log = self.home.with_name(f"{self.home.name}.log")
        self.env = clean_environment(**(env or {}))
        self.process = None
        self.output = ""

    def start(self):
        command = [PEERGATE, "up", "--home", self.home, "--port", str(self.port), "--console-port", "0"]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=self.env, bufsize=0)
        self.output, deadline = "", time.monotonic() + 100
        while "peergate ready" not in self.output:
            waited = select.select([self.process.stdout], [], [], max(deadline - time.monotonic(), 0))[0]
            line = self.process.stdout.readline() if waited else b""
            if not line:
                self.stop()
                raise RuntimeError(f"the broker did not start:\n{self.output}{self.log.read_text()}")
            self.output += line.decode()
        return self

    def stop(self, how=signal.SIGTERM):
        if self.process.poll() is None:
            self.process.send_signal(how)
        self.process.communicate(timeout=30)
        return self.process.returncode

    def restart(self, how=signal.SIGTERM):
        self.stop(how)
        return self.start()

    def pid(self, server):
        """The process id of `nats` or `redis`."""
        return int((self.home / "run" / f"{server}.pid").read_text())

    def redis(self):
        return redis.Redis(unix_socket_path=str(self.home / "run" / "redis.sock"))

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        assert "Traceback" not in self.log.read_text(), self.log.read_text()
