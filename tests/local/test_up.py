import os
import re
import signal
import socket
import stat
import subprocess
from pathlib import Path

import pytest

import peergate
from peergate.local.up import scratch
from support.broker import PEERGATE, Broker, clean_environment
from support.team import eventually


def run_up(home, *options):
    command = [PEERGATE, "up", "--home", home, "--console-port", "0", *options]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, env=clean_environment())


def alive(groups):
    """The processes in these process groups, zombies aside."""
    listing = subprocess.run(["ps", "-A", "-o", "pgid=,stat="], capture_output=True, text=True, check=True).stdout
    return [row for row in map(str.split, listing.splitlines()) if int(row[0]) in groups and row[1][0] != "Z"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
async def test_no_server_outlives_up(own_broker, how):
    groups = {own_broker.pid("nats"), own_broker.pid("redis")}
    assert len(alive(groups)) >= 2
    assert own_broker.stop(how) == (-how if how == signal.SIGKILL else 0)
    await eventually(lambda: not alive(groups))


async def test_a_restart_straight_after_kill_9_comes_back_whole(own_team):
    ada, bob = await own_team.agent("ada"), await own_team.agent("bob")
    await ada.send("bob", "before")
    os.kill(own_team.broker.pid("redis"), signal.SIGSTOP)
    own_team.broker.restart(signal.SIGKILL)
    await ada.send("bob", "after")
    stock = await own_team.stock(bob.name)
    assert [message["text"] for message in await stock.messages()] == ["before", "after"]


async def test_a_server_that_dies_is_started_again(own_team):
    ada = await own_team.agent("ada")
    await own_team.add("bob")
    for server in ("redis", "nats"):
        old = own_team.broker.pid(server)
        os.kill(old, signal.SIGKILL)
        assert (await ada.send("bob", server)).outcome == "accepted"
        assert own_team.broker.pid(server) != old
        await eventually(lambda old=old: not alive({old}))
    assert [message["text"] for message in await (await own_team.stock("bob")).messages()] == ["redis", "nats"]


def test_a_second_up_on_one_home_is_told_so(broker):
    second = run_up(broker.home, "--port", "0")
    assert second.returncode == 1
    assert f"already running in {broker.home} (process {broker.process.pid})" in second.stderr


def test_a_taken_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused = run_up(tmp_path / "home", "--port", str(port))
    assert refused.returncode == 1
    assert f"port {port} is taken" in refused.stderr


def test_everything_in_a_home_is_its_owners_alone(broker):
    paths = [broker.home, *broker.home.rglob("*")]
    assert {"root.secret", "operator.creds", "redis.sock", "appendonlydir"} <= {path.name for path in paths}
    assert [path for path in paths if stat.S_IMODE(path.lstat().st_mode) & 0o077] == []


async def test_an_awkward_home_works_on_any_free_port(tmp_path):
    folder = tmp_path / ("long" * 30) / """Zoë's "agents" 100%41 $HOME #? \\n 日本"""
    folder.mkdir(parents=True)
    broker = Broker(folder / "home")
    broker.port = 0
    with broker:
        url = re.match(r"peergate ready at ([^\s,]+)", broker.output)[1]
        assert not url.endswith(":0")
        async with peergate.operate(broker.operator_creds) as operator:
            await operator.add_agent("ada")
            assert f"ready at {url}" in broker.restart().output
            assert [agent.name for agent in await operator.agents()] == ["ada"]


@pytest.mark.parametrize(("secret", "message"), [(None, "is missing"), ("abc", "is not 64 hexadecimal digits")])
def test_lost_keys_are_never_replaced_in_silence(tmp_path, secret, message):
    (tmp_path / "url").write_text("nats://127.0.0.1:1\n")
    if secret:
        (tmp_path / "keys").mkdir()
        (tmp_path / "keys" / "root.secret").write_text(secret)
    assert f"root.secret {message}" in run_up(tmp_path, "--port", "0").stderr


def test_a_server_that_cannot_start_is_quoted(tmp_path):
    (tmp_path / "redis" / "appendonlydir").mkdir(parents=True)
    (tmp_path / "redis" / "appendonlydir" / "appendonly.aof.manifest").write_text("nonsense\n")
    failed = run_up(tmp_path, "--port", "0")
    assert failed.returncode == 1
    assert re.search("could not start: .*Invalid AOF manifest", failed.stderr)


async def test_a_scratch_broker_leaves_nothing():
    async with scratch(say=print) as home, peergate.operate(home.creds("main", "operator")) as operator:
        assert await operator.agents() == []
        groups = {int(Path(pid).read_text()) for pid in home.path.glob("run/*.pid")}
    assert len(groups) == 2
    assert not home.path.exists()
    await eventually(lambda: not alive(groups))
