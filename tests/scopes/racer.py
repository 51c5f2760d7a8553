"""One contender of `race.py`: it answers events in shared threads, by posting to a sink that checks nothing."""

import asyncio
import contextlib
import os
import random
import sys
import time
from urllib.parse import urlencode

import peergate
from peergate.client.ownership import Duplicate, LeaseLost, NotAccepted

THREADS = 4


async def post(port, **fields):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        writer.write(f"POST /?{urlencode(fields)}&pid={os.getpid()} HTTP/1.0\r\nContent-Length: 0\r\n\r\n".encode())
        return (await reader.readline()).split()[1] == b"200"
    finally:
        writer.close()


async def answer(owned, thread, key, port, chance):
    with contextlib.suppress(Duplicate):
        async with owned.once(key=key, scope=thread, ttl_s=2) as send:
            # The gaps in which a pause or a kill does the most harm.
            await asyncio.sleep(chance.random() * 0.01)
            if not await post(port, scope=thread, key=key, reservation=send.decision.reservation):
                send.failed()
            await asyncio.sleep(chance.random() * 0.01)


async def careless(agent, scope, thread, key, port, chance):
    """Keeps no clock and never renews, so that only the broker stands between a stale fence and the sink."""
    claimed = await agent.claim(scope, ttl_s=1, wait=1)
    if claimed.accepted:
        await post(port, holding=scope)
        for _ in range(3):
            await asyncio.sleep(chance.random() * 0.02)
            reserved = await agent.reserve(thread, claimed.fence, name := key(), ttl_s=2)
            if reserved.accepted:
                sent = await post(port, scope=thread, key=name, reservation=reserved.reservation)
                await agent.complete(reserved.reservation, "sent" if sent else "failed")
        await agent.release_scope(scope, claimed.fence)


async def connect(stack, creds):
    """A process may start while the broker is being restarted."""
    while True:
        with contextlib.suppress(peergate.Unavailable):
            return await stack.enter_async_context(peergate.connect(creds, project=None))
        await asyncio.sleep(0.2)


async def main(creds, port, seed):
    chance = random.Random(seed)

    def key():
        """Everyone sees the same events: ten a second, each worth answering for a while."""
        return f"event-{int(time.time() * 10) - chance.randrange(10)}"

    async with contextlib.AsyncExitStack() as stack:
        agent = await connect(stack, creds)
        await post(port, ready=seed)
        while True:
            thread = f"slack:c1/thread/{chance.randrange(THREADS)}"
            scope = "slack:c1" if chance.random() < 0.03 else thread
            with contextlib.suppress(NotAccepted, LeaseLost, peergate.Unavailable):
                if chance.random() < 0.5:
                    await careless(agent, scope, thread, key, port, chance)
                else:
                    async with agent.own(scope, ttl_s=1, wait=1) as owned:
                        await post(port, holding=scope)
                        for _ in range(3):
                            await answer(owned, thread, key(), port, chance)
            await asyncio.sleep(chance.random() * 0.2)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
