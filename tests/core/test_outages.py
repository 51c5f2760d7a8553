import asyncio
import itertools
import os
import random
import signal

import anyio
import nats.errors
import pytest

from peergate.wire.chain import Chain
from support.team import Stock, eventually


async def test_everything_acknowledged_survives_kill_9(own_team):
    team = own_team
    ada, bob, _ = await team.stock("ada"), await team.stock("bob"), await team.stock("eve")
    await team.add("root", permission_mode="bypass")
    receipt, held = await ada.send("bob", "kept", id="1"), await ada.send("root", "held")
    await ada.send("bob", "read")
    await bob.call("inbox.ack", seqs=[2])
    await bob.call("topic.join", topic="#news")
    await bob.call("inbound.set", agent="bob", sender="root", mode="refuse")
    lease = await ada.call("scope.claim", scope="slack:C1", ttl_ms=120_000)
    await team.operator.revoke_agent("eve")
    for server in ("redis", "nats"):
        os.kill(team.broker.pid(server), signal.SIGKILL)
    await anyio.to_thread.run_sync(team.broker.restart, signal.SIGKILL)

    ada, bob, root = await team.stock("ada"), await team.stock("bob"), await team.stock("root")
    assert await ada.send("bob", "kept", id="1") == receipt
    assert (await ada.send("#news", "after"))["recipients"][0]["seq"] == 3
    assert [message["text"] for message in await bob.messages()] == ["kept", "after"]
    assert (await root.send("bob"))["outcome"] == "refused"
    assert (await team.operator.release(held["hold"])).accepted
    assert (await bob.call("scope.claim", scope="slack:C1"))["outcome"] == "refused"
    assert (await ada.call("scope.renew", scope="slack:C1", fence=lease["fence"]))["outcome"] == "accepted"
    with pytest.raises(nats.errors.Error):
        await Stock(team.tenant, "eve").open(team.broker.url, team.creds["eve"])
    chain = Chain()
    for record in await team.audit():
        chain.verify(record)


async def test_with_redis_stalled_nothing_is_delivered_or_accepted(own_team):
    team = own_team
    ada, bob = await team.stock("ada"), await team.stock("bob")
    live, redis = await bob.listen(), team.broker.pid("redis")
    os.kill(redis, signal.SIGSTOP)
    try:
        for text in ("in flight", "during the outage"):
            assert (await ada.send("bob", text))["error"]["code"] == "unavailable"
        assert live.pending_msgs == 0
    finally:
        os.kill(redis, signal.SIGCONT)

    async def accepted():
        return (await ada.send("bob", "afterwards", id="again")).get("outcome") == "accepted"

    await eventually(accepted)
    assert [message["text"] for message in await bob.messages()] == ["afterwards"]


async def test_the_sdk_rides_out_a_crash_with_nothing_lost_repeated_or_reordered(own_team):
    team = own_team
    await team.operator.set_limits(pair_burst=10_000)
    ada, bob = await team.agent("ada"), await team.agent("bob")
    total, received = 1500, []

    async def send_all():
        receipts = await asyncio.gather(*(ada.send("bob", str(number)) for number in range(total)))
        assert all(receipt.accepted for receipt in receipts)

    with anyio.fail_after(90):
        async with anyio.create_task_group() as tasks:
            inbox = bob.inbox()
            tasks.start_soon(send_all)
            async for message in inbox:
                received.append(message.text)
                if len(received) == 1:
                    team.broker.process.kill()
                    await anyio.to_thread.run_sync(team.broker.restart, signal.SIGKILL)
                if len(received) == total:
                    break
    assert received == [str(number) for number in range(total)]


async def test_the_sdk_finds_a_last_delivery_that_was_lost(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    await ada.send("bob", "first")
    inbox = bob.inbox()
    await anext(inbox)
    bob.connection.on_mail.clear()
    await ada.send("bob", "never published to this client")
    with anyio.fail_after(15):
        assert (await anext(inbox)).text == "never published to this client"


async def test_ids_in_any_order_are_still_recognised_after_a_restart(own_team):
    await own_team.operator.set_limits(pair_burst=10_000)
    ada, bob = await own_team.agent("ada"), await own_team.agent("bob")
    rng = random.Random(7)
    ids = sorted({"".join(rng.choices("01 é~", k=rng.choice([1, 2, 3, 20]))) for _ in range(200)})

    async def send_all(some):
        return {id: await ada.send("bob", repr(id), id=id) for id in rng.sample(some, len(some))}

    first = await send_all(ids[::2])
    await anyio.to_thread.run_sync(own_team.broker.restart)
    assert first.items() <= (await send_all(ids)).items()
    await send_all(ids)
    assert len(await bob.unread(limit=1000)) == len(ids)


async def test_a_caller_that_never_pauses_is_answered_and_never_heard_twice_across_an_outage(own_team):
    team = own_team
    await team.operator.set_limits(pair_burst=10**6, inbox_depth=10**6)
    ada, bob = await team.stock("ada"), await team.agent("bob")
    numbers, accepted, excused = itertools.count(), [], []

    async def keep_sending():
        while True:
            answer = await ada.send("bob", text := str(next(numbers)))
            (accepted if answer.get("outcome") == "accepted" else excused).append(text)

    async with anyio.create_task_group() as tasks:
        for _ in range(8):
            tasks.start_soon(keep_sending)
        for _ in range(2):
            await eventually(lambda: len(accepted) > 50)
            os.kill(team.broker.pid("redis"), signal.SIGKILL)
            await eventually(lambda: excused)
            await eventually(lambda: int(accepted[-1]) > int(excused[-1]) + 50, timeout=30)
            excused.clear()
        tasks.cancel_scope.cancel()
    texts, after = [], 0
    while page := await bob.unread(after=after, limit=1000):
        texts, after = texts + [each.text for each in page], page[-1].seq
    assert len(texts) == len(set(texts)) and set(accepted) <= set(texts)
