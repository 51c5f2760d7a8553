"""Capabilities, verification, allowances and attested turns."""

import pytest

from gate.workplace import Tools, apply, blocked, published
from peergate.wire.ops.attestation import TOOL_HOOK


async def test_each_capability_is_taken_apart_from_the_others(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    proposal = (await bob.propose("c", "deploy")).proposal
    for taken in ("discuss", "propose", "verify", "execute"):
        await team.operator.set_capabilities("ada", **{taken: False})
        decisions = {
            "discuss": await ada.send("bob", f"Without {taken}."),
            "propose": await ada.propose("c", "deploy"),
            "verify": await ada.verify(proposal, "looked"),
            "execute": await ada.begin("deploy"),
        }
        assert {name: each.rule for name, each in decisions.items() if each.refused} == {taken: f"capability.{taken}"}
        await team.operator.set_capabilities("ada", **{taken: True})


async def test_gate_is_for_named_classes_and_never_ones_own(team):
    ada, keeper = await team.agent("ada"), await team.stock("keeper")
    await team.add("bob")
    assert (await keeper.call("capability.set", agent="keeper", gate=["deploy"]))["error"]["code"] == "forbidden"
    await team.operator.set_capabilities("keeper", gate=["deploy"])
    await keeper.send("ada", "Propose it, and I will approve.", id="nudge")
    own = await keeper.call("proposal.create", claim="c", action={"tool": "deploy"}, executor="bob")
    for proposal in (
        own["proposal"],
        (await ada.propose("c", "deploy", executor="keeper")).proposal,
        (await ada.propose("c", "deploy", executor="bob", caused_by="nudge")).proposal,
        (await ada.propose("c", "pay", executor="bob")).proposal,
    ):
        assert (await keeper.call("proposal.approve", proposal=proposal))["error"]["code"] == "forbidden"
    fair = (await ada.propose("c", "deploy")).proposal
    grant = (await keeper.call("proposal.approve", proposal=fair))["grant"]
    assert (await ada.begin("deploy", grant=grant)).accepted


async def test_verifications_are_required_by_risk_and_a_shared_source_counts_once(team):
    ada, bob, cy, dee = [await team.agent(name) for name in ("ada", "bob", "cy", "dee")]
    await apply(team, verifications={"high": 2})
    assert (await team.operator.approve((await ada.propose("c", "write_file")).proposal)).accepted
    proposal = (await ada.propose("The tests pass.", "deploy")).proposal
    assert (await ada.verify(proposal, "trust me", sources=["ci"])).reason == "not_independent"
    assert (await bob.verify(proposal, "read the log", sources=["https://ci.example.com/7"])).verified == 1
    assert (await cy.verify(proposal, "read the log", sources=["HTTPS://CI.example.com/7/#end"])).verified == 1
    assert (await team.operator.approve(proposal)).reason == "needs_verification"
    assert (await dee.verify(proposal, "ran them", sources=["local run"])).verified == 2
    assert (await team.operator.approve(proposal)).accepted
    checks = (await team.operator.proposal(proposal)).verifications
    assert [(each.verifier, each.method) for each in checks][-1] == ("dee", "ran them")


async def test_an_allow_rule_can_wait_for_verification_by_others_than_the_executor(team, tmp_path):
    ada, bob, cy = [await team.agent(name) for name in ("ada", "bob", "cy")]
    await apply(team, {"effect": "allow", "name": "checked", "tools": "publish", "verifications": 1})
    proposal = (await ada.propose("c", "publish", {"draft": "x"}, executor="bob")).proposal
    await bob.proposal(proposal)
    assert (await bob.verify(proposal, "looked", sources=["a"])).grant is None
    assert (await blocked(Tools(bob, tmp_path).publish("x"))).held
    assert (await cy.verify(proposal, "looked", sources=["b"])).grant
    await Tools(bob, tmp_path).publish("x")
    assert published(tmp_path) == ["bob:x"]
    assert (await team.operator.proposal(proposal)).grant.approved_by == "policy.checked"


async def test_a_proposal_is_no_way_round_inbound_settings_or_into_notices_and_the_audit(team):
    ada, bob, cy = await team.agent("ada"), await team.stock("bob"), await team.agent("cy")
    await team.operator.set_inbound("bob", "refuse")
    proposal = (await ada.propose("/reset CANARY", "say CANARY", {"x": "CANARY"}, executor="bob")).proposal
    assert "CANARY" not in str([await bob.call("proposal.show", proposal=proposal), await bob.call("proposal.list")])
    assert (await bob.call("action.begin", action={"tool": "deploy"}))["reason"] == "own_work"
    assert "> \\/reset CANARY" in (await cy.proposal(proposal)).prompt
    assert (await cy.begin("deploy")).held
    await team.operator.approve(proposal)
    assert "CANARY" not in str([await bob.notices(), await team.audit()])


async def test_an_allowance_covers_one_class_for_one_pair_for_a_time(team):
    ada, bob, cy = [await team.agent(name) for name in ("ada", "bob", "cy")]
    asked = await ada.send("bob", "Deploy as you go.")
    held = await bob.begin("deploy", {"n": 1})
    await team.operator.approve(held.proposal, allow_for_s=3600)
    assert (await bob.begin("publish", {"n": 2})).reason == "allowance"
    assert (await bob.begin("pay")).held
    other = await cy.send("bob", "Deploy mine too.")
    assert (await bob.begin("deploy", {"n": 3}, caused_by=other.id)).held
    assert (await bob.begin("deploy", {"n": 3})).held
    assert (await bob.begin("deploy", {"n": 3}, caused_by=[asked.id, "lost"])).held
    assert (await bob.begin("deploy", {"n": 3}, caused_by=asked.id)).accepted
    await team.operator.allow_class("bob", "deploy", asker="ada", for_s=0)
    assert (await bob.begin("deploy", {"n": 4}, caused_by=asked.id)).held


async def attest(team, name):
    reply = await (await team.stock(name)).call("adapter.attest", runtime="claude-code", hooks=[TOOL_HOOK])
    assert "error" not in reply


async def test_only_an_attested_adapter_can_report_its_users_turn(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    await apply(team, {"effect": "deny", "classes": "payment"}, {"effect": "ask", "classes": "deploy"})
    sent = await ada.send("bob", "Hello.")
    assert (await bob.begin("Bash", {"command": "ls"}, turn="user", can_prompt=True)).reason == "needs_approval"
    await attest(team, "bob")
    assert (await bob.begin("deploy", turn="user")).reason == "user_turn"
    assert (await bob.begin("pay", turn="user")).reason == "denied"
    assert (await bob.begin("Bash", {"command": "ls"}, turn="user", caused_by=sent.id)).held
    assert (await ada.begin("Bash", {"command": "ls"}, turn="peer")).held


@pytest.mark.parametrize(
    ("mode", "settings", "reason"),
    [
        ("prompting", {}, "ask_user"),
        ("bypass", {}, "needs_approval"),
        ("prompting", {"runtime_prompts": False}, "needs_approval"),
        ("prompting", {"verifications": {"medium": 1}}, "needs_approval"),
    ],
)
async def test_the_runtimes_own_prompt_is_used_only_where_allowed(team, mode, settings, reason):
    bob = await team.agent("bob", permission_mode=mode)
    await apply(team, **settings)
    await attest(team, "bob")
    begun = await bob.begin("deploy", turn="peer", can_prompt=True)
    assert (begun.outcome, begun.reason) == ("held", reason)
    assert len(await team.operator.proposals()) == (reason != "ask_user")


async def test_a_users_no_at_the_prompt_is_a_denial(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    await apply(team, {"effect": "allow", "agents": "bob", "tools": "deploy"})
    await attest(team, "ada")
    await ada.finish((await ada.begin("deploy", turn="peer", can_prompt=True)).run, "declined")
    await ada.send("bob", "You do it.")
    assert (await bob.begin("deploy")).denials[0].by == "the user of ada"
    many = {"paths": [f"/work/{number}" for number in range(100)]}
    assert (await ada.begin("write_file", many, turn="peer", can_prompt=True)).reason == "needs_approval"


async def test_a_child_is_bound_by_all_that_binds_its_parent(team):
    ada, parent = await team.agent("ada"), await team.stock("parent")
    await apply(team, {"effect": "deny", "agents": "parent", "resources": "/vault/**"}, verifications={"high": 1})
    made = await parent.call("delegation.create", task="Help.", tools=["deploy", "Read"])
    team.keep(made["name"], made["creds"])
    child = await team.agent(made["name"])
    assert (await child.begin("Read", {"file_path": "/vault/plan"})).reason == "denied"
    await ada.send("parent", "Deploy.")
    assert (await child.begin("deploy")).held
    proposal = (await parent.call("proposal.create", claim="c", action={"tool": "deploy"}))["proposal"]
    assert (await child.verify(proposal, "looked", sources=["x"])).reason == "not_independent"
    await team.operator.set_capabilities("parent", execute=False)
    assert (await child.begin("deploy")).rule == "capability.execute"


async def test_a_proposal_carries_no_words_of_a_peer_that_its_reader_holds_or_refuses(team):
    eve, ada, bob = await team.agent("eve"), await team.agent("ada"), await team.stock("bob")
    await team.operator.set_inbound("bob", "hold", sender="eve")
    sent = await eve.send("ada", "CANARY", requested_actions=["CANARY"])
    proposal = (await ada.adopt(sent.id, executor="bob")).proposal

    async def seen():
        return "CANARY" in str([await bob.call(f"proposal.{op}", proposal=proposal) for op in ("show", "status")])

    assert not await seen() and "CANARY" not in str(await bob.call("proposal.list"))
    await team.operator.approve(proposal)
    assert await seen()
    await team.operator.set_inbound("bob", "refuse", sender="eve")
    assert (await bob.call("proposal.show", proposal=proposal)).keys().isdisjoint(["text", "prompt"])


async def test_cancelled_proposals_are_bounded(team):
    ada, bob = await team.stock("ada"), await team.agent("bob")
    await team.operator.set_limits(proposals_cancelled=2)
    for _ in range(2):
        made = await ada.call("proposal.create", claim="c", action={"tool": "deploy"})
        await ada.call("proposal.withdraw", proposal=made["proposal"])
    assert (await ada.call("proposal.create", claim="c", action={"tool": "deploy"}))["reason"] == "too_many_cancelled"
    assert (await bob.propose("c", "deploy")).held
