import signal
from decimal import Decimal
from fractions import Fraction

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

import peergate
from peergate.rules import budget
from peergate.wire.ops.identity import UPDATE_AGENT, UpdateAgent
from support.children import child_of


async def test_fifty_children_race_for_one_budget(team):
    ada = await team.agent("ada", budget=10)
    await team.operator.set_limits(delegation_children=25)
    children = [await child_of(team, ada) for _ in range(25)]
    children += [await child_of(team, parent) for parent in list(children)]
    work = []

    async def worker(child):
        while (await child.spend(0.1)).accepted:
            work.append(child.name)

    async with anyio.create_task_group() as tasks:
        for child in children:
            tasks.start_soon(worker, child)
    assert len(work) == 100 and len(set(work)) > 1
    last = await ada.spend(0.000001)
    assert (last.reason, last.spent, last.remaining) == ("budget_exhausted", 10, 0)


async def test_a_cap_binds_a_whole_branch_and_the_root_binds_every_cap(team):
    ada = await team.agent("ada", budget=10)
    child = await child_of(team, ada, budget=3)
    grandchild, greedy = await child_of(team, child, budget=100), await child_of(team, ada, budget=100)
    assert (grandchild.given.budget, greedy.given.budget) == (3, 10)
    assert (await grandchild.spend(2)).remaining == 1
    await team.operator.call(UPDATE_AGENT, UpdateAgent(name=child.name, budget=50))
    assert (await child.spend(2)).refused
    await ada.cancel_delegation(child.given.delegation)
    assert (await greedy.spend(9)).refused and (await greedy.spend(7)).accepted
    await team.operator.call(UPDATE_AGENT, UpdateAgent(name="ada", budget=5))
    assert (await greedy.spend(0.5)).remaining == 0


async def test_a_bad_amount_changes_nothing_and_a_retry_spends_once(team):
    ada = await team.stock("ada", budget=0.3)
    for amount in (b"-1", b"-1e-9", b"NaN", b"Infinity", b"1e999", b"1e300", b'"NaN"', b'"0.1"', b"true", b"null"):
        answer = await ada.raw("delegation.spend", b'{"amount":%s}' % amount)
        assert "error" in answer or answer["outcome"] == "refused", amount
    for id in "aabc":
        answer = await ada.call("delegation.spend", amount=0.1, id=id)
        assert answer["outcome"] == "accepted"
    assert answer["remaining"] == 0
    assert (await ada.call("delegation.spend", amount=5e-324))["outcome"] == "refused"


@pytest.mark.parametrize("number", [float("nan"), float("inf")])
async def test_a_number_that_json_lacks_is_never_sent_as_no_limit(team, number):
    ada = await team.agent("ada")
    for attempt in (ada.delegate("x", budget=number), ada.spend(number), ada.remember("x", retention_s=number)):
        with pytest.raises(peergate.InvalidRequest, match="finite"):
            await attempt


async def test_what_was_given_and_spent_survives_a_crash(own_team):
    ada = await own_team.agent("ada", budget=1)
    child = await child_of(own_team, ada, "Carry on", budget=0.7)
    await child.spend(0.6)
    await anyio.to_thread.run_sync(own_team.broker.restart, signal.SIGKILL)
    assert (await child.spend(0.2)).refused and (await child.spend(0.1)).accepted
    assert (await ada.spend(0)).remaining == 0.3
    assert (await child.bundle()).task.instructions == "Carry on"


@given(st.floats(0, 2**53), st.lists(st.floats()))
def test_no_run_of_amounts_passes_the_cap(cap, amounts):
    spent, total = Decimal(0), Fraction(0)
    for amount in amounts:
        fits = 0 <= amount < 2**53 and total + Fraction(repr(amount)) <= Fraction(repr(cap))
        assert budget.decide([budget.Purse("ada", cap, spent)], amount).accepted == fits
        if fits:
            spent, total = budget.plus(spent, amount), total + Fraction(repr(amount))
    assert Fraction(spent) == total
