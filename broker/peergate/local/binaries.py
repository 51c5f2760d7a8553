"""Finds the two servers, fetching the system package manager's own build of one that is missing."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from peergate.wire.errors import PeergateError

# Debian puts nats-server in /usr/sbin, which is not on an ordinary user's PATH.
_ALSO_SEARCHED = ("/usr/sbin", "/usr/local/sbin", "/opt/homebrew/bin", "/usr/local/bin")


class MissingServer(PeergateError):
    """A server is not installed and could not be fetched."""

    code = "missing_server"


@dataclass(frozen=True)
class Server:
    programs: tuple[str, ...]
    apt: str
    brew: str


NATS = Server(("nats-server",), apt="nats-server", brew="nats-server")
REDIS = Server(("redis-server", "valkey-server"), apt="redis-server", brew="redis")


@dataclass(frozen=True)
class Binary:
    path: Path
    environment: dict[str, str] = field(default_factory=dict)


def obtain(server: Server, say: Callable[[str], None]) -> Binary:
    if binary := find(server):
        return binary
    if shutil.which("apt-get"):
        say(f"{server.programs[0]} is not installed: unpacking apt's build into {_unpacked(server)}")
        _unpack(server)
    if binary := find(server):
        return binary
    raise MissingServer(f"{server.programs[0]} is not installed", hint=f"Run: sudo apt-get install {server.apt}")


def find(server: Server) -> Binary | None:
    root = _unpacked(server)
    for program in server.programs:
        if path := shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), *_ALSO_SEARCHED])):
            return Binary(Path(path))
        if path := shutil.which(program, path=f"{root}/usr/bin:{root}/usr/sbin"):
            return Binary(Path(path), {"LD_LIBRARY_PATH": ":".join(map(str, root.glob("usr/lib/*-linux-*")))})
    return None


def _unpacked(server: Server) -> Path:
    return platformdirs.user_cache_path("peergate") / "servers" / server.apt


def _unpack(server: Server) -> None:
    """Installing the package would enable a system service, so it is only downloaded and unpacked."""
    plan = subprocess.run(
        ["apt-get", "--simulate", "--no-install-recommends", "install", server.apt], capture_output=True, text=True
    )
    target = _unpacked(server)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        packages = re.findall(r"^Inst (\S+)", plan.stdout, re.MULTILINE)
        subprocess.run(["apt-get", "download", *packages], cwd=scratch, capture_output=True)
        for package in Path(scratch).glob("*.deb"):
            subprocess.run(["dpkg", "-x", package, f"{scratch}/root"], check=True)
        if Path(scratch, "root").exists():
            Path(scratch, "root").rename(target)
