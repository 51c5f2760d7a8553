"""Jobs that take many pages, many requests or many levels."""

import asyncio
import json

import pytest

import peergate
from peergate.wire.errors import InvalidRequest


async def paged(client, op, listed, key):
    page = await client.call(op, limit=2)
    found = [row[key] for row in page[listed]]
    while page["more"]:
        page = await client.call(op, limit=2, after=found[-1])
        found += [row[key] for row in page[listed]]
    return found


@pytest.mark.parametrize("op", ["agent.list", "roster.list"])
async def test_pages_of_agents_follow_additions_and_removals(team, op):
    operator = await team.stock("operator")
    for name in ("zed", "ada", "pat", "cy", "nan"):
        await team.add(name)
    assert await paged(operator, op, "agents", "name") == ["ada", "cy", "nan", "pat", "zed"]
    await team.add("bob")
    assert await paged(operator, op, "agents", "name") == ["ada", "bob", "cy", "nan", "pat", "zed"]
    await team.operator.revoke_agent("cy")
    assert await paged(operator, op, "agents", "name") == ["ada", "bob", "nan", "pat", "zed"]


async def test_pages_of_scopes_merge_policies_leases_and_freezes(team):
    ada, operator = await team.agent("ada"), await team.stock("operator")
    for letter in "gdab":
        await team.operator.protect(f"slack:{letter}", owner="ada")
    for letter in "hfcb":
        assert (await ada.claim(f"slack:{letter}")).accepted
    await team.operator.freeze(scope="slack:e")
    assert await paged(operator, "scope.list", "scopes", "scope") == [f"slack:{letter}" for letter in "abcdefgh"]


async def test_the_deepest_chain_that_can_be_allowed_can_be_cancelled(team):
    with pytest.raises(InvalidRequest, match="delegation_depth"):
        await team.operator.set_limits(delegation_depth=101)
    await team.operator.set_limits(delegation_depth=100)
    creds, chain = await team.add("ada"), []
    for _ in range(100):
        async with peergate.connect(creds, url=team.broker.url, project=None) as parent:
            chain.append(await parent.delegate("Go on."))
        creds = chain[-1].creds
    assert len((await team.operator.cancel_delegation(chain[0].delegation)).ended) == 100


async def test_the_cli_releases_and_then_acknowledges_a_backlog_and_no_more(team):
    await team.operator.set_limits(pair_burst=1000, holds_per_pair=1000)
    ada, bob = await team.agent("ada"), await team.stock("bob", permission_mode="bypass")
    await asyncio.gather(*(ada.send("bob", f"note {number}") for number in range(250)))
    released = await team.cli("hold", "release", "--all", "--json")
    assert [each["state"] for each in json.loads(released.stdout)["results"]] == ["released"] * 250
    assert (await team.cli("listen", "--as", "bob", "--ack", "--count", 249)).returncode == 0
    assert [message["text"] for message in await bob.messages()] == ["note 249"]


async def test_a_cancelled_child_loses_its_own_leases_and_reservations_and_not_its_parents(team):
    ada = await team.agent("ada")
    child = await ada.delegate("Answer there.")
    async with peergate.connect(child.creds, url=team.broker.url, project=None) as helper:
        for agent, scope in ((ada, "slack:kept"), (helper, "slack:lost")):
            assert (await agent.reserve(scope, (await agent.claim(scope)).fence, "event")).accepted
    await ada.cancel_delegation(child.delegation)
    assert [each.scope for each in await team.operator.scopes()] == ["slack:kept"]
    assert [each.scope for each in await team.operator.uncertain_sends()] == ["slack:lost"]
