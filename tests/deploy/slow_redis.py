"""Redis under Sentinel and as a Cluster, with TLS and passwords. `./dev test-cluster` runs these."""

import shutil
import signal

import anyio
import pytest

import peergate
from peergate.client import proof
from peergate.wire.errors import Unavailable
from peergate.wire.ops.messages import READ_INBOX, ReadInbox
from support.deployment import Deployment, run, until

SHAPES = [{"shape": "sentinel", "redis_nodes": 3}, {"shape": "cluster", "redis_nodes": 6}]


@pytest.fixture(params=SHAPES, ids=lambda options: options["shape"])
def site(request, tmp_path, monkeypatch):
    with Deployment(tmp_path / "home", nats=2, tls=True, **request.param) as running:
        running.serve("a")
        monkeypatch.setenv("PEERGATE_CA", str(running.home / "ca.pem"))
        yield running


async def texts(agent):
    return [message.text for message in (await agent.call(READ_INBOX, ReadInbox(limit=1000))).messages]


async def test_nothing_acknowledged_is_lost_in_a_failover(site, new_team):
    site.serve("b")
    team = await new_team(site)
    ada, bob = await team.agent("ada"), await team.agent("bob")
    checked = site.cli("doctor")
    assert checked.returncode == 0, checked.stdout
    assert "a commit needs at least 1" in checked.stdout
    first, _ = until(lambda: site.primary(team.tenant))

    async def kill():
        await anyio.sleep(0.3)
        site.stop(first)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(kill)
        for number in range(150):
            assert (await ada.send("bob", str(number))).outcome == "accepted"
            await anyio.sleep(0.005)
    assert site.primary(team.tenant)[0] != first
    assert await texts(bob) == [str(number) for number in range(150)]
    await proof.verify(team.operator)


async def test_nothing_is_acknowledged_that_no_replica_has(site, new_team):
    team = await new_team(site)
    ada = await team.agent("ada")
    bob = await team.agent("bob")
    primary, _ = until(lambda: site.primary(team.tenant))
    others = [each for name, each in site.processes.items() if name.startswith("redis") and name != primary]
    for process in others:
        process.send_signal(signal.SIGSTOP)
    async with peergate.connect(team.creds_file("ada"), timeout=5) as hasty:
        with pytest.raises(Unavailable):
            await hasty.send("bob", "once", id="only")
    for process in others:
        process.send_signal(signal.SIGCONT)
    assert (await ada.send("bob", "once", id="only")).outcome == "accepted"
    assert await texts(bob) == ["once"]


async def test_a_backup_restores_into_another_shape(site, new_team, tmp_path, monkeypatch):
    teams = [await new_team(site) for _ in range(4)]
    for team in teams:
        await team.add("bob")
        await (await team.agent("ada")).send("bob", team.tenant)
    assert site.cli("backup", tmp_path / "backup.zip").returncode == 0

    (tmp_path / "moved" / "keys").mkdir(parents=True)
    shutil.copy(site.home / "keys" / "root.secret", tmp_path / "moved" / "keys")
    shape = {"shape": "cluster", "redis_nodes": 3} if site.address.shape == "sentinel" else {}
    with Deployment(tmp_path / "moved", tls=True, **shape) as moved:
        restored = run("restore", tmp_path / "backup.zip", "--home", moved.home, "--reissue")
        assert restored.returncode == 0, restored.stderr
        moved.serve()
        monkeypatch.delenv("PEERGATE_CA")
        for team in teams:
            async with peergate.connect(moved.home / "creds" / team.tenant / "bob.creds") as bob:
                assert await texts(bob) == [team.tenant]


async def test_a_tenant_is_never_half_written_while_its_slot_moves(tmp_path, new_team):
    with Deployment(tmp_path / "home", shape="cluster", redis_nodes=3) as site:
        site.serve()
        team = await new_team(site)
        ada, bob = await team.agent("ada"), await team.agent("bob")
        await ada.send("bob", "before")
        _, port = site.primary(team.tenant)
        far = next(each for each in site.redis_ports if each != port)
        source, target = site.redis(port), site.redis(far)
        slot = source.execute_command("CLUSTER", "KEYSLOT", team.tenant)
        ids = [node.execute_command("CLUSTER", "MYID") for node in (source, target)]
        target.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", ids[0])
        source.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", ids[1])

        def move(pattern):
            source.migrate("127.0.0.1", far, source.keys(pattern), 0, 5000, auth=site.address.password)

        move(f"pg:{{{team.tenant}}}:audit")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(ada.send, "bob", "during")
            await anyio.sleep(1.5)
            move(f"pg:{{{team.tenant}}}:*")
            for node in (target, source):
                node.execute_command("CLUSTER", "SETSLOT", slot, "NODE", ids[1])
        assert await texts(bob) == ["before", "during"]
        assert len(await team.audit(op="message.send")) == 2
        await proof.verify(team.operator)
