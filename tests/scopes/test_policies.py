import pytest

from peergate import Conflict, InvalidRequest, NotFound
from peergate.client.scopes import is_protected
from peergate.wire.ops.attestation import DECLARE_ADAPTER, PROVE, Declare, Prove, RuntimeProof
from support.team import eventually

CHANNEL, THREAD = "slack:C042", "slack:C042/thread/17"


async def test_a_bare_policy_enforces_its_owner_and_denies_others(team):
    ada, bob, operator = await team.stock("ada"), await team.stock("bob"), await team.stock("operator")
    policy = await operator.call("scope.protect", scope=CHANNEL, owner="Ada")
    assert (policy["mode"], policy["non_owner"], policy["owner"]) == ("enforce", "deny", "ada")
    refused = await bob.call("scope.claim", scope=THREAD)
    assert (refused["outcome"], refused["reason"], refused["owner"]) == ("refused", "not_owner", "ada")
    fence = (await ada.call("scope.claim", scope=THREAD))["fence"]
    assert (await bob.call("scope.reserve", scope=THREAD, fence=fence, key="k"))["reason"] == "not_owner"
    assert (await ada.call("scope.reserve", scope=THREAD, fence=fence, key="k"))["outcome"] == "accepted"
    assert (await bob.call("scope.protect", scope=CHANNEL, owner="bob"))["error"]["code"] == "forbidden"


async def test_the_most_specific_policy_wins_and_the_offline_list_agrees(team):
    agents = {name: await team.agent(name) for name in ("ada", "bob", "cy")}
    await team.operator.protect("slack:*", owner="ada")
    await team.operator.protect(CHANNEL, owner="bob", aliases=["slack:#general"])
    await team.operator.protect(THREAD, owner="cy")
    await team.operator.protect("slack:C042/thread/9", mode="disabled", owner="cy")
    everyone, known = set(agents), await agents["ada"].protected_scopes()
    writers = {
        "slack:C1/thread/1": {"ada"},
        "slack:C042/thread/18": {"bob"},
        "slack:General/thread/17/reply": {"cy"},
        "slack:general/thread/9": everyone,
        "discord:C042": everyone,
    }
    for scope, expected in writers.items():
        assert {name for name, agent in agents.items() if (await agent.probe(scope)).accepted} == expected
        assert is_protected(known, scope) == (await team.operator.show_scope(scope)).protected == (expected != everyone)


