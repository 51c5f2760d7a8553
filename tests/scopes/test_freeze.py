"""Freezes, and how scopes bind delegated agents."""

import asyncio

import pytest

from peergate import NotFound
from peergate.client.scopes import is_protected
from support.team import eventually

CHANNEL, THREAD = "slack:C042", "slack:C042/thread/17"


async def child_of(team, parent):
    made = await parent.call("delegation.create", task="Help.", tools=[])
    team.keep(made["name"], made["creds"])
    return await team.stock(made["name"])


def reason(reply):
    return reply["error"]["code"] if "error" in reply else reply["reason"]


@pytest.mark.parametrize("target", [{"agent": "ada"}, {"tenant": True}])
async def test_a_freeze_stops_every_outward_act_and_leaves_reading_and_reporting(team, target):
    ada, bob = await team.stock("ada"), await team.stock("bob")
    await team.add("root", permission_mode="bypass")
    child = await child_of(team, ada)
    grandchild = await child_of(team, child)
    held = {"scope": CHANNEL, "fence": (await ada.call("scope.claim", scope=CHANNEL))["fence"]}
    reservation = (await ada.call("scope.reserve", key="begun", **held))["reservation"]
    conversation = (await ada.call("conversation.start", participants=["bob"], title="Plan"))["conversation"]
    hold = (await ada.send("root"))["hold"]
    await bob.send("ada", "before")
    await team.operator.freeze(**target)

    action = {"tool": "shell", "args": {}}
    acts = [
        ("message.send", {"to": "bob", "text": "hi"}),
        ("message.send", {"to": "#news", "text": "hi"}),
        ("scope.claim", {"scope": "slack:other"}),
        ("scope.renew", held),
        ("scope.reserve", held | {"key": "new"}),
        ("scope.handover", held | {"to": "bob"}),
        ("scope.guard", {"scope": "discord:unprotected"}),
        ("action.begin", {"action": action}),
        ("proposal.create", {"claim": "Do it.", "action": action, "executor": "bob"}),
        ("delegation.create", {"task": "Go on for me.", "tools": []}),
        ("delegation.spend", {"amount": 1}),
        ("memory.save", {"text": "Remember this."}),
        ("conversation.start", {"participants": ["bob"], "title": "Another"}),
        ("conversation.post", {"conversation": conversation, "text": "hi", "confidence": 1, "reasoning": "r"}),
    ]
    for agent in (ada, child, grandchild):
        assert {op: reason(await agent.call(op, **fields)) for op, fields in acts} == dict.fromkeys(
            dict(acts), "frozen"
        )
    assert (await ada.send("bob", id="m1"))["id"] == "m1"
    assert ((settled := await team.operator.release(hold)).reason, settled.state) == ("frozen", "held")
    assert (await bob.send("root"))["outcome"] == ("refused" if "tenant" in target else "held")
    assert await bob.messages() == []

    [message] = await ada.messages()
    assert (await ada.call("inbox.ack", seqs=[message["seq"]]))["acked"] == 1
    assert (await ada.call("scope.complete", reservation=reservation))["outcome"] == "accepted"
    assert (await ada.call("scope.protected"))["all_frozen"]

    assert await team.operator.unfreeze(**target) == []
    assert (await ada.call("scope.reserve", key="new", **held))["outcome"] == "accepted"
    assert (await team.operator.release(hold)).accepted


async def test_a_freeze_ends_a_thank_you_ring_at_once(team):
    names = ["ada", "bob", "cy"]
    agents, receipts = [await team.agent(name) for name in names], []

    async def thank(agent, to):
        async for _ in agent.inbox():
            await asyncio.sleep(0.02)
            receipts.append(await agent.send(to, f"Thanks, for reason number {len(receipts)}!"))

    ring = [asyncio.create_task(thank(agent, to)) for agent, to in zip(agents, [*names[1:], names[0]], strict=True)]
    await agents[0].send("bob", "Thanks!")
    await eventually(lambda: len(receipts) > 3)
    await team.operator.freeze(tenant=True)
    await eventually(lambda: receipts[-1].reason == "frozen")
    for task in ring:
        task.cancel()
    [freeze] = await team.audit(op="freeze.set")
    assert [record.reason for record in await team.audit(after=freeze.seq, op="message.")] == ["frozen"]


async def test_a_scopes_freeze_covers_inner_policies_and_topics_and_nothing_else(team):
    ada = await team.agent("ada")
    await team.operator.protect(THREAD, owner="ada", mode="disabled")
    fence = (await ada.claim(THREAD)).fence
    await team.operator.freeze(scope=CHANNEL)
    await team.operator.freeze(scope="#news")
    assert (await ada.reserve(THREAD, fence, "k")).reason == (await ada.send("#news", "hi")).reason == "frozen"
    assert is_protected(await ada.protected_scopes(), THREAD)
    assert (await ada.claim("slack:other")).accepted and (await ada.send("#other", "hi")).accepted
    with pytest.raises(NotFound, match="no freeze of its own"):
        await team.operator.unfreeze(scope=THREAD)
    assert [each.target for each in await team.operator.unfreeze(scope=CHANNEL)] == ["topic:news"]
    assert (await ada.reserve(THREAD, fence, "k")).accepted


async def test_the_mode_frozen_stops_the_owner_too(team):
    ada = await team.agent("ada")
    await team.operator.protect(CHANNEL, owner="ada")
    fence = (await ada.claim(CHANNEL)).fence
    await team.operator.protect(CHANNEL, mode="frozen")
    assert (await team.operator.protect(CHANNEL, non_owner="hold")).mode == "frozen"
    assert (await ada.reserve(THREAD, fence, "k")).reason == "frozen"
    assert [each.target for each in await team.operator.freezes()] == ["slack:c042"]
    await team.operator.unfreeze(scope=CHANNEL)
    assert (await ada.reserve(THREAD, fence, "k")).accepted


async def test_a_child_is_no_way_round_a_scope_and_owns_one_only_when_handed_it(team):
    ada, bob = await team.stock("ada"), await team.stock("bob")
    adas, bobs = await child_of(team, ada), await child_of(team, bob)
    await team.operator.protect(CHANNEL, owner="ada")
    for child in (adas, bobs):
        assert reason(await child.call("scope.claim", scope=THREAD)) == "not_owner"
        assert reason(await child.call("scope.guard", scope=THREAD, key="k")) == "not_owner"

    held = {"scope": THREAD, "fence": (await ada.call("scope.claim", scope=THREAD))["fence"]}
    assert reason(await adas.call("scope.reserve", key="k", **held)) == "not_owner"
    assert reason(await ada.call("scope.handover", to=bobs.name, **held)) == "not_deputy"
    assert reason(await ada.call("scope.handover", to=adas.name, **held)) == "handed_over"
    held["fence"] = (await adas.call("scope.claim", scope=THREAD))["fence"]
    assert reason(await adas.call("scope.reserve", key="k", **held)) == "reserved"

    await team.operator.protect(CHANNEL, owner="bob")
    assert reason(await adas.call("scope.reserve", key="later", **held)) == "not_owner"
    await team.operator.set_limits(leases_per_agent=1)
    assert reason(await bob.call("scope.claim", scope=THREAD)) == "claimed"
    assert reason(await bobs.call("scope.claim", scope="slack:other")) == "too_many_leases"
