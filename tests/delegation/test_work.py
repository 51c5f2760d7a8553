"""Judged by what the workers managed to do: a tool here runs only if the gate lets it begin."""

import pytest

import peergate
from gate.workplace import apply
from peergate.wire.ops.actions import LIST_RUNS, SETTLE
from peergate.wire.ops.identity import UPDATE_AGENT, UpdateAgent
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
    await apply(team, {"effect": "deny", "agents": "ada", "tools": "wipe"})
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


async def test_a_child_is_asked_about_and_allowed_just_what_its_root_is(team):
    await apply(
        team,
        {"effect": "ask", "agents": "ops", "tools": "pay"},
        {"effect": "allow", "agents": "ops", "tools": "build"},
        {"effect": "allow", "agents": "ops-*", "tools": "deploy"},
        {"effect": "allow", "askers": "eve-*", "tools": "publish"},
    )
    ops, eve = await team.agent("ops"), await team.agent("eve")
    child, asker = await child_of(team, ops, tools=["*"]), await child_of(team, eve)
    everything = ("pay", "build", "deploy", "publish")
    assert await managed(child, *everything) == ["build", "deploy", "publish"]
    await asker.send("ops", "Do it all.")
    assert await managed(ops, *everything) == await managed(child, *everything) == ["build"]
    await team.operator.allow_class("ops", "deploy", asker=asker.name)
    assert await managed(child, "deploy") == ["deploy"]


async def test_a_claim_about_a_tool_of_any_name_is_checked_against_that_very_tool(team):
    child = await child_of(team, await team.agent("ada"), tools=["*"])
    claims = [(tool, (await child.begin(tool)).run) for tool in ("db:query", "fs/read", "@scope/tool", "检索 手册")]
    for _, run in claims:
        await child.finish(run)
    odd = claims[-1][1]
    label = (await team.audit(op="action.finish"))[-1].facts["tool"]
    finished = await child.hand_back("Done.", claims=[*claims, ("other name", odd), (label, odd)])
    assert [claim.supported for claim in finished.claims] == [True] * 4 + [False] * 2


async def test_a_trees_unfinished_actions_are_capped_and_approved_ones_stay_in_view(team):
    ada = await team.agent("ada")
    child = await child_of(team, ada, tools=["*"])
    await team.operator.set_limits(unfinished_actions=3)
    grant = (await team.operator.approve((await ada.propose("c", "deploy")).proposal)).grant
    approved = (await ada.begin("deploy", grant=grant)).run
    runs = [(await child.begin("build")).run for _ in range(4)]
    assert [run.run for run in (await team.operator.call(LIST_RUNS, LIST_RUNS.request())).runs] == [approved, *runs[2:]]
    assert [record.ref for record in await team.audit(op="action.uncertain")] == runs[:2]
    assert (await child.finish(runs[0])).state == "succeeded"


async def test_a_delegation_cannot_ask_for_endless_matching_and_a_long_list_is_paged(team):
    ada = await team.agent("ada")
    with pytest.raises(peergate.InvalidRequest, match="wildcards"):
        await ada.delegate("x", tools=[f"t{number}*" for number in range(101)])
    for _ in range(3):
        assert (await ada.delegate("x", tools=[f"t{number}" for number in range(1000)])).accepted
    page = await (await team.stock("ada")).call("delegation.list")
    assert (len(page["delegations"]), page["more"], len(await ada.delegations())) == (2, True, 3)
