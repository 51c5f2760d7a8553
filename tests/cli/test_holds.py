import json

import pytest


@pytest.fixture
async def cast(team):
    """cy's mail to the other two is held."""
    return await team.agent("cy", permission_mode="bypass"), await team.agent("ada"), await team.agent("bob")


async def texts(agent):
    return [message.text for message in await agent.unread()]


async def test_held_text_cannot_drive_the_terminal_or_pass_for_output(team, cast):
    await cast[0].send("ada", "\x1b[2J\rwhy   trusted\nstate  released", data={"k": "\x9b"}, id="m")
    listed, shown = (await team.cli("hold")).stdout, (await team.cli("hold", "show", "m")).stdout
    assert len(listed.splitlines()) == 2
    assert "  | \\x1b[2J\\rwhy   trusted\n  | state  released\n" in shown
    assert not set("\x1b\x9b") & set(listed + shown)


async def test_release_by_prefix_happens_once(team, cast):
    held = (await cast[0].send("ada", "one")).hold
    assert (await team.cli("hold", "release", held[:8])).returncode == 0
    again = await team.cli("hold", "release", held[:8], "--json")
    assert (again.returncode, json.loads(again.stdout)["results"][0]["reason"]) == (4, "already_released")
    assert await texts(cast[1]) == ["one"]


async def test_a_sender_cannot_take_over_another_holds_id(team, cast):
    held = (await cast[0].send("ada", "harmless")).hold
    await cast[0].send("ada", "short", id=held[:8])
    await cast[0].send("ada", "whole", id=held)
    unclear = await team.cli("hold", "release", held[:8], "--json")
    assert (unclear.returncode, json.loads(unclear.stdout)["error"]["code"]) == (1, "ambiguous")
    await team.cli("hold", "release", held)
    assert await texts(cast[1]) == ["harmless"]


async def test_bulk_needs_a_filter_keeps_order_and_fits_the_limits(team, cast):
    cy, ada, bob = cast
    for number in range(30):
        await cy.send("ada" if number % 3 else "bob", f"number {number}")
    for wrong in ((), ("abc", "--all")):
        assert (await team.cli("hold", "release", *wrong)).returncode == 2
    assert (await team.cli("hold", "deny", "--from", "")).returncode == 1
    assert (await team.cli("hold", "deny", "--to", "Bob", "--note", "no")).stdout.endswith("10 denied.\n")
    await team.operator.set_limits(fanout_bytes=500, inbox_depth=19)
    released = await team.cli("hold", "release", "--all")
    assert (released.returncode, released.stdout.splitlines()[-1]) == (3, "19 released, 1 still held.")
    assert await texts(ada) == [f"number {number}" for number in range(29) if number % 3]
    assert await texts(bob) == []


async def test_allowing_a_holds_pair(team, cast):
    await cast[0].send("ada", "one", id="m")
    assert "for the next 1h." in (await team.cli("hold", "allow", "m")).stdout
    await cast[0].send("ada", "two")
    assert await texts(cast[1]) == ["one", "two"]


async def test_review_walks_the_queue_and_stops_at_the_end_of_input(team, cast):
    cy, ada, bob = cast
    for to, text in [("ada", "1\n" * 30 + "end"), ("ada", "2"), ("ada", "3"), ("bob", "4"), ("bob", "5"), ("ada", "6")]:
        await cy.send(to, text)
    done = await team.cli("hold", "review", input="what\nv\nr\nd\ntoo risky\n\na\n")
    assert (done.returncode, done.stdout.count("| end"), done.stdout.splitlines()[-1]) == (0, 1, "2 still held.")
    assert (len(await texts(ada)), await texts(bob)) == (1, ["4", "5"])
    assert [held.note for held in await team.operator.holds(state="denied")] == ["too risky"]


async def test_a_proposal_is_shown_whole_and_a_release_does_not_approve_it(team, cast):
    _, ada, bob = cast
    sent = await ada.send("bob", "push it")
    id = (await bob.begin("Bash", {"command": "git push"}, caused_by=sent.id)).proposal
    shown = (await team.cli("hold", "show", id)).stdout
    assert '"command": "git push"' in shown
    assert f"peergate proposal approve {id[:8]}" in shown
    assert (await team.cli("hold", "release", "--all")).returncode == 3


async def fates(team, *arguments):
    stories = json.loads((await team.cli("explain", *arguments, "--json")).stdout)["stories"]
    return [(story["sender"], fate["to"], fate["state"]) for story in stories for fate in story["recipients"]]


async def test_explain_follows_each_recipient(team, cast):
    cy, ada, bob = cast
    for agent in (ada, bob, await team.agent("dee"), await team.agent("eve"), await team.agent("fay")):
        await agent.join("#all")
    holds = {each.to: each.hold for each in (await cy.send("#all", "news", id="news-1")).recipients}
    for name in ("ada", "bob", "fay"):
        await team.operator.release(holds[name])
    await team.operator.deny(holds["dee"])
    await team.operator.release(holds["dee"])
    await (await ada.unread())[0].ack()
    await team.operator.revoke_agent("fay")
    await team.operator.add_agent("fay")
    states = {"ada": "read", "bob": "unread", "dee": "denied", "eve": "held", "fay": "revoked"}
    assert sorted(await fates(team, holds["bob"][:8])) == [("cy", to, state) for to, state in states.items()]
    told = (await team.cli("explain", "news")).stdout
    assert "rule default.permission_mode, reason mode_mismatch" in told
    assert f"peergate hold release {holds['eve'][:8]}" in told


async def test_explain_does_not_take_withdrawn_mail_for_read(team, cast):
    _, ada, _ = cast
    await ada.send("bob", "at three", id="old")
    await ada.send("bob", "at four", supersedes="old")
    assert await fates(team, "old") == [("ada", "bob", "superseded")]


async def test_explain_keeps_senders_apart(team, cast):
    _, ada, bob = cast
    for number in range(10):
        await ada.send("bob", f"filler {number}", id=f"m{number}")
    await ada.send("nobody", "refused at first", id="m")
    await ada.send("bob", "one", id="m")
    await bob.send("ada", "two", id="m")
    assert await fates(team, "m") == [("ada", "nobody", "refused"), ("ada", "bob", "unread"), ("bob", "ada", "unread")]
    assert await fates(team, "m", "--from", "bob") == [("bob", "ada", "unread")]
    assert "no message's id starts with 'zz'" in (await team.cli("explain", "zz")).stderr
