import json
import resource

import pytest

import peergate
from support.broker import Broker


async def works(team, creds):
    async with peergate.connect(creds, url=team.broker.url, project=None, timeout=5) as agent:
        return await agent.peers() is not None


async def test_an_agents_life(team):
    path = team.creds_file("ada")
    added = await team.cli("agent", "add", " Ada", "--mode", "bypass", "--tools", "a, b", "--host", "h", "--json")
    assert json.loads(added.stdout)["creds_file"] == str(path)
    assert "SEED" not in added.stdout
    assert path.stat().st_mode & 0o777 == 0o600

    await team.cli("agent", "update", "ada", "--budget", "5", "--clear", "host")
    (ada,) = json.loads((await team.cli("agent", "--json")).stdout)["agents"]
    assert (ada["permission_mode"], ada["tools"], ada["budget"], ada.get("host")) == ("bypass", ["a", "b"], 5, None)

    old = path.read_text()
    assert (await team.cli("agent", "add", "ada")).returncode == 1
    assert path.read_text() == old
    assert (await team.cli("agent", "rotate", "ada")).returncode == 0
    assert await works(team, path)
    with pytest.raises(peergate.PeergateError):
        await works(team, old)

    assert "Revoked the agent ada" in (await team.cli("agent", "revoke", "ada")).stdout
    assert await team.operator.agents() == []


async def test_nothing_is_issued_if_it_could_not_be_saved(team, tmp_path):
    await team.add("bob")
    (tmp_path / "notes").write_text("mine")
    for out in (tmp_path / "notes", tmp_path / "notes" / "below", team.creds_file("bob")):
        failed = await team.cli("agent", "add", "ada", "--out", out)
        assert (failed.returncode, "Nothing was changed" in failed.stderr) == (1, True)
    assert (tmp_path / "notes").read_text() == "mine"
    assert [agent.name for agent in await team.operator.agents()] == ["bob"]


async def test_a_credential_that_fails_to_save_is_printed(team):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

    failed = await team.cli("agent", "add", "ada", preexec_fn=no_room, env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert (failed.returncode, "cannot write" in failed.stderr) == (1, True)
    assert await works(team, failed.stdout)


async def test_another_brokers_credential_is_not_overwritten(team, tmp_path):
    with Broker(tmp_path / "other") as other:
        before = other.operator_creds.read_text()
    failed = await team.cli("operator", "rotate", "operator", "--tenant", "main", "--out", other.operator_creds)
    assert (failed.returncode, other.operator_creds.read_text()) == (1, before)


async def test_operators_and_tenants(team, tmp_path):
    await team.cli("operator", "add", "kim", "--out", tmp_path)
    kim = ("--creds", tmp_path / "kim.creds", "--url", team.broker.url)
    assert (await team.cli("operator", "rotate", "kim", *kim)).returncode == 0
    assert "(you)" in (await team.cli("operator", "list", *kim)).stdout.splitlines()[1]

    assert (await team.cli("tenant", "add", "acme", "--tenant", "main")).returncode == 0
    status = json.loads((await team.cli("status", "--tenant", "acme", "--json")).stdout)
    assert (status["tenant"], status["agents"], status["url"]) == ("acme", 0, team.broker.url)
    assert "acme" in (await team.cli("tenant", "--tenant", "main")).stdout.split()
