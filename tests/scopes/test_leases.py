"""Leases, through the wire contract's bare fields wherever they are enough."""

import asyncio

import pytest

from support.team import eventually

CHANNEL, THREAD = "slack:C042", "slack:C042/thread/17"


def verdict(reply):
    return reply["outcome"], reply["reason"]


async def lost(client):
    return [(n["ref"], n["reason"]) for n in await client.notices() if n.get("state") == "lost"]


@pytest.mark.parametrize("protect", [False, True])
async def test_a_lease_is_claimed_renewed_and_released_with_a_rising_fence(team, protect):
    ada, bob, operator = await team.stock("ada"), await team.stock("bob"), await team.stock("operator")
    if protect:
        await operator.call("scope.protect", scope=CHANNEL)
    first = await ada.call("scope.claim", scope=CHANNEL)
    assert first["outcome"] == "accepted"
    loser = await bob.call("scope.claim", scope=CHANNEL)
    assert (verdict(loser), loser["holder"], loser["fence"]) == (("refused", "scope_taken"), "ada", None)

    held = {"scope": CHANNEL, "fence": first["fence"]}
    for op in ("scope.renew", "scope.release"):
        assert verdict(await bob.call(op, **held)) == ("refused", "stale_fence")
    assert (await bob.call("scope.reserve", key="e1", **held))["outcome"] == "refused"
    assert (await ada.call("scope.reserve", key="e1", **held))["outcome"] == "accepted"
    assert (await ada.call("scope.renew", **held))["outcome"] == "accepted"
    assert (await ada.call("scope.release", **held))["outcome"] == "accepted"
    assert verdict(await ada.call("scope.reserve", key="e2", **held)) == ("refused", "stale_fence")
    assert first["fence"] < (await bob.call("scope.claim", scope=CHANNEL))["fence"] < 2**53


async def test_one_of_many_racing_claims_wins_and_a_second_process_is_a_second_writer(team):
    clients = [await team.stock(name) for name in ("ada", "ada", "bob", "bob")]
    replies = await asyncio.gather(*(each.call("scope.claim", scope=CHANNEL) for each in clients * 10))
    assert sorted(reply["outcome"] for reply in replies) == ["accepted"] + ["refused"] * 39


async def test_a_retried_claim_gets_its_first_answer(team):
    ada = await team.stock("ada")
    first = await ada.call("scope.claim", scope=CHANNEL, id="c1")
    assert await ada.call("scope.claim", scope=CHANNEL, id="c1") == first


async def test_a_stalled_holder_can_do_nothing_even_under_its_successors_name(team):
    stalled, successor = await team.stock("ada"), await team.stock("ada")
    await team.add("bob")
    old = (await stalled.call("scope.claim", scope=CHANNEL, ttl_ms=1000))["fence"]

    async def claimed():
        return (await successor.call("scope.claim", scope=CHANNEL))["fence"]

    new = await eventually(claimed)
    assert new > old
    attempts = {"renew": {}, "release": {}, "reserve": {"key": "k"}, "guard": {"key": "k"}, "handover": {"to": "bob"}}
    for op, extra in attempts.items():
        reply = await stalled.call(f"scope.{op}", scope=CHANNEL, fence=old, **extra)
        assert verdict(reply) == ("refused", "stale_fence") and not reply.get("fence")
    assert verdict(await stalled.call("scope.guard", scope=CHANNEL, key="k")) == ("refused", "scope_taken")
    assert "fence" not in (await stalled.call("scope.show", scope=CHANNEL))["lease"]
    assert await lost(stalled) == [("slack:c042", "expired")]


@pytest.mark.parametrize("ttl_ms", [999, 0, -1, 10**9, "5"])
async def test_a_lease_outside_its_range_is_an_error_that_names_the_field(team, ttl_ms):
    reply = await (await team.stock("ada")).call("scope.claim", scope=CHANNEL, ttl_ms=ttl_ms)
    assert "ttl_ms" in reply["error"]["message"]


@pytest.mark.parametrize(
    ("held", "wanted", "conflict"),
    [
        (CHANNEL, THREAD, True),
        (THREAD, CHANNEL, True),
        ("slack:*", THREAD, True),
        (THREAD, "slack:*", True),
        (THREAD, " Slack:c042//thread/17/ ", True),
        (THREAD, "slack:C042/thread/18", False),
        (THREAD, "slack:C042/thread/1", False),
        (CHANNEL, "slack:C0421", False),
        ("discord:*", CHANNEL, False),
    ],
)
async def test_a_lease_conflicts_with_scopes_around_and_inside_it(team, held, wanted, conflict):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    assert (await ada.claim(held)).accepted
    assert (await bob.claim(wanted)).refused == conflict


@pytest.mark.parametrize("other", ["bob", "ada"])
async def test_an_inner_scope_with_its_own_policy_is_apart_until_the_policy_goes(team, other):
    ada, bob = await team.agent("ada"), await team.stock(other)
    await team.operator.protect(THREAD)
    inner = await bob.call("scope.claim", scope=THREAD)
    outer = await ada.claim(CHANNEL)
    assert inner["outcome"] == "accepted" and outer.accepted
    assert (await ada.reserve(THREAD, outer.fence, "k")).reason == "stale_fence"

    await team.operator.unprotect(THREAD)
    assert await lost(bob) == [("slack:c042/thread/17", "scope_taken")]
    assert (await ada.reserve(THREAD, outer.fence, "k")).accepted


