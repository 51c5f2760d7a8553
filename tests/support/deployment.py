"""Servers and replicas as plain processes, from the very files that `peergate init` writes."""

import contextlib
import os
import re
import select
import signal
import socket
import subprocess
import time
from pathlib import Path

import redis

from peergate import deployment
from peergate.local import binaries
from peergate.wire.addresses import parse_nats
from support.broker import PEERGATE, clean_environment

_ARGUMENTS = {"nats": ["-c", "nats.conf"], "redis": ["redis.conf"], "sentinel": ["sentinel.conf", "--sentinel"]}
_handed_out = set()


def free_ports(count):
    """Below the range that outgoing connections use, and with room for a Redis Cluster's bus 10,000 higher."""
    found = []
    while len(found) < count:
        port = 10_000 + int.from_bytes(os.urandom(2)) % 10_000
        try:
            for each in (port, port + 10_000):
                socket.create_server(("127.0.0.1", each)).close()
        except OSError:
            continue
        if port not in _handed_out:
            _handed_out.add(port)
            found.append(port)
    return found


def hosts(ports, prefix=""):
    return ",".join(f"{prefix}127.0.0.1:{port}" for port in ports)


def run(*arguments, env=None, **options):
    command = [PEERGATE, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=90, env=clean_environment(**env or {}), **options
    )


def until(probe, timeout=60):
    deadline = time.monotonic() + timeout
    while True:
        try:
            if result := probe():
                return result
        except (OSError, redis.RedisError) as error:
            result = error
        assert time.monotonic() < deadline, f"still {result!r} after {timeout} s"
        time.sleep(0.05)


def wait_until_ready(process, log):
    """The `peergate ready` line."""
    waited = select.select([process.stdout], [], [], 90)[0]
    line = process.stdout.readline().decode() if waited else ""
    assert line.startswith("peergate ready"), line + log.read_text()
    return line


class Deployment:
    """Has what `Team` needs of a broker. `processes` is keyed by folder, such as `redis-2`, or by replica."""

    def __init__(self, home, *, nats=1, shape="single", redis_nodes=1, tls=False, env=None):
        self.home = Path(home)
        self.env = clean_environment(**(env or {}))
        self.operator_creds = self.home / "creds" / "main" / "operator.creds"
        self.processes = {}
        self.url = hosts(free_ports(nats), "tls://" if tls else "nats://")
        self.redis_ports = free_ports(redis_nodes)
        scheme = "rediss" if tls else "redis"
        options = [word for port in free_ports(nats) for word in ("--route-port", port)]
        if shape == "sentinel":
            self.sentinel_ports = free_ports(3)
            redis_url = f"{scheme}+sentinel://{hosts(self.sentinel_ports)}/peergate"
            options += [word for port in self.redis_ports for word in ("--redis-node", hosts([port]))]
        else:
            redis_url = f"{scheme}{'+cluster' * (shape == 'cluster')}://{hosts(self.redis_ports)}"
        made = self.cli("init", "--nats-url", self.url, "--redis-url", redis_url, *options)
        assert made.returncode == 0, made.stderr
        self.address = deployment.read(self.home, environment=False).redis

    def cli(self, *arguments, **options):
        return run(*arguments, "--home", self.home, **options)

    def start_servers(self):
        for folder in sorted((self.home / "servers").iterdir()):
            self.start(folder.name)
        for _, port in parse_nats(self.url).endpoints:
            until(lambda port=port: socket.create_connection(("127.0.0.1", port)).close() or 1)
        for port in self.redis_ports:
            until(lambda port=port: self.redis(port).ping())
        if self.address.shape == "cluster":
            self._join_cluster()
        elif self.address.shape == "sentinel":
            for port in self.sentinel_ports:
                until(lambda port=port: self._sees_everyone(self.redis(port).sentinel_master("peergate")))
        return self

    def start(self, name):
        kind = name.partition("-")[0]
        binary = binaries.obtain(binaries.NATS if kind == "nats" else binaries.REDIS, print)
        command = [binary.path, *_ARGUMENTS[kind]]
        with self.log(name).open("ab") as log:
            self.processes[name] = subprocess.Popen(
                command, cwd=self.home / "servers" / name, env=self.env | binary.environment, stdout=log, stderr=log
            )

    def serve(self, name="a", **env):
        """Start a replica, and return its console's URL."""
        command = [PEERGATE, "serve", "--home", self.home, "--replica", name, "--console-port", "0"]
        with self.log(name).open("ab") as log:
            self.processes[name] = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=self.env | env)
        return re.search(r"console at (\S+)", wait_until_ready(self.processes[name], self.log(name)))[1]

    def stop(self, name, how=signal.SIGKILL):
        process = self.processes.pop(name)
        process.send_signal(how)
        if name.startswith("redis") and how == signal.SIGTERM:
            # Redis declines to stop while it writes its first log as a replica. An init system would kill it too.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(timeout=12)
            process.kill()
        process.communicate(timeout=30)

    def log(self, name):
        return self.home.with_name(f"{self.home.name}-{name}.log")

    def redis(self, port=None):
        tls = {"ssl": True, "ssl_ca_certs": self.home / "ca.pem"} if self.address.tls else {}
        port = port or self.redis_ports[0]
        return redis.Redis(
            "127.0.0.1", port, password=self.address.password, socket_timeout=5, retry=None, protocol=2, **tls
        )

    def primary(self, tenant="main"):
        """The folder and the port of the running Redis that has a tenant's lease and takes writes."""
        for number, port in enumerate(self.redis_ports, 1):
            if f"redis-{number}" in self.processes:
                client = self.redis(port)
                if client.info("replication")["role"] == "master" and client.keys(f"pg:{{{tenant}}}:lease"):
                    return f"redis-{number}", port
        return None

    def writer(self, tenant="main"):
        """The name of the replica that has a tenant."""
        token = (found := self.primary(tenant)) and self.redis(found[1]).get(f"pg:{{{tenant}}}:lease")
        return token and token.decode().partition("~")[0]

    def _sees_everyone(self, view):
        return view["num-slaves"] == len(self.redis_ports) - 1 and view["num-other-sentinels"] == 2

    def _join_cluster(self):
        """Three primaries, and any further nodes as their replicas."""
        nodes = [self.redis(port) for port in self.redis_ports]
        for number, node in enumerate(nodes[:3]):
            node.execute_command("CLUSTER", "ADDSLOTSRANGE", 16384 * number // 3, 16384 * (number + 1) // 3 - 1)
        for node in nodes[1:]:
            node.execute_command("CLUSTER", "MEET", "127.0.0.1", self.redis_ports[0])
        for number, node in enumerate(nodes[3:]):
            primary = nodes[number % 3].execute_command("CLUSTER", "MYID")
            until(lambda node=node, primary=primary: node.execute_command("CLUSTER", "REPLICATE", primary))
            until(lambda node=node: node.info("replication")["master_link_status"] == "up")
        for node in nodes:
            until(lambda node=node: b"cluster_state:ok" in node.execute_command("CLUSTER", "INFO"))

    def __enter__(self):
        try:
            return self.start_servers()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        for name in reversed(list(self.processes)):
            self.stop(name)
        for log in self.home.parent.glob(f"{self.home.name}-*.log"):
            assert "Traceback" not in log.read_text(), log.read_text()
