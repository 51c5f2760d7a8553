"""A fresh machine. These download packages: `./dev test-install` runs them."""

import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import pytest

from support.broker import clean_environment
from support.deployment import wait_until_ready

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.timeout(900)


def serves(command, folder, **env):
    """Start a broker with that command, from a folder outside the checkout, and send a message through it."""
    env = clean_environment(PEERGATE_HOME=str(folder / "home"), **env)
    options = {"cwd": folder, "env": env}
    with (folder / "up.log").open("wb") as log:
        up = subprocess.Popen(
            [command, "up", "--port", "0", "--console-port", "0"], stdout=subprocess.PIPE, stderr=log, **options
        )
    try:
        console = wait_until_ready(up, folder / "up.log").split()[-1]
        for arguments in ("agent add ada", "agent add bob", "send --as ada bob hello", "doctor"):
            subprocess.run([command, *arguments.split()], check=True, **options)
        with urllib.request.urlopen(console) as page:
            assert b"<html" in page.read()
    finally:
        up.terminate()
        up.communicate(timeout=30)
    return up.returncode == 0


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_when_installed_from(source, tmp_path):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True)
        (requirement,) = tmp_path.glob("*.whl")
    newest = next(filter(None, (shutil.which(f"python3.{minor}") for minor in range(20, 14, -1))), sys.executable)
    subprocess.run([newest, "-m", "venv", tmp_path / "venv"], check=True, cwd=tmp_path)
    pip = [tmp_path / "venv/bin/pip", "install", "--quiet", "-c", ROOT / "constraints.txt"]
    subprocess.run([*pip, requirement], check=True)
    assert serves(tmp_path / "venv/bin/peergate", tmp_path)


def test_dev_sets_up_a_clean_clone_once_though_asked_twice(tmp_path):
    clone = tmp_path / "my clone"
    subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
    both = [subprocess.Popen([clone / "dev", "--version"], stderr=subprocess.PIPE, text=True) for _ in range(2)]
    assert sum("Setting up" in process.communicate()[1] for process in both) == 1
    assert [process.returncode for process in both] == [0, 0]
    assert serves(clone / "dev", tmp_path)


@pytest.mark.skipif(not shutil.which("apt-get"), reason="it needs apt")
def test_two_processes_fetch_the_servers_with_empty_lists_and_no_root():
    script = """
import os, subprocess
from peergate.local import binaries
if os.geteuid() == 0:
    os.setgid(65534), os.setuid(65534)
for server in (binaries.NATS, binaries.REDIS):
    binary = binaries.obtain(server, print)
    subprocess.run([binary.path, "--version"], env=binary.environment, check=True)
"""
    if any(shutil.which(program, path="/usr/bin:/usr/sbin") for program in ("nats-server", "redis-server")):
        pytest.skip("a server is installed already")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        Path(folder, "lists", "partial").mkdir(parents=True)
        Path(folder, "apt.conf").write_text(f'Dir::State::Lists "{folder}/lists";\n')
        env = os.environ | {"XDG_CACHE_HOME": folder, "APT_CONFIG": f"{folder}/apt.conf", "PATH": "/usr/bin:/bin"}
        command = [sys.executable, "-c", script]
        both = [subprocess.Popen(command, env=env, cwd=folder, stdout=subprocess.PIPE, text=True) for _ in range(2)]
        output = "".join(process.communicate()[0] for process in both)
    assert [process.returncode for process in both] == [0, 0]
    assert output.count("fetching a private copy") == 2
    assert output.count("nats-server: v") == output.count("Redis server v=") == 2