async def test_a_handover_keeps_the_scope_for_one_process_of_the_heir(team):
    ada, bob, eve = await team.agent("ada"), await team.stock("bob"), await team.agent("eve")
    old = (await ada.claim(CHANNEL)).fence
    assert (await ada.reserve(CHANNEL, old, "e1")).accepted
    assert (await ada.hand_over(CHANNEL, old, to="bob")).accepted
    assert [(n["state"], n["ref"]) for n in await bob.notices()] == [("offered", "slack:c042")]
    assert (await eve.claim(CHANNEL)).refused and (await ada.claim(CHANNEL)).refused
    assert (await ada.reserve(CHANNEL, old, "e2")).reason == "stale_fence"

    new = (await bob.call("scope.claim", scope=CHANNEL))["fence"]
    assert new > old
    assert (await bob.call("scope.claim", scope=CHANNEL))["outcome"] == "refused"
    assert verdict(await bob.call("scope.reserve", scope=CHANNEL, fence=new, key="e1")) == ("refused", "duplicate")


async def test_an_owner_hands_over_only_to_a_deputy_and_stays_the_owner(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    await team.operator.protect(CHANNEL, owner="ada")
    fence = (await ada.claim(CHANNEL)).fence
    assert (await ada.hand_over(CHANNEL, fence, to="bob")).reason == "not_deputy"
    await team.operator.protect(CHANNEL, deputies=["bob"])
    assert (await ada.hand_over(CHANNEL, fence, to="bob")).accepted
    lent = (await bob.claim(CHANNEL)).fence
    assert (await bob.reserve(THREAD, lent, "k")).accepted
    assert (await ada.guard(THREAD, key="other")).reason == "scope_taken"
    await bob.release_scope(CHANNEL, lent)
    assert (await bob.claim(CHANNEL)).reason == "not_owner"
    assert (await ada.claim(CHANNEL)).accepted


async def test_a_takeover_ends_the_leases_inside_and_tells_the_losers(team):
    ada, bob = await team.stock("ada"), await team.agent("bob")
    await team.operator.protect(CHANNEL, owner="ada")
    old = (await ada.call("scope.claim", scope=THREAD))["fence"]
    assert (await team.operator.take_over(CHANNEL, to="bob")).accepted
    assert await lost(ada) == [("slack:c042/thread/17", "taken_over")]
    assert (await ada.call("scope.reserve", scope=THREAD, fence=old, key="k"))["outcome"] == "refused"
    assert (await bob.claim(CHANNEL)).fence > old
    assert (await team.operator.show_scope(CHANNEL)).policy.owner == "bob"


async def test_taking_over_one_thread_leaves_the_owner_the_rest_of_its_channel(team):
    ada, bob = await team.stock("ada"), await team.agent("bob")
    await team.operator.protect(CHANNEL, owner="ada")
    fence = (await ada.call("scope.claim", scope=CHANNEL))["fence"]
    await team.operator.take_over(THREAD, to="bob")
    assert await lost(ada) == [("slack:c042/thread/17", "taken_over")]
    assert (await ada.call("scope.reserve", scope=THREAD, fence=fence, key="a"))["reason"] == "not_owner"
    assert (await ada.call("scope.reserve", scope=CHANNEL, fence=fence, key="a"))["outcome"] == "accepted"
    assert (await bob.guard(THREAD, key="b")).accepted


async def test_waiters_are_served_in_turn_and_nobody_jumps_the_queue(team):
    ada, bob, cy, eve = [await team.stock(name) for name in ("ada", "bob", "cy", "eve")]
    fence = (await ada.call("scope.claim", scope=CHANNEL))["fence"]
    assert (await bob.call("scope.claim", scope=CHANNEL, ticket="t"))["reason"] == "queued"
    assert (await cy.call("scope.claim", scope=THREAD, ticket="t"))["reason"] == "queued"
    await ada.call("scope.release", scope=CHANNEL, fence=fence)
    assert (await eve.call("scope.claim", scope=CHANNEL))["reason"] == "scope_taken"
    assert (await cy.call("scope.claim", scope=THREAD, ticket="t"))["reason"] == "queued"
    await bob.call("scope.leave", scope=CHANNEL, ticket="t")
    assert (await cy.call("scope.claim", scope=THREAD, ticket="t"))["outcome"] == "accepted"


async def test_revoking_an_agent_frees_its_leases_and_leaves_its_sends_uncertain(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    await ada.reserve(CHANNEL, (await ada.claim(CHANNEL)).fence, "k")
    await team.operator.revoke_agent("ada")
    assert (await bob.reserve(CHANNEL, (await bob.claim(CHANNEL)).fence, "k")).reason == "uncertain"


async def test_each_limit_refuses_by_name(team):
    ada, bob = await team.agent("ada"), await team.stock("bob")
    await team.operator.set_limits(leases_per_agent=1, open_reservations=1, waiters_per_agent=1)
    fence = (await ada.claim(CHANNEL)).fence
    assert (await ada.claim("slack:other")).rule == "limits.leases_per_agent"
    await ada.reserve(CHANNEL, fence, "a")
    assert (await ada.reserve(CHANNEL, fence, "b")).rule == "limits.open_reservations"
    await bob.call("scope.claim", scope=CHANNEL, ticket="1")
    assert (await bob.call("scope.claim", scope=CHANNEL, ticket="2"))["rule"] == "limits.waiters_per_agent"
