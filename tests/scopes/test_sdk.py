import asyncio

import anyio
import pytest

import peergate.blocking
from peergate.client.ownership import Duplicate, LeaseLost, NotAccepted
from support.team import eventually

CHANNEL, THREAD = "slack:C042", "slack:C042/thread/17"


async def test_own_renews_itself_and_releases_at_the_end(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    async with ada.own(CHANNEL, ttl_s=2) as scope, scope.once(key="long", ttl_s=1, while_leased=True):
        await anyio.sleep(2.3)
        assert not await ada.uncertain_sends()
        with pytest.raises(NotAccepted, match="ada has the lease"):
            async with bob.own(THREAD):
                pytest.fail("two writers")
    assert (await bob.claim(CHANNEL)).accepted


async def test_once_runs_a_block_once_and_reports_how_it_ended(team):
    ada, posted = await team.agent("ada"), []
    async with ada.own(CHANNEL) as scope:
        async with scope.once(key="a") as send:
            send.failed()
        async with scope.once(key="a"):
            posted.append("a")
        with pytest.raises(TimeoutError):
            async with scope.once(key="b", scope=THREAD):
                raise TimeoutError
        for key, code in (("a", "duplicate"), ("b", "uncertain")):
            with pytest.raises(Duplicate) as raised:
                async with scope.once(key=key):
                    posted.append(key)
            assert raised.value.code == code
    assert posted == ["a"]


@pytest.mark.parametrize("cause", ["stale_fence", "frozen"])
async def test_the_block_is_cancelled_long_before_the_next_renewal_when_the_lease_is_lost(team, cause):
    ada = await team.agent("ada")
    with pytest.raises(LeaseLost) as raised, anyio.fail_after(20):
        async with ada.own(THREAD, ttl_s=600):
            await (team.operator.freeze(agent="ada") if cause == "frozen" else team.operator.take_over(CHANNEL))
            await anyio.sleep_forever()
    assert raised.value.decision.reason == cause


async def test_a_task_may_nest_its_own_leases_but_another_task_is_another_writer(team):
    ada = await team.agent("ada")
    entered = anyio.Event()

    async def other_task():
        await entered.wait()
        return await ada.claim(f"{CHANNEL}/thread/1")

    other = asyncio.create_task(other_task())
    async with ada.own(CHANNEL), ada.own(THREAD) as thread, thread.once(key="k"):
        entered.set()
        assert (await other).refused


async def test_waiters_get_the_lease_in_the_order_in_which_they_came(team):
    agents, order = [await team.agent(f"a{number}") for number in range(4)], []

    async def take_turn(agent):
        async with agent.own(CHANNEL, wait=True):
            order.append(agent.name)

    async def waiting(count):
        return len((await team.operator.show_scope(CHANNEL)).waiting) == count

    async with anyio.create_task_group() as tasks, agents[0].own(CHANNEL):
        assert (await agents[1].claim(CHANNEL, wait=0.1)).reason == "queued" and await waiting(0)
        for count, agent in enumerate(reversed(agents), 1):
            tasks.start_soon(take_turn, agent)
            await eventually(lambda count=count: waiting(count))
    assert order == ["a3", "a2", "a1", "a0"]


async def test_a_block_goes_on_after_handing_over_and_can_send_no_more(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    async with ada.own(CHANNEL) as scope:
        assert (await scope.hand_over("bob")).accepted
        assert (await bob.claim(CHANNEL)).accepted
        with pytest.raises(NotAccepted):
            async with scope.once(key="k"):
                pytest.fail("sent after the handover")
    assert (await ada.show_scope(CHANNEL)).writer == "bob"


@pytest.mark.parametrize("verdict", ["release", "deny"])
async def test_a_held_send_can_wait_for_the_operator(team, verdict):
    await team.add("ada")
    bob = await team.agent("bob")
    await team.operator.protect(CHANNEL, owner="ada", non_owner="hold")

    async def post():
        async with bob.once(THREAD, key="k", text="hi", wait=30):
            return "posted"

    task = asyncio.create_task(post())
    [hold] = await eventually(team.operator.holds)
    await getattr(team.operator, verdict)(hold.hold)
    [result] = await asyncio.gather(task, return_exceptions=True)
    assert getattr(result, "code", result) == ("posted" if verdict == "release" else "denied")


async def test_a_blocking_script_owns_and_sends_once(team):
    creds, posted = await team.add("ada"), []

    def script():
        with peergate.blocking.connect(creds, url=team.broker.url, project=None) as ada, ada.own(CHANNEL) as scope:
            for _ in range(2):
                with scope.once(key="k"):
                    posted.append(scope.scope)

    with pytest.raises(Duplicate):
        await anyio.to_thread.run_sync(script)
    assert posted == ["slack:c042"]
