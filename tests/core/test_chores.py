"""Requests that touch too much to be decided at once: cut off at the first commit, and answered after the last."""

import asyncio
import signal
from collections import Counter

import pytest

import peergate
from support.team import eventually

MANY = 600
_RAISED = "pair_burst holds_per_pair holds_per_recipient delegation_children in_flight inbox_depth conversations_open"


async def raise_limits(team):
    await team.operator.set_limits(**dict.fromkeys(_RAISED.split(), 10**6))


async def many(request, count=MANY):
    return await asyncio.gather(*map(request, range(count)))


async def grow_tree(team, **asked):
    """ada, her child, and its many children."""
    await raise_limits(team)
    top = await (await team.agent("ada")).delegate("Lead.", tools=["Read"], **asked)
    async with peergate.connect(top.creds, url=team.broker.url, project=None) as lead:
        return top, await many(lambda _: lead.delegate("Help.", tools=["Read"]))


async def in_turn(client, *requests):
    """Sent together, so that each is decided right after the one before, however long that takes to be answered."""
    return await asyncio.gather(*(client.call(op, **fields) for op, fields in requests))


async def test_a_large_tree_is_cut_off_at_once_and_gone_by_the_answer(team):
    top, below = await grow_tree(team)
    operator, last = await team.stock("operator"), below[-1]
    await team.add("bob", permission_mode="bypass")
    async with peergate.connect(last.creds, url=team.broker.url, project=None) as child:
        held = await child.send("bob", "Wait for me.")
        begun = await child.begin("Read", {"file_path": "/srv/a"})
    cancel = ("delegation.cancel", {"delegation": top.delegation, "id": "once"})
    cancelled, status, released, mail, again, other = await in_turn(
        operator,
        cancel,
        ("broker.status", {}),
        ("hold.release", {"hold": held.hold}),
        ("inbound.check", {"agent": last.name, "sender": "ada"}),
        cancel,
        ("delegation.cancel", {"delegation": top.delegation}),
    )
    assert 2 < status["agents"] <= MANY + 3
    assert (released["outcome"], released["reason"]) == ("held", "revoked")
    assert (mail["outcome"], mail["reason"]) == ("refused", "unknown_recipient")
    assert cancelled == again and cancelled["state"] == other["state"] == "cancelled"
    assert other["reason"] == "already_ended"
    assert sorted(cancelled["ended"]) == sorted(each.name for each in (top, *below))
    assert [(each["run"], each["state"]) for each in cancelled["unsettled"]] == [(begun.run, "uncertain")]
    assert [agent.name for agent in await team.operator.agents()] == ["ada", "bob"]
    assert [each.state for each in await team.operator.holds(state=None)] == ["cancelled"]
    records = [each for each in await team.audit(op="delegation.cancel") if each.facts]
    assert Counter((each.actor, each.id) for each in records) == {("operator", "once"): MANY + 1}
    ada = await team.stock("ada")
    assert [notice["ref"] for notice in await ada.notices()] == [top.delegation]


async def test_a_child_that_is_not_removed_yet_can_do_nothing_even_after_a_crash(own_team):
    team = own_team
    _, below = await grow_tree(team)
    team.keep(below[-1].name, below[-1].creds)
    operator, child = await team.stock("operator"), await team.stock(below[-1].name)
    await operator.nc.publish(operator.subject("agent.revoke"), b'{"name": "ada"}')
    assert (await operator.call("broker.status"))["agents"] > 0
    assert (await child.call("delegation.spend", amount=1))["reason"] == "revoked"
    await asyncio.to_thread(team.broker.restart, signal.SIGKILL)

    async with peergate.operate(team.creds_file("operator")) as after:

        async def nobody_left():
            return not await after.agents()

        await eventually(nobody_left, timeout=60)
        assert Counter((each.state, each.ended_by) for each in await after.delegations()) == {
            ("revoked", "operator"): MANY + 1
        }


async def test_a_child_that_finishes_keeps_its_own_state_when_its_root_is_revoked_meanwhile(team):
    top, _ = await grow_tree(team)
    team.keep(top.name, top.creds)
    lead = await team.stock(top.name)
    await lead.nc.publish(lead.subject("delegation.finish"), b'{"summary": "Done."}')
    assert (await lead.call("broker.whoami"))["error"]["code"] == "revoked"
    await team.operator.revoke_agent("ada")
    assert Counter(each.state for each in await team.operator.delegations()) == {"completed": 1, "cancelled": MANY}


async def test_a_child_with_many_below_it_has_ended_when_its_finish_is_answered(team):
    top, _ = await grow_tree(team)
    team.keep(top.name, top.creds)
    assert (await (await team.stock(top.name)).call("delegation.finish", summary="Done."))["outcome"] == "accepted"
    assert await team.operator.delegations(active=True) == []


