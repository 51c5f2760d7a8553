from nats.errors import NoRespondersError

from peergate.bus import frames
from support.team import eventually

FLOOD = 40_000


async def test_a_long_flood_is_counted_in_full_and_ends_with_the_flood(team):
    await team.operator.set_limits(in_flight=5)
    ada, bob = await team.stock("ada"), await team.stock("bob")
    nowhere = f"peergate.reply.{team.tenant}.ada.unread".encode()
    ada.nc._transport.write(frames.encode(ada.subject("message.send").encode(), b"{", nowhere) * FLOOD)
    assert (await bob.send("ada"))["outcome"] == "accepted"

    async def all_counted():
        refused, failed = await team.audit(outcome="refused"), await team.audit(outcome="error")
        return sum(record.facts["count"] for record in refused) + len(failed) == FLOOD

    await eventually(all_counted, timeout=60)
    assert {notice["reason"] for notice in await ada.notices()} == {"too_many_in_flight"}
    assert (await ada.send("bob"))["outcome"] == "accepted"


async def test_nats_drops_a_hard_flooders_calls_for_a_while_and_nobody_elses(team):
    ada, bob = await team.stock("ada"), await team.stock("bob")

    async def fate():
        try:
            return (await ada.nc.request(ada.subject("broker.whoami"), timeout=1)) and "heard"
        except NoRespondersError:
            return "dropped"
        except TimeoutError:
            return "behind the flood"

    async def becomes(wanted):
        return await fate() == wanted

    async def flooded_until_muted():
        ada.nc._transport.write(frames.encode(ada.subject("message.send").encode(), b"{") * 120_000)
        await ada.nc.flush(30)
        return await team.audit(op="request.mute")

    [record] = await eventually(flooded_until_muted, timeout=60)
    assert (record.sender, record.reason, record.facts) == ("ada", "flooding", {"seconds": 10})
    await eventually(lambda: becomes("dropped"))
    assert (await bob.send("ada"))["outcome"] == "accepted"
    await eventually(lambda: becomes("heard"), timeout=30)
    assert not ada.errors
