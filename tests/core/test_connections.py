import asyncio

from peergate.home import Home
from peergate.store.node import Node
from peergate.wire.addresses import parse_redis


async def test_overlapping_reads_give_every_connection_back(broker):
    node = Node(parse_redis(Home(broker.home).local_redis_url))
    try:
        for _ in range(5):
            # New connections are slow to come, so the first read ends while the others still wait for theirs.
            await node.pool.disconnect(inuse_connections=False)
            assert await asyncio.gather(*(node.read("PING") for _ in range(20))) == [b"PONG"] * 20
        assert node.pool._in_use_connections == {node._spare}
    finally:
        await node.aclose()
