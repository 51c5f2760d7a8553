"""Listings that the broker answers from a kept view, from an index, or a part at a time."""

import asyncio
import json

import pytest

import peergate
from peergate.wire.errors import Conflict

MANY = 230
"""Enough for a view to be kept."""
READ = {"tool": "Read", "args": {"file_path": "/srv/notes.md"}}


async def many(request, count=MANY):
    return await asyncio.gather(*map(request, range(count)))


async def listed(client, op, name, key, **fields):
    page = await client.call(op, **fields)
    return [row[key] for row in page[name]], page["total"]


async def propose(agent, number, executor="bob", tool="Write"):
    return (await agent.propose("Ready.", tool, {"file_path": f"/{number}"}, executor=executor)).proposal


async def test_the_newest_actions_follow_what_begins_and_ends(team):
    ada, bob, operator = [await team.stock(name) for name in ("ada", "bob", "operator")]
    runs = [(await ada.call("action.begin", action=READ))["run"] for _ in range(MANY)]
    for client in (ada, operator):
        assert await listed(client, "action.list", "runs", "run", limit=2) == (runs[-2:], MANY)
    await ada.call("action.finish", run=runs.pop(), outcome="succeeded")
    other = (await bob.call("action.begin", action=READ))["run"]
    assert await listed(ada, "action.list", "runs", "run", limit=2) == (runs[-2:], MANY - 1)
    assert await listed(operator, "action.list", "runs", "run", limit=2) == ([runs[-1], other], MANY)
    assert await listed(operator, "action.list", "runs", "run", prefix=other[:10]) == ([other], 1)
    assert await listed(ada, "action.list", "runs", "run", prefix=other[:10]) == ([], 0)


async def test_the_newest_grants_follow_revocations_and_are_not_shown_to_a_new_agent_of_the_name(team):
    ada, bob, operator = await team.agent("ada"), await team.stock("bob"), await team.stock("operator")
    grants = [(await team.operator.approve(await propose(ada, n))).grant for n in range(MANY)]
    for left in (MANY, MANY - 1):
        for client in (bob, operator):
            assert await listed(client, "grant.list", "grants", "grant", limit=2, state="unspent") == (
                grants[-2:],
                left,
            )
        await team.operator.revoke_grant(grants.pop())
    assert (await bob.call("grant.list", state=None))["total"] == MANY
    await team.operator.revoke_agent("bob")
    team.keep("bob", (await operator.call("agent.add", name="bob"))["creds"])
    assert await listed(await team.stock("bob"), "grant.list", "grants", "grant", state=None) == ([], 0)