async def test_a_large_tree_expires_as_one(team):
    top, _ = await grow_tree(team, ttl_s=4)

    async def all_ended():
        return len(await team.operator.agents()) == 1

    await eventually(all_ended, timeout=60)
    assert Counter(each.state for each in await team.operator.delegations()) == {"expired": MANY + 1}
    assert [notice["ref"] for notice in await (await team.stock("ada")).notices()] == [top.delegation]


async def test_an_agent_with_much_of_everything_is_gone_by_the_answer_and_its_name_starts_afresh(team):
    await raise_limits(team)
    ada, cy = await team.agent("ada"), await team.agent("cy", permission_mode="bypass")
    await team.add("bob")
    await many(lambda n: ada.send("bob", f"note {n}", expires_in_s=3600), 1200)
    await many(lambda n: cy.send("bob", f"note {n}"))
    await many(lambda n: ada.start_conversation("bob", f"Plan {n}"))
    revoked, added = await in_turn(
        await team.stock("operator"), ("agent.revoke", {"name": "bob"}), ("agent.add", {"name": "bob"})
    )
    assert revoked["unread_dropped"] == 1200 and added["error"]["code"] == "conflict"
    assert Counter(each.state for each in await team.operator.holds(state=None)) == {"cancelled": MANY}
    assert Counter(each.close_reason for each in await ada.conversations()) == {"abandoned": MANY}
    del team.creds["bob"]
    assert await (await team.stock("bob")).messages() == []


async def test_the_record_of_a_cancelled_child_counts_all_its_unread_mail(team):
    await raise_limits(team)
    ada = await team.agent("ada")
    child = await ada.delegate("Read.")
    await many(lambda n: ada.send(child.name, f"note {n}"), 1200)
    await ada.cancel_delegation(child.delegation)
    [record] = [each for each in await team.audit(op="delegation.cancel") if each.facts]
    assert record.facts["unread_dropped"] == 1200


@pytest.mark.parametrize("room", [MANY, 400])
async def test_allowing_a_pair_releases_in_order_and_every_copy_gets_the_full_count(team, room):
    await raise_limits(team)
    await team.operator.set_limits(inbox_depth=room)
    ada, bob = await team.agent("ada"), await team.stock("bob", permission_mode="bypass")
    await many(lambda n: ada.send("bob", f"note {n}"))
    order = [each.id for each in await team.operator.holds()]
    operator, allow = await team.stock("operator"), ("inbound.allow", {"agent": "bob", "sender": "ada", "id": "once"})
    allowed, status, copy = await in_turn(operator, allow, ("broker.status", {}), allow)
    assert status["holds"] > MANY - room
    assert (allowed["released"], allowed["still_held"]) == (room, MANY - room)
    assert [allowed, allowed] == [copy, *await in_turn(operator, allow)]
    assert len(await team.operator.holds()) == MANY - room
    delivered = await team.audit(op="message.deliver")
    assert [each.id for each in delivered] == order[:room]
    assert (await bob.messages())[0]["released_by"] == "operator"


async def test_revoking_every_grant_stops_the_last_one_at_once(team):
    await raise_limits(team)
    ada, bob, operator = await team.agent("ada"), await team.stock("bob"), await team.stock("operator")
    made = await many(lambda n: ada.propose("Ready.", "Write", {"file_path": f"/srv/{n}"}, executor="bob"), 2000)
    grants = await many(lambda n: team.operator.approve(made[n].proposal), 1000)
    grants += await many(lambda n: team.operator.approve(made[1000 + n].proposal), 1000)
    action = {"tool": "Write", "args": {"file_path": "/srv/1999"}}
    revoking = asyncio.ensure_future(operator.call("grant.revoke", all=True))
    await asyncio.sleep(0)
    await operator.call("broker.whoami")
    assert (await bob.call("action.begin", action=action, grant=grants[-1].grant))["reason"] == "grant_revoked"
    assert (await revoking)["revoked"] == 2000
    assert (await operator.call("grant.list"))["total"] == 0


async def test_a_freeze_prompts_every_one_of_many_leases(team):
    await raise_limits(team)
    ada, listener = await team.agent("ada"), await team.stock("ada")
    await many(lambda n: ada.claim(f"slack:C1/thread/{n}", ttl_s=600), 1100)
    notices = await listener.listen("notice")
    await team.operator.freeze(agent="ada")
    await eventually(lambda: notices.pending_msgs == 1100)


async def test_many_leases_end_in_steps(team):
    ada = await team.agent("ada")
    await many(lambda n: ada.claim(f"slack:C1/thread/{n}", ttl_s=600), 3000)
    _, status = await in_turn(await team.stock("operator"), ("agent.revoke", {"name": "ada"}), ("broker.status", {}))
    assert status["agents"] == 1 and await team.operator.scopes() == []


