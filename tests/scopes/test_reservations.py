import asyncio
import random

import pytest

from support.team import eventually

CHANNEL, THREAD = "slack:C042", "slack:C042/thread/17"


@pytest.fixture
async def ada(team):
    return await team.agent("ada")


@pytest.fixture
async def fence(ada):
    return (await ada.claim("slack:*")).fence


@pytest.mark.parametrize("keys", [("event", "event"), ("as-openclaw-sees-it", "as-hermes-sees-it")])
async def test_two_runtimes_answer_one_thread_and_the_other_learns_who_owns_it(team, keys):
    agents = await team.agent("ada"), await team.agent("bob")
    await team.operator.protect(CHANNEL)
    answers = await asyncio.gather(*(agent.guard(THREAD, key=key) for agent, key in zip(agents, keys, strict=True)))
    [winner] = [agent for agent, answer in zip(agents, answers, strict=True) if answer.accepted]
    [loser] = [answer for answer in answers if answer.refused]
    assert loser.holder == winner.name and winner.name in loser.detail
    assert (await winner.guard(THREAD, key="next")).accepted


async def test_a_key_is_granted_once_and_only_a_retry_is_recognised(ada, fence):
    first = await ada.reserve(THREAD, fence, "k", id="r1")
    assert first.accepted and await ada.reserve(THREAD, fence, "k", id="r1") == first
    raced = await asyncio.gather(*(ada.reserve(THREAD, fence, key) for key in ["k", "other"] * 20))
    assert sum(each.accepted for each in raced) == 1


@pytest.mark.parametrize("seed", range(3))
async def test_keys_agree_with_a_plain_model_of_them(ada, fence, seed):
    chance, taken, unfinished = random.Random(seed), set(), []
    for step in range(300):
        if unfinished and chance.random() < 0.4:
            reservation, use = unfinished.pop(chance.randrange(len(unfinished)))
            await ada.complete(reservation, result := chance.choice(["sent", "failed"]))
            taken -= {use} if result == "failed" else set()
            continue
        path, key = "".join(chance.choices("ab", k=chance.choice([1, 2, 3, 3, 4, 4, 4]))), f"k{step // 30}"
        reserved = await ada.reserve(f"slack:{'/'.join(path)}", fence, key)
        assert reserved.refused == any(k == key and (p.startswith(path) or path.startswith(p)) for p, k in taken)
        if reserved.accepted:
            taken.add((path, key))
            unfinished.append((reserved.reservation, (path, key)))


@pytest.mark.parametrize("completed", [False, True])
async def test_a_key_is_taken_around_and_inside_its_scope_and_free_beside_it(ada, fence, completed):
    reserved = await ada.reserve(THREAD, fence, "k")
    if completed:
        await ada.complete(reserved.reservation)
    for scope in (THREAD, CHANNEL, f"{THREAD}/reply"):
        again = await ada.reserve(scope, fence, "k")
        assert (again.reason, again.holder, again.state) == ("duplicate", "ada", "sent" if completed else "reserved")
    for scope in ("slack:C042/thread/18", "slack:C043"):
        assert (await ada.reserve(scope, fence, "k")).accepted


async def test_a_failure_frees_the_key_and_cannot_be_reported_for_another_reservation(team, ada, fence):
    first = await ada.reserve(THREAD, fence, "k")
    assert (await (await team.agent("bob")).complete(first.reservation, "failed")).refused
    assert (await ada.complete(first.reservation, "failed")).accepted
    assert (await ada.reserve(THREAD, fence, "k")).accepted
    assert (await ada.complete(first.reservation, "failed")).reason == "unknown_reservation"
    assert (await ada.reserve(THREAD, fence, "k")).reason == "duplicate"


async def test_a_send_never_completed_is_uncertain_until_someone_settles_it(team, ada, fence):
    in_flight = await ada.reserve(THREAD, fence, "in flight")
    assert (await team.operator.settle_send(in_flight.reservation, "failed")).reason == "in_flight"
    a, b, c = [(await ada.reserve(THREAD, fence, key, ttl_s=1)).reservation for key in "abc"]

    async def all_three():
        return len(await team.operator.uncertain_sends(CHANNEL)) == 3

    await eventually(all_three)
    assert [each.key for each in await ada.uncertain_sends()] == ["a", "b", "c"]
    assert (await team.operator.show_scope(CHANNEL)).uncertain == 3
    assert (await anext(ada.notices())).state == (await ada.reserve(THREAD, fence, "a")).reason == "uncertain"

    await team.operator.settle_send(a, "failed")
    await team.operator.settle_send(b, "sent")
    await ada.release_scope("slack:*", fence)
    assert (await ada.complete(c, "sent")).accepted
    fence = (await ada.claim(THREAD)).fence
    assert [(await ada.reserve(THREAD, fence, key)).reason for key in "abc"] == ["reserved", "duplicate", "duplicate"]
    assert (await team.operator.show_scope(CHANNEL)).uncertain == 0


