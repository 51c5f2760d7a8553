"""A writer's lease on its tenant."""

from contextlib import aclosing

from peergate.home import Home
from peergate.store.database import key
from peergate.store.lease import Lease
from peergate.store.node import Node
from peergate.wire.addresses import parse_redis


async def test_a_commit_renews_a_lease_that_nothing_else_is_renewing(broker):
    async with aclosing(Node(parse_redis(Home(broker.home).local_redis_url))) as node:
        lease = await Lease.acquire(node, "unrenewed", "test")
        with broker.redis() as redis:
            redis.persist(name := key("unrenewed", "lease"))
            await lease.commit([])
            assert redis.pttl(name) > 0