async def test_a_scope_is_unprotected_until_it_has_a_policy_or_a_live_lease(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    assert (await bob.show_scope(THREAD)).state == "unprotected"
    for _ in range(2):
        passed = await bob.guard(THREAD, key="k")
        assert (passed.reason, passed.reservation, passed.protected) == ("unprotected", None, False)
    await ada.claim(CHANNEL)
    assert ((status := await bob.show_scope(THREAD)).state, status.writer) == ("leased", "ada")
    assert (await bob.guard(THREAD, key="k")).reason == "scope_taken"
    assert ((status := await bob.show_scope("slack:*")).lease, status.leases_inside) == (None, 1)


async def test_a_change_keeps_what_it_leaves_out_and_evicts_the_old_owner(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    await team.operator.protect(CHANNEL, owner="ada", non_owner="drop", mode="disabled")
    fence = (await ada.claim(THREAD)).fence
    policy = await team.operator.protect(CHANNEL, owner="bob")
    assert (policy.mode, policy.non_owner) == ("enforce", "drop")
    dropped = await ada.reserve(THREAD, fence, "k")
    assert dropped.refused and dropped.silent
    assert (await anext(ada.notices())).reason == "owner_changed"
    assert (await bob.claim(THREAD)).accepted


async def test_a_revoked_owners_scope_stays_closed_even_to_its_name(team):
    await team.add("ada")
    await team.operator.protect(CHANNEL, owner="ada")
    await team.operator.revoke_agent("ada")
    del team.creds["ada"]
    namesake = await team.agent("ada")
    assert (await namesake.claim(CHANNEL)).reason == "not_owner"
    await team.operator.protect(CHANNEL, owner="ada")
    assert (await namesake.claim(CHANNEL)).accepted


async def test_a_bad_policy_is_an_error_and_changes_nothing(team):
    await team.operator.protect("slack:general")
    for error, fields in [
        (NotFound, {"owner": "nobody"}),
        (NotFound, {"deputies": ["nobody"]}),
        (Conflict, {"aliases": ["slack:a", "slack:general"]}),
        (InvalidRequest, {"aliases": [THREAD]}),
    ]:
        with pytest.raises(error):
            await team.operator.protect(CHANNEL, **fields)
    assert [each.scope for each in await team.operator.scopes()] == ["slack:general"]
    assert (await team.operator.show_scope("slack:a")).scope == "slack:a"


async def test_observing_blocks_nothing_and_counts_what_enforcing_would(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    await team.operator.protect(CHANNEL, owner="ada", mode="observe")
    sends = [await agent.guard(THREAD, key="e1") for agent in (bob, ada, ada)]
    assert all(each.accepted for each in sends)
    assert [each.would_block for each in sends] == ["not_owner", None, "duplicate"]
    claimed = await bob.claim(THREAD)
    assert (await bob.reserve(THREAD, claimed.fence, "e2")).would_block == claimed.would_block == "not_owner"
    seen = (await team.operator.show_scope(CHANNEL)).observed
    assert [(each.agent, each.reason, each.count) for each in seen] == [
        ("bob", "not_owner", 3),
        ("ada", "duplicate", 1),
    ]
    assert sum("would_block" in (record.facts or {}) for record in await team.audit(op="scope")) == 4

    await team.operator.protect(CHANNEL, mode="enforce")
    assert (await bob.reserve(THREAD, claimed.fence, "e3")).refused and (await ada.claim(THREAD)).accepted


async def test_where_it_is_required_a_send_needs_a_fresh_attestation_of_the_send_hook(team):
    ada = await team.agent("ada")
    await team.operator.protect(CHANNEL, owner="ada", require_attestation=True)
    fence = (await ada.claim(CHANNEL)).fence
    assert (await ada.reserve(CHANNEL, fence, "k")).reason == "unattested"
    await ada.attest("hermes", ["tool"])
    assert (await ada.reserve(CHANNEL, fence, "k")).reason == "unattested"
    await ada.attest("openclaw", ["send"])
    assert (await ada.guard(CHANNEL, fence=fence, key="k", runtime="hermes")).reason == "unattested"
    assert (await ada.reserve(CHANNEL, fence, "k")).accepted
    await ada.attest("openclaw", ["send"], ttl_s=1)

    async def stale():
        return (await ada.guard(CHANNEL, fence=fence)).reason == "unattested"

    await eventually(stale)
    assert len(await team.audit(op="adapter.attest")) == 2


async def test_show_names_the_runtimes_and_a_proof_goes_out_of_date(team):
    ada, bob, cy = [await team.agent(name) for name in ("ada", "bob", "cy")]
    await team.operator.protect(CHANNEL, owner="ada")
    await ada.attest("openclaw", ["send"], surfaces=["Slack"])
    await bob.attest("hermes", ["send"])
    await cy.attest("hermes", ["send"], surfaces=["discord"])
    passed = (
        RuntimeProof(agent="ada", runtime="openclaw", passed=True),
        RuntimeProof(agent="bob", runtime="hermes", passed=True),
    )
    await team.operator.call(PROVE, Prove(scope=THREAD, runtimes=passed))
    assert (proof := (await team.operator.show_scope(THREAD)).proof).passed and not proof.outdated

    await team.operator.call(DECLARE_ADAPTER, Declare(agent="cy", runtime="openclaw"))
    status = await team.operator.show_scope(THREAD)
    assert [(each.adapter.agent, each.gated, each.outcome) for each in status.publishers] == [
        ("ada", True, "accepted"),
        ("bob", True, "refused"),
        ("cy", False, "refused"),
    ]
    assert status.proof.outdated and not (await bob.show_scope(THREAD)).publishers


async def test_a_probe_is_audited_and_takes_and_holds_nothing(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    await team.operator.protect(CHANNEL, owner="ada", non_owner="hold")
    assert (await ada.probe(CHANNEL, id="p-a")).accepted and (await bob.probe(CHANNEL, id="p-b")).held
    assert [record.outcome for record in await team.audit(op="scope.probe", about="p-")] == ["accepted", "held"]
    assert not await team.operator.holds() and (await team.operator.show_scope(CHANNEL)).lease is None


async def test_the_interceptor_enforces_a_topics_policy(team):
    ada, bob, reader = await team.agent("ada"), await team.agent("bob"), await team.agent("reader")
    await reader.join("#announcements")
    await team.operator.protect("topic:announcements", owner="ada", mode="observe")
    assert (await bob.send("#announcements", "observed")).accepted
    assert (await team.operator.show_scope("#announcements")).observed[0].count == 1
    await team.operator.protect("topic:announcements", mode="enforce")
    assert (await bob.send("#Announcements", "denied")).reason == "not_owner"
    assert (await ada.send("#announcements", "owned")).accepted

    await team.operator.protect("topic:announcements", non_owner="hold")
    assert (await bob.send("#announcements", "released")).held and (await bob.send("#announcements", "late")).held
    first, second = await team.operator.holds()
    assert (await team.operator.release(first.hold)).accepted
    await team.operator.protect("topic:announcements", non_owner="deny")
    assert (await team.operator.release(second.hold)).reason == "not_owner"
    assert [message.text for message in await reader.unread()] == ["observed", "owned", "released"]


async def test_an_ownerless_topic_goes_to_its_claimant_and_checks_a_fence(team):
    ada, bob = await team.stock("ada"), await team.stock("bob")
    await team.operator.protect("topic:news")
    assert (await ada.send("#news"))["reason"] == "lease_required"
    fence = (await ada.call("scope.claim", scope="topic:news"))["fence"]
    assert (await bob.send("#news"))["reason"] == "scope_taken"
    assert (await ada.send("#news"))["outcome"] == (await ada.send("#news", fence=fence))["outcome"] == "accepted"
    assert (await ada.send("#news", fence=fence - 1))["reason"] == "stale_fence"


@pytest.mark.parametrize("mode", [None, "observe", "disabled"])
async def test_no_agent_silences_every_topic_without_an_enforced_policy(team, mode):
    ada, bob = await team.agent("ada"), await team.agent("bob")

    async def is_open():
        for spelling in ("topic:*", "#*", "Topic:"):
            assert (await ada.claim(spelling)).reason == "policy_required"
        return (await bob.send("#news", "hi")).accepted

    assert await is_open()
    await team.operator.protect("topic:*")
    assert (await ada.claim("topic:*")).accepted
    assert (await bob.send("#news", "hi")).reason == "scope_taken"
    await (team.operator.protect("topic:*", mode=mode) if mode else team.operator.unprotect("topic:*"))
    assert await is_open()
