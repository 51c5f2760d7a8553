import json
import shutil
import zipfile

import pytest

import peergate
from peergate.client import proof
from peergate.wire.errors import Revoked
from support.broker import Broker
from support.deployment import run
from support.team import Stock

ACTION = {"tool": "deploy", "args": {"to": "production"}}


async def stock(broker, tenant, name):
    return await Stock(tenant, name).open(broker.url, (broker.home / "creds" / tenant / f"{name}.creds").read_text())


async def test_a_restore_keeps_the_mail_and_brings_back_no_authority(own_team, tmp_path):
    team, file = own_team, tmp_path / "backup.zip"
    ada, bob, operator = [await team.stock(name) for name in ("ada", "bob", "operator")]
    await team.add("eve")
    await ada.send("bob", "before the backup")
    old = await ada.call("scope.claim", scope="repo:main", ttl_ms=60_000)
    proposed = await ada.call("proposal.create", claim="It is ready.", action=ACTION, executor="bob")
    grant = (await operator.call("proposal.approve", proposal=proposed["proposal"]))["grant"]
    assert (await team.cli("backup", file)).returncode == 0
    assert file.stat().st_mode & 0o077 == 0

    assert (await bob.call("action.begin", action=ACTION, grant=grant))["outcome"] == "accepted"
    await ada.send("bob", "after the backup")
    last_seq = max(message["seq"] for message in await bob.messages())
    await ada.call("scope.release", scope="repo:main", fence=old["fence"])
    lost = await bob.call("scope.claim", scope="repo:main")
    await team.operator.revoke_agent("eve")
    await team.add("late")

    restored = run("restore", file, "--home", tmp_path / "new", "--reissue", "--json")
    (summary,) = [each for each in json.loads(restored.stdout)["tenants"] if each["tenant"] == team.tenant]
    assert (summary["credentials_voided"], summary["grants_voided"], summary["leases_ended"]) == (4, 1, 1)
    with Broker(tmp_path / "new") as broker:
        async with peergate.operate(broker.home / "creds" / team.tenant / "operator.creds") as new_operator:
            await new_operator.add_agent("late")
            for name in ("eve", "late", "ada"):
                with pytest.raises(Revoked):
                    async with peergate.connect(team.creds[name], url=broker.url):
                        pass
            ada, bob = await stock(broker, team.tenant, "ada"), await stock(broker, team.tenant, "bob")
            assert (await bob.call("action.begin", action=ACTION, grant=grant))["outcome"] == "refused"
            assert (await ada.call("scope.renew", scope="repo:main", fence=old["fence"]))["outcome"] == "refused"
            assert (await ada.call("scope.claim", scope="repo:main"))["fence"] > lost["fence"]
            await ada.send("bob", "after the restore")
            messages = await bob.messages()
            assert [message["text"] for message in messages] == ["before the backup", "after the restore"]
            assert messages[1]["seq"] > last_seq
            assert len([record async for record in new_operator.audit(op="store.restore")]) == 1
            assert (await proof.verify(new_operator)).records > summary["audit_records"]
            await ada.nc.close()
            await bob.nc.close()


async def test_an_older_copy_of_redis_is_refused_until_the_loss_is_accepted(own_team, tmp_path):
    broker = own_team.broker
    await own_team.add("eve")
    shutil.copytree(broker.home / "redis", tmp_path / "older")
    await own_team.operator.revoke_agent("eve")
    broker.stop()
    shutil.rmtree(broker.home / "redis")
    shutil.copytree(tmp_path / "older", broker.home / "redis")
    with pytest.raises(RuntimeError, match="it has lost data, or is an older copy"):
        broker.start()
    assert run("restore", "--accept-loss", "--home", broker.home).returncode == 0
    broker.start()
    with pytest.raises(Revoked):
        async with peergate.connect(own_team.creds["eve"], url=broker.url):
            pass
    async with peergate.operate(own_team.creds_file("operator")) as operator:
        assert (await proof.verify(operator)).records >= 3


def test_what_would_lose_something_is_refused(own_broker, tmp_path):
    file, home = tmp_path / "backup.zip", own_broker.home
    assert "already running" in run("restore", "--accept-loss", "--home", home).stderr
    own_broker.stop()
    assert run("backup", file, "--home", home).returncode == 0
    assert "already exists" in run("backup", file, "--home", home).stderr
    assert "already holds a broker's data" in run("restore", file, "--home", home).stderr

    cut = tmp_path / "cut.zip"
    cut.write_bytes(file.read_bytes()[:-200])
    assert "is damaged" in run("restore", cut, "--home", tmp_path / "new").stderr
    with zipfile.ZipFile(tmp_path / "newer.zip", "w") as newer:
        newer.writestr("manifest.json", '{"format": 99}')
    assert "stored in format 99" in run("restore", tmp_path / "newer.zip", "--home", tmp_path / "new").stderr
    assert not (tmp_path / "new").exists()
