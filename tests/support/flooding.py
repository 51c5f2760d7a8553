"""A flood that goes on, from a stock client."""

import contextlib

import nats

from peergate.bus import frames
from support.team import eventually


async def flood_until_muted_twice(team, name):
    client = await team.stock(name)

    async def muted_twice():
        with contextlib.suppress(nats.errors.Error, OSError, RuntimeError):
            client.nc._transport.write(frames.encode(client.subject("message.send").encode(), b"{") * 20_000)
            await client.nc.flush(5)
        return [record for record in await team.audit(op="request.mute") if record.sender == name][1:]

    [record] = await eventually(muted_twice, timeout=30)
    return client, record
