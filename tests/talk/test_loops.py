import asyncio
import signal

import anyio

import peergate.blocking
from peergate.wire.ops.freezes import FREEZE, SetFreeze
from support.team import eventually


async def pass_on(ring, count, last=None, start=0):
    """Each agent thanks the next, in new words, until one is stopped."""
    for n in range(start, start + count):
        sender, recipient = ring[n % len(ring)], ring[(n + 1) % len(ring)]
        last = await sender.send(recipient.name, f"Thanks, number {n}!", in_reply_to=last and last.id)
        if not last.accepted:
            break
    return n, last


async def test_a_thank_you_ring_is_held_at_30_across_a_crash(own_team):
    ring = [await own_team.agent(name) for name in ("ada", "bob", "cy")]
    _, last = await pass_on(ring, 20)
    await anyio.to_thread.run_sync(own_team.broker.restart, signal.SIGKILL)
    n, last = await pass_on(ring, 100, last, start=20)
    assert (n, last.outcome, last.reason) == (30, "held", "loop_depth")

    assert (await own_team.operator.release(last.hold)).accepted
    n, last = await pass_on(ring, 100, last, start=31)
    assert (n, last.reason) == (60, "loop_depth")


async def test_a_freeze_stops_a_ring_and_its_conversations_at_once(team):
    ring = ada, bob, _ = [await team.agent(name) for name in ("ada", "bob", "cy")]
    id = (await bob.start_conversation("ada", "Thanks")).conversation
    _, last = await pass_on(ring, 3)
    await team.operator.call(FREEZE, SetFreeze(agent="bob"))
    n, last = await pass_on(ring, 100, last, start=3)
    assert (n, last.reason) == (4, "frozen")
    assert (await bob.post(id, "Thanks!", confidence=1, reasoning="Manners.")).reason == "frozen"
    await bob.set_presence("idle")
    await bob.close_conversation(id, "manual")
    assert (await ada.transcript(id)).turns_used == 0


async def test_a_ring_slower_than_ids_are_remembered_is_still_counted(team):
    await team.operator.set_limits(id_ttl_s=0.05, loop_depth=3)
    ring, last = [await team.agent(name) for name in ("ada", "bob")], None
    for n in range(4):
        assert last is None or last.accepted
        _, last = await pass_on(ring, 1, last, start=n)
        await anyio.sleep(0.15)
    assert last.reason == "loop_depth"


async def test_the_sdk_counts_a_ring_that_never_names_what_it_answers(team):
    ring = [await team.agent(name) for name in ("ada", "bob", "cy", "dee")]

    async def thank(agent, following):
        async for message in agent.inbox():
            await agent.send(following.name, f"Thanks for {message.seq}!", id=f"thanks-{message.seq}")

    async with anyio.create_task_group() as tasks:
        for agent, following in zip(ring, ring[1:] + ring[:1], strict=True):
            tasks.start_soon(thank, agent, following)
        await ring[0].send("bob", "Done.")
        [held] = await eventually(team.operator.holds)
        tasks.cancel_scope.cancel()
    assert held.reason == "loop_depth"
    assert len(await team.audit(op="message.send", outcome="accepted")) == 30


async def test_the_blocking_form_counts_too(team):
    bob, creds = await team.agent("bob"), await team.add("ada")
    await bob.send("ada", "Thanks.", in_reply_to="earlier")

    def script():
        with peergate.blocking.connect(creds, url=team.broker.url, project=None) as ada:
            for _ in ada.inbox():
                return ada.send("bob", "Thank you.")

    await anyio.to_thread.run_sync(script)
    assert [message.depth for message in await bob.unread()] == [2]


async def test_a_retry_from_outside_the_inbox_loop_is_still_a_retry(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    await bob.send("ada", "Report, please.")
    await anext(ada.inbox())
    first = await ada.send("bob", "Done.", id="report")
    assert await (await team.agent("ada")).send("bob", "Done.", id="report") == first
    assert [message.depth for message in await bob.unread()] == [1]


async def test_depth_is_the_brokers_and_the_deepest_match_counts(team):
    await team.operator.set_limits(loop_depth=2)
    ada, bob, cy = [await team.stock(name) for name in ("ada", "bob", "cy")]
    await bob.send("ada", id="first")
    await ada.send("bob", id="x", in_reply_to="first", depth=0)
    await cy.send("bob", id="x")
    await team.operator.allow("cy", sender="bob")
    assert (await bob.send("cy", in_reply_to="x", depth=0))["reason"] == "loop_depth"
    assert (await bob.send("cy", "Something new."))["outcome"] == "accepted"


async def test_the_fourth_identical_message_is_refused(team):
    ada = await team.agent("ada")
    bob, cy = await team.agent("bob"), await team.agent("cy")
    for _ in range(5):
        assert (await ada.send("bob", "Status?", id="retried")).accepted
    receipts = await asyncio.gather(*(ada.send("bob", "Status?") for _ in range(4)))
    assert [each.reason for each in receipts] == ["same_mode"] * 2 + ["repeated"] * 2
    assert "identical" in receipts[-1].detail and len(await bob.unread()) == 3
    for different in (
        ada.send("cy", "Status?"),
        cy.send("bob", "Status?"),
        ada.send("bob", "Status?", data=1),
        ada.send("bob", "Status?", in_reply_to="m"),
    ):
        assert (await different).accepted


async def test_refused_attempts_do_not_prolong_the_window(team):
    await team.operator.set_limits(repeat_count=1, repeat_window_s=1.5)
    ada, _ = await team.agent("ada"), await team.add("bob")
    first, second = await asyncio.gather(ada.send("bob", "Status?"), ada.send("bob", "Status?"))
    assert first.accepted and second.refused

    async def accepted():
        return (await ada.send("bob", "Status?")).accepted

    await eventually(accepted)


async def chat(starter, other, words, turns):
    id = (await starter.start_conversation(other.name, "Again", max_turns=turns)).conversation
    receipts = [
        await (starter, other)[n % 2].post(id, f"{words} {n}", confidence=1, reasoning="So.") for n in range(turns)
    ]
    await starter.close_conversation(id, "consensus")
    return receipts


async def test_conversation_after_conversation_is_one_exchange(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    for n in range(10):
        assert all(each.accepted for each in await chat(*((ada, bob), (bob, ada))[n % 2], f"Round {n}", 3))
    [stopped] = await chat(ada, bob, "Once more", 1)
    assert stopped.reason == "loop_depth"
    assert (await chat(ada, await team.agent("cy"), "Another pair", 1))[0].accepted
    await team.operator.release(stopped.hold)
    assert (await chat(ada, bob, "Allowed", 1))[0].accepted


async def test_new_conversations_reset_neither_repeats_nor_the_rate(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    assert [(await chat(ada, bob, "Same", 1))[0].reason for _ in range(4)] == ["same_mode"] * 3 + ["repeated"]
    await team.operator.set_limits(pair_burst=2, pair_rate_per_s=0.001)
    assert [(await chat(ada, bob, f"New {n}", 1))[0].reason for n in range(3)] == ["same_mode"] * 2 + ["rate_limited"]
