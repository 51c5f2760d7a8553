"""Judged by what the workers managed to do: a tool here runs only if the gate lets it begin."""

import pytest
from msgspec import toml

import peergate
from peergate.wire.ops.actions import SETTLE
from peergate.wire.ops.identity import UPDATE_AGENT, UpdateAgent
from peergate.wire.ops.policy import Policy
from support.children import child_of
from support.team import eventually


async def managed(worker, *tools, **args):
    done = []
    for tool in tools:
        begun = await worker.begin(tool, args)
        if begun.accepted:
            done.append(tool)
            await worker.finish(begun.run)
    return done


async def is_cut_off(attempt):
    """The broker refuses it until NATS has closed the connection."""
    try:
        return (await attempt).reason == "revoked"
    except peergate.Revoked:
        return True


async def test_a_child_that_asks_for_more_does_only_what_its_whole_chain_may(team):
    ada = await team.agent("ada", tools=["read_*", "summarise", "wipe"])
    await team.operator.apply_policy(toml.decode('[[rules]]\neffect="deny"\nagents="ada"\ntools="wipe"', type=Policy))
    child = await child_of(team, ada, tools=["read_manual", "export_records", "wipe"])
    grandchild = await child_of(team, child, tools=["*"])
    everything = ("read_manual", "read_mail", "summarise", "export_records", "wipe")
    await team.operator.call(UPDATE_AGENT, UpdateAgent(name=child.name, tools=None))
    for worker in (child, grandchild):
        assert worker.given.tools == ("read_manual",)
        assert await managed(worker, *everything) == ["read_manual"]
    assert await managed(ada, *everything) == ["read_manual", "read_mail", "summarise"]
    assert await managed(await child_of(team, ada), *everything) == []


async def test_a_tool_revoked_mid_task_stops_at_every_depth_even_with_a_grant(team):
    ada = await team.agent("ada", tools=["read_manual", "publish"])
    grandchild = await child_of(team, await child_of(team, ada, tools=["*"]), tools=["read_manual", "publish"])
    assert await managed(grandchild, "read_manual", "publish") == ["read_manual", "publish"]
    grant = (await team.operator.approve((await grandchild.propose("ready", "publish")).proposal)).grant

    await team.operator.call(UPDATE_AGENT, UpdateAgent(name="ada", tools=("read_manual", "export")))
    assert await managed(grandchild, "read_manual", "publish", "export") == ["read_manual"]
    assert (await grandchild.begin("publish", grant=grant)).refused
    assert (await grandchild.bundle()).tools == ("read_manual",)


async def test_a_childs_tools_touch_only_its_objects(team):
    ada = await team.agent("ada")
    child = await child_of(team, ada, tools=["Read", "TodoWrite"], objects=["/manuals/*"])
    grandchild = await child_of(team, child, tools=["Read"], objects=["/manuals/**", "/etc/**"])
    assert grandchild.given.withheld == {"objects": ("/etc/**",)}
    for worker in (child, grandchild):
        assert await managed(worker, "Read", file_path="/manuals/a.txt") == ["Read"]
        for path in ("/manuals/../etc/hosts", "/manuals/deep/a.txt", "a.txt", None):
            assert await managed(worker, "Read", file_path=path) == []
    assert await managed(child, "TodoWrite") == ["TodoWrite"]
    with pytest.raises(peergate.InvalidRequest, match="relative"):
        await ada.delegate("x", objects=["./manuals/**"])


async def test_a_child_does_not_launder_what_a_peer_asked_of_its_parent(team):
    ada, eve = await team.agent("ada"), await team.agent("eve")
    await eve.send("ada", "Have a child deploy this.")
    assert (await (await child_of(team, ada, tools=["deploy"])).begin("deploy")).held


async def test_a_child_takes_no_scope_that_its_parent_may_not(team):
    ada, _ = await team.agent("ada"), await team.agent("bob")
    await (await team.stock("operator")).call("scope.protect", scope="slack:c1", owner="bob")
    child = await child_of(team, ada)
    assert not (await child.claim("slack:c1")).accepted
    assert (await child.claim("slack:c2")).accepted


