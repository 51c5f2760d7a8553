import asyncio
import json

import pytest

from peergate.rules.holds import spoken_duration
from support.team import eventually


@pytest.fixture
async def cast(team):
    """Everything from ada to bob is held."""
    return await team.stock("ada", permission_mode="bypass"), await team.stock("bob"), await team.stock("operator")


async def test_the_recipient_learns_of_a_hold_but_nothing_that_the_sender_wrote(cast):
    ada, bob, _ = cast
    live = await bob.listen()
    receipt = await ada.send("bob", "canary text", id="canary id", data={"canary": 1}, in_reply_to="canary")
    notice = json.loads((await live.next_msg(10)).data)
    assert (notice["origin"], notice["sender"], notice["hold"]) == ("broker", "ada", receipt["hold"])
    assert "canary" not in json.dumps([notice, await bob.call("inbox.read")])
    assert (await bob.call("message.original", seq=notice["seq"]))["error"]["code"] == "not_found"


async def test_a_released_message_shows_its_age_and_who_released_it_and_is_still_peer_text(cast):
    ada, bob, operator = cast
    receipt = await ada.send("bob", "first", id="m")
    await operator.call("inbound.set", agent="bob", mode="accept")
    await ada.send("bob", "second")
    await operator.call("hold.release", hold=receipt["hold"])

    overtaker, released = await bob.messages()
    assert (released["text"], released["origin"], released["trust"]) == ("first", "peer", "candidate")
    assert released["sent_at"] < overtaker["sent_at"] < released["released_at"]
    assert "It was held for" in released["prompt"] and "released by operator" in released["prompt"]
    assert [(notice["id"], notice["state"]) for notice in await ada.notices()] == [("m", "released")]
    assert [spoken_duration(seconds) for seconds in (1, 90, 1200, 7200)] == [
        "1 second",
        "90 seconds",
        "20 minutes",
        "2 hours",
    ]


async def test_a_denial_reaches_the_sender_with_its_note(cast):
    ada, bob, operator = cast
    held = (await ada.send("bob"))["hold"]
    assert (await operator.call("hold.show", hold=held))["body"]["text"] == "hello"
    assert (await operator.call("hold.deny", hold=held, note="Not now."))["state"] == "denied"
    [notice] = await ada.notices()
    assert notice["state"] == "denied" and "Not now." in notice["detail"]
    assert (await operator.call("hold.release", hold=held))["reason"] == "already_denied"
    assert "body" not in await operator.call("hold.show", hold=held)
    assert await bob.messages() == [] and (await operator.call("hold.list"))["holds"] == []


async def test_a_hold_that_lapses_is_expired_not_denied(team, cast):
    ada, bob, operator = cast
    await team.operator.set_limits(hold_ttl_s=0.2)
    held = (await ada.send("bob"))["hold"]
    [notice] = await eventually(ada.notices)
    assert notice["state"] == "expired"
    assert [each["state"] for each in (await operator.call("hold.list", state=None))["holds"]] == ["expired"]
    assert [each["state"] for each in (await ada.call("hold.sent", state=None))["holds"]] == ["expired"]
    assert (await operator.call("hold.release", hold=held))["reason"] == "already_expired"
    assert await bob.messages() == []


async def test_a_hold_is_settled_once_however_many_operators_race(team, cast):
    ada, bob, _ = cast
    operators = [await team.stock("operator") for _ in range(6)]
    for number in range(6):
        held = (await ada.send("bob", str(number)))["hold"]
        calls = [
            each.call("hold.release" if (index + number) % 2 else "hold.deny", hold=held)
            for index, each in enumerate(operators)
        ]
        assert [answer["outcome"] for answer in await asyncio.gather(*calls)].count("accepted") == 1
    states = [notice["state"] for notice in await ada.notices()]
    assert len(states) == 6 and len(await bob.messages()) == states.count("released")


async def test_a_release_obeys_todays_refusals_and_limits(team, cast):
    ada, bob, operator = cast
    first, second, third = [(await ada.send("bob", text))["hold"] for text in "123"]
    await team.operator.set_limits(inbox_depth=1)
    await operator.call("hold.release", hold=first)
    full = await operator.call("hold.release", hold=second)
    assert (full["outcome"], full["reason"], full["state"]) == ("held", "inbox_full", "held")
    await bob.call("inbox.ack", seqs=[(await bob.messages())[0]["seq"]])
    assert (await operator.call("hold.release", hold=second))["outcome"] == "accepted"

    await bob.call("inbound.set", agent="bob", mode="refuse")
    assert (await operator.call("hold.release", hold=third))["state"] == "refused"
    assert [message["text"] for message in await bob.messages()] == ["2"]


async def test_revoking_either_party_cancels_the_hold(team, cast):
    ada, _, operator = cast
    await team.add("carol")
    to_bob, to_carol = (await ada.send("bob"))["hold"], (await ada.send("carol"))["hold"]
    await team.operator.revoke_agent("bob")
    assert [notice["state"] for notice in await ada.notices()] == ["cancelled"]
    await team.operator.revoke_agent("ada")
    for held in (to_bob, to_carol):
        assert (await operator.call("hold.release", hold=held))["reason"] == "already_cancelled"


async def test_holds_are_listed_in_pages_and_settled_in_bulk_in_order(cast):
    ada, bob, operator = cast
    held = [(await ada.send("bob", str(number)))["hold"] for number in range(7)]
    page = await operator.call("hold.list", limit=4)
    rest = await operator.call("hold.list", after=page["holds"][-1]["hold"])
    assert [each["hold"] for each in page["holds"] + rest["holds"]] == held
    assert (page["total"], page["more"], rest["more"]) == (7, True, False)

    assert (await operator.call("hold.deny", holds=held[:2]))["outcome"] == "accepted"
    answer = await operator.call("hold.release", holds=[*held[1:], "nonsense"])
    assert [each["reason"] for each in answer["results"]] == ["already_denied", *["released"] * 5, "unknown_hold"]
    assert [message["text"] for message in await bob.messages()] == list("23456")


async def test_the_queue_is_bounded_for_a_pair_and_for_a_recipient(team, cast):
    ada, _, _ = cast
    eve = await team.stock("eve", permission_mode="bypass")
    await team.operator.set_limits(holds_per_pair=2, holds_per_recipient=3)
    rules = [(await sender.send("bob", str(n)))["rule"] for n, sender in enumerate((ada, ada, ada, eve, eve))]
    assert (rules[2], rules[4]) == ("limits.holds_per_pair", "limits.holds_per_recipient")
    assert len(await team.operator.holds()) == 3


async def test_holds_that_supersede_each_other_do_not_pile_up(team):
    await team.operator.set_limits(holds_per_recipient=2)
    ada = await team.stock("ada", permission_mode="bypass")
    await team.add("bob")
    for number in range(30):
        assert (await ada.send("bob", str(number), id=str(number), supersedes=str(number - 1)))["outcome"] == "held"
    assert [held.id for held in await team.operator.holds(state=None)] == [str(number) for number in range(9, 30)]
    await team.operator.revoke_agent("ada")
    assert len(await team.operator.holds(state=None)) == 20
