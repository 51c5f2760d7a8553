import shutil
import signal

import anyio
import pytest

import peergate
from peergate.client.ownership import LeaseLost

CHANNEL = "slack:C042"


async def test_policies_keys_leases_and_freezes_outlive_a_crash(own_team):
    ada, bob, cy = [await own_team.agent(name) for name in ("ada", "bob", "cy")]
    await own_team.operator.protect(CHANNEL, owner="ada")
    fence = (await ada.claim(f"{CHANNEL}/thread/1", ttl_s=600)).fence
    await ada.reserve(f"{CHANNEL}/thread/1", fence, "open")
    await ada.complete((await ada.reserve(f"{CHANNEL}/thread/1", fence, "sent")).reservation)
    await own_team.operator.freeze(agent="cy")
    await anyio.to_thread.run_sync(own_team.broker.restart, signal.SIGKILL)

    assert (await bob.claim(CHANNEL)).reason == "not_owner"
    assert (await ada.claim(CHANNEL)).reason == "scope_taken"
    assert {(await ada.reserve(f"{CHANNEL}/thread/1", fence, key)).reason for key in ("open", "sent")} == {"duplicate"}
    assert (await cy.send("ada", "hello")).reason == "frozen"


async def test_with_the_broker_gone_nothing_is_sent_and_with_its_data_gone_fences_still_rise(own_broker):
    async def new_agent():
        async with peergate.operate(own_broker.operator_creds) as operator:
            return peergate.connect(await operator.add_agent("ada"), url=own_broker.url, project=None, timeout=3)

    async with await new_agent() as ada:
        with pytest.raises(LeaseLost, match="could not be renewed"):
            async with ada.own(CHANNEL, ttl_s=2) as scope:
                await anyio.to_thread.run_sync(own_broker.stop)
                async with scope.once(key="k"):
                    pytest.fail("sent with no broker")
    [data] = {path.parent for path in own_broker.home.rglob("appendonlydir")}
    shutil.rmtree(data / "appendonlydir")
    # With its checkpoints, the broker would notice the loss and refuse to start.
    shutil.rmtree(own_broker.home / "audit", ignore_errors=True)
    own_broker.start()
    async with await new_agent() as ada:
        assert (await ada.claim(CHANNEL)).fence > scope.fence
        assert (await ada.reserve(CHANNEL, scope.fence, "k")).reason == "stale_fence"
