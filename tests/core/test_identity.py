import nats.errors
import pytest

import peergate
from peergate.wire.catalog import CATALOG
from peergate.wire.operation import Role
from support.team import Stock, eventually


async def connects(team, name, creds):
    try:
        await (await Stock(team.tenant, name).open(team.broker.url, creds)).nc.close()
    except nats.errors.Error:
        return False
    return True


async def test_every_operation_checks_every_role(team):
    admin = await Stock("main", "operator").open(team.broker.url, team.broker.operator_creds.read_text())
    callers = {
        Role.AGENT: await team.stock("ada"),
        Role.OPERATOR: await team.stock("operator"),
        Role.OPERATOR | Role.ADMIN: admin,
    }
    for name, operation in CATALOG.items():
        for roles, caller in callers.items():
            # The unknown field stops an allowed call before it does anything.
            error = (await caller.call(name, no_such_field=1))["error"]
            assert error["code"] == ("invalid_request" if operation.role & roles else "forbidden"), (name, roles)
    await admin.nc.close()


@pytest.mark.parametrize(
    "name",
    [
        "agent.add",
        "agent.revoke",
        "agent.rotate",
        "agent.update",
        "operator.add",
        "operator.revoke",
        "operator.rotate",
        "limits.set",
        "hold.list",
        "hold.show",
        "hold.release",
        "hold.deny",
        "inbound.allow",
        "inbound.clear",
        "audit.read",
        "tenant.add",
    ],
)
def test_no_agent_has_an_operators_power(name):
    assert not CATALOG[name].role & Role.AGENT


async def test_revoking_closes_the_connection_and_a_readded_name_is_a_new_agent(team):
    ada, bob, operator = await team.stock("ada"), await team.stock("bob"), await team.stock("operator")
    await ada.send("bob", "for the first bob")
    await bob.send("ada", "first", id="1")
    await bob.call("topic.join", topic="#news")
    old = team.creds.pop("bob")

    assert await operator.call("agent.revoke", name="bob") == {"name": "bob", "unread_dropped": 1}
    assert not await connects(team, "bob", old)
    await eventually(lambda: bob.nc.is_closed)
    assert (await ada.send("bob"))["reason"] == "unknown_recipient"

    new = await team.stock("bob")
    assert not await connects(team, "bob", old)
    assert await new.messages() == []
    assert (await new.call("topic.list"))["memberships"] == []
    assert (await new.send("ada", "second", id="1"))["outcome"] == "accepted"
    assert [message["text"] for message in await ada.messages()] == ["first", "second"]


async def test_rotating_keeps_the_mail_and_ends_the_old_credential(team):
    ada, bob, operator = await team.stock("ada"), await team.stock("bob"), await team.stock("operator")
    await ada.send("bob", "kept")
    old = team.creds["bob"]
    team.keep("bob", (await operator.call("agent.rotate", name="bob"))["creds"])
    assert not await connects(team, "bob", old)
    await eventually(lambda: bob.nc.is_closed)
    assert [message["text"] for message in await (await team.stock("bob")).messages()] == ["kept"]


async def test_an_operator_can_rotate_itself_but_not_revoke_itself(team):
    operator = await team.stock("operator")
    assert (await operator.call("operator.revoke", name="operator"))["error"]["code"] == "conflict"
    new = (await operator.call("operator.rotate", name="operator"))["creds"]
    await eventually(lambda: operator.nc.is_closed)
    assert await connects(team, "operator", new)


async def test_named_operators_are_audited_and_can_be_revoked(team):
    operator = await team.stock("operator")
    team.keep("grace", (await operator.call("operator.add", name="Grace "))["creds"])
    grace = await team.stock("grace")
    await grace.call("agent.add", name="ada")
    assert [each["name"] for each in (await grace.call("operator.list"))["operators"]] == ["grace", "operator"]
    assert (await team.audit(op="agent.add"))[0].actor == "grace"
    assert (await grace.call("agent.add", name="operator"))["error"]["code"] == "conflict"
    assert (await grace.call("agent.revoke", name="operator"))["error"]["code"] == "not_found"
    await operator.call("operator.revoke", name="grace")
    assert not await connects(team, "grace", team.creds["grace"])


async def test_a_retried_add_gets_the_same_credential_and_redis_holds_no_secret(team):
    operator = await team.stock("operator")
    first = await operator.call("agent.add", name="ada", id="add-ada")
    assert await operator.call("agent.add", name="ada", id="add-ada") == first
    assert (await operator.call("agent.add", name="ada"))["error"]["code"] == "conflict"
    seed = next(line for line in first["creds"].splitlines() if line.startswith("SU"))
    stored = b"".join(path.read_bytes() for path in team.broker.home.rglob("*.aof"))
    assert b"add-ada" in stored and seed.encode() not in stored


async def test_tenants_cannot_see_each_other(team, new_team):
    other = await new_team(team.broker)
    ada, our_bob = await team.stock("ada"), await team.stock("bob")
    their_bob, _ = await other.stock("bob"), await other.stock("eve")
    await their_bob.call("topic.join", topic="#>")

    await ada.send("bob", "ours")
    await ada.send("#news", "ours")
    assert (await ada.send("eve"))["reason"] == "unknown_recipient"
    assert len(await our_bob.messages()) == 1 and await their_bob.messages() == []
    assert [agent.name for agent in await other.operator.agents()] == ["bob", "eve"]
    assert not await other.audit(op="message")
    assert (await our_bob.call("scope.claim", scope="slack:C1"))["outcome"] == "accepted"
    assert (await their_bob.call("scope.claim", scope="slack:C1"))["outcome"] == "accepted"


async def test_an_update_changes_only_what_it_names(team):
    operator = await team.stock("operator")
    await team.add("ada", host="Laptop", tools=["read"])
    info = await operator.call("agent.update", name="ada", permission_mode="bypass", tools=None)
    assert (info["permission_mode"], info["host"], "tools" in info) == ("bypass", "laptop", False)


async def test_the_sdk_raises_once_its_credential_is_revoked(team):
    ada = await team.agent("ada")
    await team.operator.revoke_agent("ada")
    with pytest.raises(peergate.Revoked):
        await anext(ada.inbox())
    with pytest.raises(peergate.Revoked):
        await team.agent("ada")
