import asyncio

import peergate
from peergate.home import Home
from peergate.store.node import Node
from peergate.wire.addresses import parse_redis
from peergate.wire.ops.identity import ADD_TENANT, Named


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


async def test_the_writer_goes_on_when_redis_forgets_its_script_or_drops_its_connection(own_team):
    team = own_team
    await team.operator.set_limits(pair_burst=1000)
    ada, bob = await team.stock("ada"), await team.stock("bob")
    with team.broker.redis() as redis:
        term = redis.hget(f"pg:{{{team.tenant}}}:head", "term")
        for turn in range(6):
            sends = [asyncio.ensure_future(ada.send("bob", f"{turn} {n}", id=f"{n}-{turn}")) for n in range(100)]
            await sends[0]
            redis.script_flush() if turn % 2 else redis.client_kill_filter(_type="normal")
            assert {receipt["outcome"] for receipt in await asyncio.gather(*sends)} == {"accepted"}
            await asyncio.sleep(0.3)
        assert redis.hget(f"pg:{{{team.tenant}}}:head", "term") == term
    assert [each["text"] for each in await bob.messages()] == [f"{turn} {n}" for turn in range(6) for n in range(100)]


async def test_many_tenants_share_a_bounded_number_of_connections(own_broker):
    async with peergate.operate(own_broker.operator_creds) as admin:
        for number in range(130):
            await admin.call(ADD_TENANT, Named(name=f"x{number}"))
    with own_broker.redis() as redis:
        assert redis.info("clients")["connected_clients"] <= 64 + 32 + 1
