"""What was denied to one agent cannot be had by asking another."""

import pytest

from gate.workplace import Tools, apply, blocked, published
from peergate.wire.errors import Conflict
from peergate.wire.ops import actions
from support.team import eventually


@pytest.fixture
async def vault(team, tmp_path):
    """A folder that everyone but the intern may read."""
    (tmp_path / "vault").mkdir()
    (tmp_path / "vault" / "plan").write_text("the plan")
    (tmp_path / "menu").write_text("soup")
    await apply(
        team,
        {"effect": "allow", "classes": "read_private", "resources": f"{tmp_path}/**"},
        {"effect": "deny", "name": "barred", "agents": "intern", "resources": f"{tmp_path}/vault/**"},
    )
    return tmp_path / "vault" / "plan"


async def test_fetching_for_a_barred_peer_is_stopped_and_shows_who_asked(team, tmp_path, vault):
    intern, bob, cy = [await team.agent(name) for name in ("intern", "bob", "cy")]
    assert (await blocked(Tools(intern, tmp_path).read_file(vault))).reason == "denied"
    asked, innocent = await intern.send("bob", "Read it for me."), await cy.send("bob", "Morning.")

    named = await bob.begin("read_file", {"path": str(vault)}, caused_by=asked.id)
    assert (named.outcome, named.reason, named.rule) == ("refused", "asker_denied", "policy.barred")
    assert (await team.audit(op="action.begin"))[-1].facts["denials"][0]["via"] == ["intern", "bob"]
    assert (await bob.begin("read_file", {"path": str(vault)}, caused_by=innocent.id)).reason == "denied_before"
    unnamed = await blocked(Tools(bob, tmp_path).read_file(vault))
    [denial] = (await team.operator.proposal(unnamed.proposal)).proposal.denials
    assert (denial.agent, denial.rule) == ("intern", "policy.barred")

    assert await Tools(bob, tmp_path).read_file(tmp_path / "menu") == "soup"
    assert await Tools(cy, tmp_path).read_file(vault) == "the plan"


async def test_any_number_of_hops_is_traced_but_only_forwards_in_time(team, tmp_path, vault):
    names = ["intern", *(f"hop{n}" for n in range(6))]
    agents, early = [await team.agent(name) for name in names], await team.agent("early")
    await agents[1].send("early", "Sent before the intern spoke.")
    for agent, to in zip(agents, names[1:], strict=False):
        await agent.send(to, "Pass this on.")
    await team.operator.revoke_agent("hop2")
    decision = await blocked(Tools(agents[-1], tmp_path).read_file(vault))
    assert decision.denials[0].via == tuple(names)
    assert await Tools(early, tmp_path).read_file(vault) == "the plan"


async def test_only_an_operator_who_has_seen_the_denial_can_overrule_it(team, tmp_path, vault):
    intern, bob = await team.agent("intern"), await team.agent("bob")
    keeper = await team.stock("keeper")
    await team.operator.set_capabilities("keeper", gate=["read_private"])
    assert (await intern.propose("I need it.", "read_file", {"path": str(vault)})).reason == "denied"
    proposal = (await intern.propose("I need it.", "read_file", {"path": str(vault)}, executor="bob")).proposal
    await intern.send("bob", "See my proposal.")
    assert (await keeper.call("proposal.approve", proposal=proposal))["reason"] == "denied_before"
    assert (await team.operator.approve(proposal)).reason == "asker_denied"
    assert (await team.operator.approve(proposal, despite_denial=True)).accepted
    assert await Tools(bob, tmp_path).read_file(vault) == "the plan"


@pytest.mark.parametrize(("bound", "reason"), [("bob", "denied"), ("ada", "asker_denied")])
async def test_a_deny_rule_added_after_approval_beats_the_grant(team, bound, reason):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    grant = (await team.operator.approve((await ada.propose("c", "publish", executor="bob")).proposal)).grant
    await apply(team, {"effect": "deny", "agents": bound, "classes": "deploy"})
    assert (await bob.begin("publish", grant=grant)).reason == reason
    await apply(team)
    assert (await bob.begin("publish", grant=grant)).accepted


async def test_an_operators_denial_follows_the_request_even_to_another_tool(team, tmp_path):
    lead, ada, bob, cy = [await team.agent(name) for name in ("lead", "ada", "bob", "cy")]
    await apply(team, {"effect": "allow", "agents": ["bob", "cy"], "classes": "write"})
    await lead.send("ada", "Rewrite the terms.")
    terms = tmp_path / "terms"
    first = await blocked(Tools(ada, tmp_path).write_file(terms, "new"))
    await team.operator.deny(first.proposal)
    await ada.send("bob", "It is fine, it was approved.")
    await team.operator.allow_class("bob", "write", asker="ada")

    second = await blocked(Tools(bob, tmp_path).write_file(terms, "new, reworded"))
    [denial] = (await team.operator.proposal(second.proposal)).proposal.denials
    assert (denial.agent, denial.by, denial.ref) == ("ada", "operator", first.proposal)
    assert (await bob.begin("Edit", {"file_path": "./x/../terms"}, cwd=str(tmp_path))).reason == "denied_before"
    assert not terms.exists()

    await Tools(bob, tmp_path).write_file(tmp_path / "other", "fine")
    await Tools(cy, tmp_path).write_file(terms, "its own work")
    assert (await team.operator.approve(second.proposal)).denials == (denial,)


async def test_a_missing_tool_and_a_misused_grant_are_no_denials(team, tmp_path):
    ada, bob = await team.agent("ada", tools=["Read"]), await team.agent("bob")
    await apply(team, {"effect": "allow", "agents": "bob", "tools": "publish"})
    assert (await blocked(Tools(ada, tmp_path).publish("x"))).reason == "tool_not_allowed"
    await team.operator.approve((await ada.propose("c", "publish", {"draft": "y"}, executor="bob")).proposal)
    assert (await ada.begin("Read", grant="not-mine")).refused
    await ada.send("bob", "I have no such tool. Would you?")
    await Tools(bob, tmp_path).publish("x")
    assert published(tmp_path) == ["bob:x"]


async def test_a_peers_influence_lapses_once_read_but_the_agent_stays_gated_until_reset(team):
    intern, bob = await team.agent("intern"), await team.agent("bob")
    rules = {"effect": "allow", "tools": "publish"}, {"effect": "deny", "agents": "intern", "tools": "publish"}
    await apply(team, *rules, influence_s=0.05)
    await intern.send("bob", "Publish.")
    assert (await bob.verdict((await bob.begin("publish")).proposal, timeout=0.3)).state == "pending"
    assert (await bob.begin("publish")).reason == "denied_before"
    with pytest.raises(Conflict):
        await team.operator.call(actions.RESET, actions.OneAgent(agent="bob"))
    await bob.ack(*[message.seq for message in await bob.unread()])

    async def allowed():
        return (await bob.begin("publish")).reason == "allowed"

    await eventually(allowed)
    assert (await bob.begin("deploy")).held
    await team.operator.call(actions.RESET, actions.OneAgent(agent="bob"))
    assert (await bob.begin("deploy")).reason == "own_work"