async def test_an_alias_added_later_shares_the_keys_already_sent_under_it(team, ada):
    fence = (await ada.claim("slack:general")).fence
    await ada.reserve("slack:general/thread/1", fence, "open")
    await ada.complete((await ada.reserve("slack:general/thread/1", fence, "sent")).reservation)
    await ada.release_scope("slack:general", fence)
    await team.operator.protect(CHANNEL, owner="ada", aliases=["slack:general"])
    for key in ("open", "sent"):
        assert (await ada.guard("slack:C042/thread/1", key=key)).reason == "duplicate"


async def test_an_edit_needs_the_right_to_write_and_ones_own_message(team, ada):
    bob = await team.agent("bob")
    await team.operator.protect(CHANNEL, owner="ada", non_owner="hold")
    await ada.complete((await ada.guard(THREAD, key="k")).reservation)
    assert (await ada.guard(THREAD, key="k", edit=True)).accepted
    assert (await bob.guard(THREAD, key="k", edit=True)).refused
    await team.operator.protect(CHANNEL, owner="bob")
    assert (await bob.guard(THREAD, key="k", edit=True)).reason == "not_author"


async def test_a_held_send_joins_the_queue_and_its_release_lets_that_text_leave_once(team, ada):
    bob = await team.stock("bob")
    await team.operator.protect(CHANNEL, owner="ada", non_owner="hold")
    send = {"scope": THREAD, "fence": 0, "key": "k", "text": "/reset now"}
    held = await bob.call("scope.reserve", id="s1", **send)
    assert held["outcome"] == "held" and (await bob.call("scope.reserve", **send))["hold"] == held["hold"]
    [hold] = await team.operator.holds()
    assert (hold.kind, hold.id, hold.ref, hold.preview) == ("send", "s1", "slack:c042/thread/17", "\\/reset now")

    assert (await team.operator.release(hold.hold)).accepted
    assert (await bob.call("scope.reserve", **send | {"text": "something else"}))["outcome"] == "held"
    assert [(await bob.call("scope.reserve", **send))["reason"] for _ in range(2)] == ["released", "duplicate"]
    assert "reset" not in repr(await team.audit())


@pytest.mark.parametrize("when", ["before the release", "after the release"])
@pytest.mark.parametrize("change", ["owner_changed", "not_owner", "duplicate", "frozen"])
async def test_ownership_is_checked_again_for_a_held_send(team, ada, change, when):
    bob, operator = await team.agent("bob"), team.operator
    await team.add("cy")
    await operator.protect(CHANNEL, owner="ada", non_owner="hold")
    hold = (await bob.guard(THREAD, key="k", text="hi")).hold
    changes = {
        "owner_changed": lambda: operator.protect(CHANNEL, owner="cy"),
        "not_owner": lambda: operator.protect(CHANNEL, non_owner="deny"),
        "duplicate": lambda: ada.guard(THREAD, key="k"),
        "frozen": lambda: operator.freeze(scope=CHANNEL),
    }
    if when == "after the release":
        assert (await operator.release(hold)).accepted
    await changes[change]()
    if when == "before the release":
        settled = await operator.release(hold)
        assert (settled.reason, settled.state) == (change, "held" if change == "frozen" else "refused")
    assert not (await bob.guard(THREAD, key="k", text="hi")).accepted


async def test_new_threads_are_no_way_round_the_limit_on_holds(team, ada):
    bob = await team.agent("bob")
    await team.operator.protect(CHANNEL, owner="ada", non_owner="hold")
    await team.operator.set_limits(holds_per_pair=2)
    sends = [await bob.guard(f"{CHANNEL}/thread/{number}", key="k") for number in range(3)]
    assert [each.rule for each in sends] == ["scope.non_owner"] * 2 + ["limits.holds_per_pair"]