async def test_the_oldest_reservations_follow_their_states_and_an_agent_sees_none_in_flight(team):
    ada, stock, operator = await team.agent("ada"), await team.stock("ada"), await team.stock("operator")
    fence = (await ada.claim("slack:c1", ttl_s=600)).fence
    made = [(await ada.reserve(f"slack:c1/{n % 2}", fence, f"key-{n}")).reservation for n in range(MANY)]

    def oldest(client, **fields):
        return listed(client, "scope.reservations", "reservations", "reservation", limit=2, **fields)

    assert await oldest(operator) == (made[:2], MANY)
    assert await oldest(operator, scope="slack:c1/1") == (made[1:4:2], MANY // 2)
    assert await oldest(stock) == await oldest(stock, prefix=made[0]) == ([], 0)
    await ada.complete(made[1], "sent")
    await ada.complete(made[5], "uncertain")
    assert await oldest(operator) == (made[0:3:2], MANY - 1)
    assert await oldest(operator, scope="slack:c1/1") == (made[3:6:2], MANY // 2 - 1)
    assert await oldest(stock) == await oldest(operator, prefix=made[5][:12]) == ([made[5]], 1)


async def test_a_gatekeepers_long_queue_follows_its_gates_the_policy_and_its_own_tree(team):
    await team.operator.set_limits(holds_per_pair=1000)
    ada, keeper, stock = await team.agent("ada"), await team.agent("keeper"), await team.stock("keeper")
    await team.add("bob")
    policy = {"classes": {"paint": "low"}, "tools": {"Paint": {"classes": ["write", "paint"]}}}
    operator = await team.stock("operator")
    assert "error" not in await operator.call("policy.apply", policy=policy)
    await team.operator.set_capabilities("keeper", gate=["write"])
    await many(lambda n: propose(ada, n))
    await propose(ada, 0, tool="Paint")

    async def total():
        return (await stock.call("proposal.list"))["total"]

    assert await total() == MANY + 1
    await propose(ada, "theirs", executor=(await keeper.delegate("Help.", tools=["Write"])).name)
    await propose(ada, "more")
    assert await total() == MANY + 2
    await operator.call("policy.apply", policy=policy | {"classes": {"paint": "high"}})
    assert await total() == MANY + 1
    await team.operator.set_capabilities("keeper", gate=["paint"])
    assert await total() == 0


async def test_holds_are_found_by_the_start_of_either_id_and_the_status_has_the_oldest(team):
    await team.operator.set_limits(pair_burst=1000, holds_per_pair=1000)
    ada, operator = await team.agent("ada"), await team.stock("operator")
    await team.add("bob", permission_mode="bypass")
    await many(lambda n: ada.send("bob", f"Note {n}.", id=f"note-{n}"))
    held = await team.operator.holds()
    assert await team.operator.holds(prefix=held[7].hold[:11]) == [held[7]]
    for oldest in held[:2]:
        status = await operator.call("broker.status")
        assert status["oldest_hold_at"] == (await operator.call("hold.show", hold=oldest.hold))["hold"]["held_at"]
        await team.operator.deny(oldest.hold)
    await ada.send("bob", "Hello.", id="note-22é")
    found = [each.id for each in await team.operator.holds(prefix="note-22")]
    assert sorted(found) == ["note-22", *(f"note-22{n}" for n in range(10)), "note-22é"]
    assert [each.id for each in await team.operator.holds(message="note-22")] == ["note-22"]


async def test_a_delegation_is_found_by_its_start_or_name_only_by_those_above_it(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    one, other = await ada.delegate("One."), await ada.delegate("Other.")
    async with peergate.connect(one.creds, url=team.broker.url, project=None) as lead:
        below = await lead.delegate("Below.")
    for typed in (one.delegation[:9], one.name):
        for client in (ada, team.operator):
            assert [each.name for each in await client.delegations(prefix=typed)] == [one.name]
        assert await bob.delegations(prefix=typed) == []
    cancelled = await team.cli("delegation", "cancel", one.delegation[:9], "--json")
    assert json.loads(cancelled.stdout)["ended"] == [one.name, below.name]
    assert [each.name for each in await ada.delegations(active=True)] == [other.name]


async def test_an_answer_of_many_parts_is_whole_and_in_order_and_lets_a_later_request_by(team):
    operator, names = await team.stock("operator"), sorted(f"agent-{n}" for n in range(1100))
    await team.operator.protect("slack:c1", owner=(await team.agent("ada")).name)
    for op, field, fields in (
        ("agent.add", "name", {}),
        ("adapter.declare", "agent", {"runtime": "hermes", "surfaces": ["slack"]}),
        ("capability.set", "agent", {"record": False}),
    ):
        for some in (names[550:], names[:550]):
            await asyncio.gather(*(operator.call(op, **{field: name}, **fields) for name in some))
    await operator.call("adapter.declare", agent="ada", runtime="hermes", surfaces=["discord"])
    assert [each.agent for each in await team.operator.adapters()] == ["ada", *names]
    assert [each["agent"] for each in (await operator.call("capability.list"))["agents"]] == names

    answered = []

    async def ask(op, **fields):
        answered.append(await operator.call(op, **fields))

    await asyncio.gather(ask("scope.show", scope="slack:c1"), ask("broker.whoami"))
    found = [(each["adapter"]["agent"], each["reason"]) for each in answered[1]["publishers"]]
    assert found == [(name, "not_owner") for name in names]


async def test_only_observing_policies_are_listed_as_observed_with_what_they_would_block(team):
    bob, operator = await team.agent("bob"), await team.stock("operator")
    await team.add("ada")
    for scope, mode in (("slack:c", "observe"), ("slack:b", "enforce"), ("slack:a", "observe")):
        await team.operator.protect(scope, owner="ada", mode=mode)
        await bob.guard(f"{scope}/1")
    found = [(each.scope, [seen.agent for seen in each.observed]) for each in await team.operator.scopes(observed=True)]
    assert found == [("slack:a", ["bob"]), ("slack:c", ["bob"])]
    assert (await operator.call("scope.list", observed=True, limit=1))["more"]
    page = await operator.call("scope.list", observed=True, limit=1, after="slack:a")
    assert ([each["scope"] for each in page["scopes"]], page["more"]) == (["slack:c"], False)


async def test_an_alias_is_refused_for_what_lies_inside_it_and_not_for_names_that_only_start_alike(team):
    await team.operator.protect("slack:policy/1")
    await team.operator.protect("slack:other", aliases=["slack:alias/1"])
    await team.operator.freeze(scope="slack:freeze/1")
    for taken in ("slack:policy", "slack:alias", "slack:freeze"):
        for alias in (taken, f"{taken}/1"):
            with pytest.raises(Conflict):
                await team.operator.protect("slack:new", aliases=[alias])
        assert (await team.operator.protect("slack:new", aliases=[taken[:-1]])).aliases == (taken[:-1],)
