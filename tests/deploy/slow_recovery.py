"""Servers that lose their data, and a store far past its limit. `./dev test-cluster` runs these."""

import shutil

import anyio
import pytest

import peergate
from peergate.client import proof
from peergate.wire.errors import Revoked, Unavailable
from support.deployment import Deployment, until
from support.team import eventually


@pytest.fixture
def site(tmp_path):
    with Deployment(tmp_path / "home") as running:
        running.serve("a")
        yield running


async def test_a_lost_machine_comes_back_from_its_backup_alone(site, new_team, tmp_path):
    team, file = await new_team(site), tmp_path / "backup.zip"
    await team.add("ada")
    assert site.cli("backup", file).returncode == 0
    for name in list(site.processes):
        site.stop(name)
    shutil.rmtree(site.home)

    assert "Start an empty Redis, and run this again" in site.cli("restore", file).stderr
    site.start_servers()
    # What a restore leaves when it is interrupted.
    site.redis().mset({"pg:{main}:restoring": 1, "pg:{main}:members": "half"})
    assert "has not finished" in site.cli("serve", "--console-port", 0).stderr
    assert site.cli("restore", file).returncode == 0
    site.serve("a")
    async with peergate.operate(team.creds_file("operator")) as operator:
        assert [agent.name for agent in await operator.agents()] == ["ada"]
        await proof.verify(operator)


async def test_a_nats_that_lost_its_accounts_gets_them_back_with_the_revocations(site, new_team):
    team = await new_team(site)
    await team.add("eve")
    await team.operator.revoke_agent("eve")
    site.stop("nats-1")
    shutil.rmtree(site.home / "servers" / "nats-1" / "nats")
    site.start("nats-1")
    await eventually(lambda: site.cli("doctor").returncode == 0, timeout=60)
    with pytest.raises(Revoked):
        async with peergate.connect(team.creds_file("eve")):
            pass


async def test_a_redis_emptied_under_a_running_replica_is_not_served(site, new_team):
    team = await new_team(site)
    ada = await team.stock("ada")
    await team.add("bob")
    site.redis().flushall()
    until(lambda: "unavailable" in site.log("a").read_text())

    async def says_why():
        return "has lost data" in (await ada.send("bob"))["error"]["message"]

    await eventually(says_why)


async def test_far_past_maxmemory_only_what_deletes_is_written(site, new_team):
    team = await new_team(site)
    ada, bob, store = await team.stock("ada"), await team.stock("bob"), site.redis()
    await ada.send("bob")
    store.config_set("maxmemory", 1)
    await anyio.sleep(3)
    store.eval("#!lua flags=allow-oom\nredis.call('SETRANGE', 'ballast', 70 * 2^20, 'x')", 0)

    async def turned_away():
        return "well past maxmemory" in str(await ada.send("bob"))

    await eventually(turned_away)
    async with peergate.connect(team.creds_file("ada"), timeout=1) as hasty:
        with pytest.raises(Unavailable):
            await hasty.send("bob", "no room")

    async def drained():
        return "error" not in await bob.call("inbox.ack", seqs=[1])

    await eventually(drained)
    assert await bob.messages() == []
