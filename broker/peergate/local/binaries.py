"""Finds the two servers, fetching the system package manager's own build of one that is missing."""

import fcntl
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
ALSO_SEARCHED = ("/usr/sbin", "/usr/local/sbin", "/opt/homebrew/bin", "/usr/local/bin")

# The system's hooks would act on the system's own lists and cache, and most of them need root.
_NO_HOOKS = "".join(f"#clear APT::Update::{hook};\n" for hook in ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success"))
_OTHER_SYSTEMS = {"dnf": "sudo dnf install", "pacman": "sudo pacman -S", "apk": "sudo apk add"}


class MissingServer(PeergateError):
    """A server is not installed and could not be fetched."""

    code = "missing_server"


class _Failed(Exception):
    """A package manager's last words."""


@dataclass(frozen=True)
class Server:
    programs: tuple[str, ...]
    apt: tuple[str, ...]
    """The package to install, then any that hold what its files link to."""
    package: str
    """Its name in Homebrew and elsewhere."""
    downloads: str
    environment: dict[str, str] = field(default_factory=dict)


# With Go's default, a heap as small as NATS's is collected so often that it takes a third of the server's time.
_FEWER_COLLECTIONS = {"GOGC": "400", "GOMEMLIMIT": "1GiB"}

NATS = Server(("nats-server",), ("nats-server",), "nats-server", "https://nats.io/download/", _FEWER_COLLECTIONS)
REDIS = Server(
    ("redis-server", "valkey-server"), ("redis-server", "redis-tools"), "redis", "https://redis.io/downloads/"
)


@dataclass(frozen=True)
class Binary:
    path: Path
    environment: dict[str, str] = field(default_factory=dict)


def obtain(server: Server, say: Callable[[str], None]) -> Binary:
    if binary := find(server):
        return binary
    target = _unpacked(server)
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with target.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Whoever had the lock before may have fetched it.
        return find(server) or _fetch(server, say)


def find(server: Server) -> Binary | None:
    for program in server.programs:
        if path := _which(program):
            return Binary(Path(path).absolute(), server.environment)
    root = _unpacked(server)
    for unpacked in (root / "usr" / folder / server.programs[0] for folder in ("bin", "sbin")):
        if unpacked.exists():
            libraries = [*root.glob("usr/lib/*-linux-*"), *root.glob("lib/*-linux-*")]
            linking = {"LD_LIBRARY_PATH": ":".join(map(str, libraries))} if libraries else {}
            return Binary(unpacked, server.environment | linking)
    return None


def _which(program: str) -> str | None:
    return shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), *ALSO_SEARCHED]))


def _unpacked(server: Server) -> Path:
    return platformdirs.user_cache_path("peergate") / "servers" / server.apt[0]


def _fetch(server: Server, say: Callable[[str], None]) -> Binary:
    missing = f"{server.programs[0]} is not installed"
    command = None
    try:
        if shutil.which("apt-get"):
            command = f"sudo apt-get update && sudo apt-get install {server.apt[0]}"
            say(f"{missing}: unpacking apt's build into {_unpacked(server)}. No service is enabled.")
            _unpack(server, say)
        elif brew := _which("brew"):
            command = f"brew install {server.package}"
            say(f"{missing}: running `{command}`. No service is enabled.")
            _run(brew, "install", server.package)
        elif tool := next(filter(shutil.which, _OTHER_SYSTEMS), None):
            command = f"{_OTHER_SYSTEMS[tool]} {server.package}"
    except _Failed as failure:
        missing += f", and fetching it failed: {failure}"
    if binary := find(server):
        return binary
    by_hand = f"put {server.programs[0]} from {server.downloads} on your PATH."
    raise MissingServer(missing, hint=f"Run: {command}\nOr {by_hand}" if command else f"To go on, {by_hand}")


def _unpack(server: Server, say: Callable[[str], None]) -> None:
    """Installing the package would need root and enable a system service, so it is only downloaded and unpacked."""
    target = _unpacked(server)
    with tempfile.TemporaryDirectory(dir=target.parent) as name:
        scratch = Path(name)
        try:
            _download(server, scratch, "apt-get")
        except _Failed:
            say("apt's package lists are empty or old: fetching a private copy of them.")
            for folder in ("lists", "cache/archives"):
                (scratch / folder / "partial").mkdir(parents=True)
            (scratch / "apt.conf").write_text(_NO_HOOKS)
            apt = ["apt-get", f"-c={scratch}/apt.conf", f"-oDir::State::Lists={scratch}/lists"]
            apt += [f"-oDir::Cache={scratch}/cache", "-oAcquire::Languages=none"]
            _run(*apt, "update", check=False)  # One broken source does not matter if another has the package.
            _download(server, scratch, *apt)
        for package in scratch.glob("*.deb"):
            _run("dpkg-deb", "-x", str(package), f"{scratch}/root")
        shutil.rmtree(target, ignore_errors=True)
        (scratch / "root").rename(target)


def _download(server: Server, folder: Path, *apt: str) -> None:
    plan = _run(*apt, "--simulate", "--no-install-recommends", "install", server.apt[0])
    _run(*apt, "download", *{*server.apt, *re.findall(r"^Inst (\S+)", plan, re.MULTILINE)}, cwd=folder)


def _run(*command: str, cwd: Path | None = None, check: bool = True) -> str:
    done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if check and done.returncode:
        raise _Failed(done.stderr.strip().rpartition("\n")[2] or f"{command[0]} ended with status {done.returncode}")
    return done.stdout
