import asyncio
import contextlib
import json
import os
import signal
from functools import partial

import pytest
from nats.errors import NoRespondersError

import peergate
from peergate.bus import frames
from support.flooding import flood_until_muted_twice
from support.team import eventually

LARGE = json.dumps({"to": "nobody", "text": "x" * 250_000}).encode()
FLOODS = {
    "requests": ("message.send", b"{", 20_000),
    "any subject": ("a.b.c.d.e", b"", 20_000),
    "acknowledgements": ("ack.1", b"", 100_000),
    "large requests": ("message.send", LARGE, 200),
}


async def heard(client):
    try:
        return await client.nc.request(client.subject("broker.whoami"), timeout=1)
    except NoRespondersError, TimeoutError:
        return False


async def test_a_burst_past_the_limit_is_counted_in_full_and_not_muted(team):
    await team.operator.set_limits(in_flight=5)
    ada, bob = await team.stock("ada"), await team.stock("bob")
    ada.nc._transport.write(frames.encode(ada.subject("message.send").encode(), b"{") * 900)
    assert (await bob.send("ada"))["outcome"] == "accepted"

    async def all_counted():
        refused, failed = await team.audit(outcome="refused"), await team.audit(outcome="error")
        return sum(record.facts["count"] for record in refused) + len(failed) == 900

    await eventually(all_counted)
    assert {notice["reason"] for notice in await ada.notices()} == {"too_many_in_flight", "invalid_request"}
    assert (await ada.send("bob"))["outcome"] == "accepted"


@pytest.mark.parametrize("kind", FLOODS)
async def test_nats_drops_a_flooders_calls_for_a_second_and_nobody_elses(team, kind):
    ada, bob = await team.stock("ada"), await team.stock("bob")
    op, payload, count = FLOODS[kind]
    notices = await ada.listen("notice")

    async def flooded_until_muted():
        ada.nc._transport.write(frames.encode(ada.subject(op).encode(), payload) * count)
        await ada.nc.flush(30)
        assert (await bob.call("broker.whoami"))["name"] == "bob"
        return await team.audit(op="request.mute")

    record = (await eventually(flooded_until_muted, timeout=30))[0]
    assert (record.sender, record.reason, record.facts) == ("ada", "flooding", {"seconds": 1})
    assert (await bob.send("ada"))["outcome"] == "accepted"
    await eventually(lambda: heard(ada))
    assert "flooding" in [json.loads((await notices.next_msg()).data)["reason"] for _ in range(notices.pending_msgs)]
    assert not ada.errors


async def admitted(team, name):
    with contextlib.suppress(peergate.Revoked):
        return await team.agent(name)


async def test_a_flood_that_goes_on_suspends_a_credential_across_a_restart_and_its_end_lifts_no_revocation(own_team):
    team = own_team
    for name in ("eve", "ada"):
        client, record = await flood_until_muted_twice(team, name)
        assert record.facts == {"seconds": 30, "suspended": True}
        await eventually(lambda client=client: client.nc.is_closed)
    await team.operator.revoke_agent("eve")
    revoked = team.creds.pop("eve")
    assert await heard(await team.stock("eve"))
    team.broker.restart()
    assert (await (await team.agent("bob")).send("ada", "meanwhile")).accepted
    assert not await admitted(team, "ada")

    ada = await eventually(partial(admitted, team, "ada"), timeout=45)
    assert [message.text for message in await ada.unread()] == ["meanwhile"]
    team.creds["eve"] = revoked
    assert not await admitted(team, "eve")


async def test_an_operator_who_floods_is_muted_and_stays_connected(team):
    team.keep("second", (await (await team.stock("operator")).call("operator.add", name="second"))["creds"])
    client, record = await flood_until_muted_twice(team, "second")
    assert record.facts == {"seconds": 30}
    with pytest.raises(NoRespondersError):
        await client.call("broker.whoami")


async def test_acknowledging_a_full_inbox_at_once_is_no_flood(team):
    await team.operator.set_limits(pair_burst=5000)
    ada, bob = await team.stock("ada"), await team.stock("bob")
    for start in range(0, 3200, 64):
        lines = [b'{"to":"bob","text":"%d"}' % n for n in range(start, start + 64)]
        await ada.nc.request(ada.subject("batch.message.send"), b"\n".join(lines), timeout=15)
    await ada.call("broker.whoami")
    bob.nc._transport.write(b"".join(frames.encode(bob.subject(f"ack.{n}").encode(), b"+ACK") for n in range(1, 3201)))
    assert await bob.messages() == []
    assert not await team.audit(op="request.mute")


async def test_a_client_that_waits_for_its_large_refusals_is_not_muted(team):
    ada, _ = await team.agent("ada"), await team.add("bob")
    await team.operator.set_inbound("bob", "refuse")
    receipts = await asyncio.gather(*(ada.send("bob", f"{n} " + "x" * 200_000) for n in range(150)))
    assert all(receipt.refused for receipt in receipts)
    assert not await team.audit(op="request.mute")


async def test_a_burst_of_five_thousand_is_answered_and_late_acknowledgements_are_forgiven(team):
    ada = await team.stock("ada")
    asks = (ada.nc.request(ada.subject("broker.whoami"), timeout=30) for _ in range(5000))
    answers = [json.loads(answer.data) for answer in await asyncio.gather(*asks)]
    assert {answer.get("name") or answer["error"]["code"] for answer in answers} <= {"ada", "too_many_in_flight"}
    bob = await team.stock("bob")
    bob.nc._transport.write(b"".join(frames.encode(bob.subject(f"ack.{n}").encode(), b"") for n in range(10_000)))
    assert await heard(bob)
    assert not await team.audit(op="request.mute")


async def test_everyone_is_heard_once_after_nats_is_lost_during_a_mute(own_team):
    team = own_team
    ada, bob, eve = await team.agent("ada"), await team.agent("bob"), await team.stock("eve")

    async def flooded_until_muted():
        eve.nc._transport.write(frames.encode(eve.subject("ack.9").encode(), b"") * 60_000)
        await eve.nc.flush(30)
        return await team.audit(op="request.mute")

    await eventually(flooded_until_muted, timeout=30)
    os.kill(team.broker.pid("nats"), signal.SIGKILL)
    assert (await ada.send("bob", "one")).accepted
    for name in ("ada", "eve", "new"):
        client = await team.stock(name)
        await eventually(partial(heard, client))
        assert (await client.send("bob", name))["outcome"] == "accepted"
    assert [each.text for each in await bob.unread()] == ["one", "ada", "eve", "new"]
