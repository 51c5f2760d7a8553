"""Finding and fetching the servers, with scripts standing in for package managers that this machine lacks."""

import shutil
import subprocess
from pathlib import Path

import pytest

from peergate.local import binaries


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a script on a PATH that has nothing else."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(binaries, "ALSO_SEARCHED", ())

    def write(name, script=""):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o700)
        return tmp_path / name

    return write


def test_valkey_stands_in_for_redis(install):
    assert install("valkey-server") == binaries.obtain(binaries.REDIS, print).path


def test_homebrew_is_asked_to_install_and_the_user_is_told(install):
    brew = install("brew", '[ "$*" = "install redis" ] && /bin/cp "$0" "${0%/*}/redis-server"')
    said = []
    assert binaries.obtain(binaries.REDIS, said.append).path == brew.with_name("redis-server")
    assert said == ["redis-server is not installed: running `brew install redis`. No service is enabled."]


@pytest.mark.parametrize(
    ("tool", "hint"),
    [
        ("apt-get", "Run: sudo apt-get update && sudo apt-get install nats-server\n"),
        ("brew", "Run: brew install nats-server\n"),
        ("dnf", "Run: sudo dnf install nats-server\n"),
        ("other", "put nats-server from https://nats.io/download/ on your PATH"),
    ],
)
def test_what_cannot_be_fetched_comes_with_the_command(install, tool, hint):
    install(tool, "echo 'E: no network' >&2; exit 1")
    with pytest.raises(binaries.MissingServer) as missing:
        binaries.obtain(binaries.NATS, print)
    assert hint in missing.value.hint
    assert ("E: no network" in missing.value.message) == (tool in ("apt-get", "brew"))


def test_dev_says_when_there_is_no_recent_python(tmp_path):
    for name in ("dev", ".python-version", "pyproject.toml", "constraints.txt"):
        shutil.copy(Path(__file__).parents[2] / name, tmp_path)
    (tmp_path / "bin").mkdir()
    for tool in ("bash", "cat", "cksum", "dirname", "grep"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    (tmp_path / "bin" / "python3").symlink_to(shutil.which("false"))
    failed = subprocess.run([tmp_path / "dev", "up"], env={"PATH": tmp_path / "bin"}, capture_output=True, text=True)
    assert (failed.returncode, failed.stderr.splitlines()[0]) == (1, "error: found no Python 3.14 or later on PATH")
    assert not (tmp_path / ".venv").exists()