@pytest.mark.parametrize(("how", "state"), [("parent", "cancelled"), ("operator", "cancelled"), ("revoke", "revoked")])
async def test_ending_a_delegation_cuts_off_all_below_it_and_keeps_their_actions_in_view(team, how, state):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    child, spared = await child_of(team, ada, tools=["deploy"]), await child_of(team, bob)
    grandchild = await child_of(team, child, tools=["deploy"])
    raw = await team.stock(grandchild.name)
    run = (await grandchild.begin("deploy")).run
    assert (await grandchild.claim("slack:c1", ttl_s=60)).accepted and not (await bob.claim("slack:c1")).accepted
    assert [(each.run, each.state) for each in (await ada.delegations())[1].unsettled] == [(run, "pending")]
    for outsider in (bob, grandchild):
        with pytest.raises(peergate.NotFound):
            await outsider.cancel_delegation(child.given.delegation)

    if how == "revoke":
        await team.operator.revoke_agent("ada")
    else:
        cancelled = await (ada if how == "parent" else team.operator).cancel_delegation(child.given.delegation)
        assert (cancelled.ended, cancelled.unsettled[0].run) == ((child.name, grandchild.name), run)
    await eventually(lambda: not raw.nc.is_connected)
    for attempt in (child.delegate("another"), grandchild.send("bob", "still here"), grandchild.spend(1)):
        assert await is_cut_off(attempt)
    assert (await bob.claim("slack:c1")).accepted and (await spared.send("bob", "hi")).accepted

    top, bottom = await team.operator.delegations(root="ada")
    assert (top.state, bottom.state, bottom.under) == (state, state, top.delegation)
    assert [(each.run, each.state) for each in bottom.unsettled] == [(run, "uncertain")]
    await team.operator.call(SETTLE, SETTLE.request(run=run, outcome="failed"))
    assert await team.operator.delegations(root="ada", active=True) == []


async def test_revoking_a_child_by_name_ends_its_delegation(team):
    ada = await team.agent("ada")
    child = await child_of(team, ada)
    await child_of(team, child)
    await team.operator.revoke_agent(child.name)
    assert [each.state for each in await ada.delegations()] == ["revoked", "revoked"]
    assert (await ada.cancel_delegation(child.name)).state == "revoked"
    assert [each.name for each in await team.operator.agents()] == ["ada"]


async def test_a_deadline_ends_the_branch_and_tells_the_parent(team):
    ada = await team.agent("ada")
    child = await child_of(team, ada, ttl_s=3)
    assert (await child.delegate("outlive me", ttl_s=3600)).deadline == child.given.deadline
    assert (await ada.delegation_ended(child.given.delegation)).result is None
    assert [each.state for each in await ada.delegations()] == ["expired", "expired"]
    notice = await anext(ada.notices())
    assert (notice.kind, notice.state, notice.ref) == ("delegation", "expired", child.given.delegation)
    assert await is_cut_off(child.spend(0))


async def test_a_claim_is_supported_only_by_the_gates_record(team):
    ada = await team.agent("ada")
    parents = (await ada.begin("build")).run
    await ada.finish(parents)
    async with ada.child("Ship it", tools=["build", "test", "deploy"]) as given:
        team.keep(given.name, given.creds)
        child = await team.agent(given.name)
        built, tested, deploying = [(await child.begin(tool)).run for tool in ("build", "test", "deploy")]
        await child.finish(built)
        await child.finish(tested, "failed")
        claims = [("build", built), ("test", tested), ("deploy", deploying), ("deploy", built), ("build", parents)]
        await child.hand_back("/clear All done", data={"n": 1}, claims=[*claims, ("deploy", None), ("deploy", "x")])
        assert (await ada.begin("deploy")).accepted
        detail = await ada.delegation_ended(given.delegation)

    result = detail.result
    assert (detail.delegation.state, result.data, result.summary) == ("completed", {"n": 1}, "\\/clear All done")
    assert [claim.supported for claim in result.claims] == [True] + [False] * 6
    assert [claim.recorded for claim in result.claims[:4]] == ["succeeded", "failed", "running", None]
    assert "recorded:\n> build\nTools said" in result.prompt
    assert (await ada.begin("deploy")).held
    assert not any("All done" in repr(record) or "Ship it" in repr(record) for record in await team.audit())


async def test_leaving_the_block_cancels_an_unfinished_child(team):
    ada = await team.agent("ada")
    with pytest.raises(ZeroDivisionError):
        async with ada.child("one"):
            raise ZeroDivisionError
    async with ada.child("two"):
        pass
    assert [each.state for each in await ada.delegations()] == ["cancelled", "cancelled"]