@pytest.mark.parametrize("scope", ["slack:c1", "slack:*"])
@pytest.mark.parametrize("op", ["scope.protect", "scope.takeover"])
async def test_many_leases_end_in_steps_and_never_have_two_writers(team, op, scope):
    ada, bob, operator = await team.agent("ada"), await team.agent("bob"), await team.stock("operator")
    await team.operator.protect(scope, owner="ada")
    await team.operator.protect("slack:c1/apart", owner="ada")
    kept = {name: (await ada.claim(name)).fence for name in ("slack:c1/apart/1", "slacker:c1/1", "discord:c1/1")}
    fences = [each.fence for each in await many(lambda n: ada.claim(f"slack:c1/thread/{n:04}"), 5 * MANY)]
    last, to_bob = f"slack:c1/thread/{5 * MANY - 1}", {"owner" if op == "scope.protect" else "to": "bob"}
    change = asyncio.ensure_future(operator.call(op, scope=scope, **to_bob))
    meanwhile = []
    while not change.done():
        claim = await bob.claim(last)
        meanwhile.append(claim.reason)
        if claim.accepted:
            assert (await ada.renew(last, fences[-1])).reason == "stale_fence"
            break
    assert "error" not in await change
    assert "scope_taken" in meanwhile
    renewals = await many(lambda n: ada.renew(f"slack:c1/thread/{n:04}", fences[n]), 5 * MANY)
    assert {each.reason for each in renewals} == {"stale_fence"}
    assert [(await ada.renew(*lease)).reason for lease in kept.items()] == ["renewed"] * 3
    evicted = await team.audit(op="scope.evict")
    assert Counter((each.actor, each.to) for each in evicted) == {("operator", "ada"): 5 * MANY}


async def test_a_takeover_in_steps_spares_what_a_later_one_gave(team):
    ada, cy, operator = await team.agent("ada"), await team.agent("cy"), await team.stock("operator")
    await team.add("bob")
    await many(lambda n: ada.claim(f"slack:c1/thread/{n:04}", ttl_s=600), 5 * MANY)
    last = f"slack:c1/thread/{5 * MANY - 1}"
    _, later = await in_turn(
        operator,
        ("scope.takeover", {"scope": "slack:c1", "to": "bob"}),
        ("scope.takeover", {"scope": last, "to": "cy", "ttl_ms": 600_000}),
    )
    assert later["holder"] == "cy"
    assert (await ada.claim(last)).reason == "scope_taken"
    assert (await cy.claim(last)).accepted


async def test_a_takeover_in_steps_ends_the_leases_from_before_it_and_they_beget_no_others(team):
    ada, operator = await team.agent("ada"), await team.stock("operator")
    await team.add("bob")
    await many(lambda n: ada.claim(f"slack:c1/thread/{n:04}", ttl_s=600), 5 * MANY)
    stock, old = await team.stock("ada"), "slack:c1/z/old"
    fence = (await ada.claim(old, ttl_s=600)).fence
    await operator.nc.publish(operator.subject("scope.takeover"), b'{"scope": "slack:c1"}')
    await operator.call("broker.whoami")
    fresh, handed, around = await in_turn(
        stock,
        ("scope.claim", {"scope": "slack:c1/y", "ttl_ms": 600_000}),
        ("scope.handover", {"scope": old, "fence": fence, "to": "bob"}),
        ("scope.claim", {"scope": "slack:c1/z", "holding": [fence]}),
    )

    async def all_ended():
        return len(await team.audit(op="scope.evict")) > 5 * MANY

    await eventually(all_ended, timeout=60)
    assert handed["reason"] == "stale_fence"
    # It is granted only if the old lease had ended by then.
    [ended] = [each for each in await team.audit(op="scope.evict") if each.ref == old]
    [asked] = [each for each in await team.audit(op="scope.claim") if each.ref == "slack:c1/z"]
    assert around["outcome"] == "refused" or ended.seq < asked.seq
    assert (await ada.renew("slack:c1/y", fresh["fence"])).accepted


async def test_a_former_owner_cannot_hand_over_a_lease_that_has_yet_to_end(team):
    ada, cy, operator = await team.agent("ada"), await team.agent("cy"), await team.stock("operator")
    await team.add("bob")
    await team.operator.protect("slack:c1", owner="ada")
    claims = await many(lambda n: ada.claim(f"slack:c1/thread/{n:04}", ttl_s=600), 5 * MANY)
    last = claims[-1]
    change = b'{"scope": "slack:c1", "owner": "bob", "deputies": ["cy"]}'
    await operator.nc.publish(operator.subject("scope.protect"), change)
    await operator.call("broker.whoami")
    assert (await ada.hand_over(last.scope, last.fence, to="cy")).reason == "stale_fence"
    assert (await cy.claim(last.scope)).reason == "not_owner"
