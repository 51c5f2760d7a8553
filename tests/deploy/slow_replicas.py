"""Several replicas on a NATS cluster. `./dev test-cluster` runs these."""

import asyncio
import itertools
import json
import signal
import time
from collections import Counter
from contextlib import asynccontextmanager, suppress

import anyio
import nats
import pytest

import peergate
from peergate.client import proof
from peergate.wire.errors import Revoked, Unavailable
from support.deployment import Deployment, until
from support.team import Stock, eventually

TAKEOVER_S = 5


@pytest.fixture
def site(tmp_path):
    with Deployment(tmp_path / "home", nats=3, env={"PEERGATE_AUDIT_KEEP": "20"}) as running:
        yield running


@asynccontextmanager
async def relay(port):
    """Forwards a loopback port until `cut` is set. Then it closes every connection, old and new."""
    cut = asyncio.Event()

    async def pump(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)

    async def forward(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        steps = [cut.wait(), *([] if cut.is_set() else [pump(reader, far_writer), pump(far_reader, writer)])]
        _, pending = await asyncio.wait(map(asyncio.ensure_future, steps), return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
        writer.close()
        far_writer.close()

    server = await asyncio.start_server(forward, "127.0.0.1", 0)
    try:
        yield server.sockets[0].getsockname()[1], cut
    finally:
        cut.set()
        server.close()


async def stock(site, team, name, node=0):
    return await Stock(team.tenant, name).open(site.url.split(",")[node], await team.add(name))


async def test_tenants_spread_and_a_dead_replicas_are_taken_over_in_time(site, new_team):
    site.serve("a")
    teams = [await new_team(site) for _ in range(5)]
    site.serve("b")
    site.serve("c")
    tenants = ["main", *(team.tenant for team in teams)]
    until(lambda: Counter(map(site.writer, tenants)) == {"a": 2, "b": 2, "c": 2})
    team = next(team for team in teams if site.writer(team.tenant) == "b")
    ada = await team.agent("ada")
    await team.add("bob")
    for number in range(40):
        await ada.send("bob", f"before {number}")
    site.stop("b")
    killed = time.monotonic()
    assert (await ada.send("bob", "after")).outcome == "accepted"
    assert time.monotonic() - killed < TAKEOVER_S
    until(lambda: Counter(map(site.writer, tenants)) == {"a": 3, "c": 3})
    assert (await proof.verify(team.operator)).records > 40


async def test_a_paused_writer_is_replaced_and_writes_nothing_when_it_wakes(site, new_team):
    site.serve("a")
    team = await new_team(site)
    site.serve("b")
    old = until(
        lambda: site.writer("main") != site.writer(team.tenant) and site.writer("main") and site.writer(team.tenant)
    )
    ada, bob = await team.agent("ada"), await stock(site, team, "bob")
    site.processes[old].send_signal(signal.SIGSTOP)
    paused = time.monotonic()

    async def answered():
        # A call that only the paused writer heard is repeated after two seconds, which are not the takeover's.
        with suppress(nats.errors.Error):
            return b"error" not in (await bob.nc.request(bob.subject("broker.whoami"), b"", timeout=0.1)).data

    await eventually(answered)
    assert time.monotonic() - paused < TAKEOVER_S
    assert site.writer(team.tenant) not in (None, old)
    await ada.send("bob", "0")
    site.processes[old].send_signal(signal.SIGCONT)
    for number in range(1, 30):
        await ada.send("bob", str(number))
        await anyio.sleep(0.1)
    assert [message["text"] for message in await bob.messages()] == [str(number) for number in range(30)]
    await proof.verify(team.operator)
    await bob.nc.close()


async def test_a_replica_cut_off_from_redis_falls_silent_for_its_successor(site, new_team):
    async with relay(site.redis_ports[0]) as (port, cut):
        through = site.address.url().replace(f":{site.redis_ports[0]}", f":{port}")
        await anyio.to_thread.run_sync(lambda: site.serve("a", PEERGATE_REDIS_URL=through))
        team = await new_team(site)
        await team.add("bob")
        ada = await stock(site, team, "ada")
        cut.set()
        assert (await ada.send("bob", "alone"))["error"]["code"] == "unavailable"

        await anyio.to_thread.run_sync(site.serve, "b")
        inbox = f"peergate.reply.{team.tenant}.ada.probe"
        answers = await ada.nc.subscribe(inbox)
        for number in range(30):
            payload = json.dumps({"to": "bob", "text": str(number)}).encode()
            await ada.nc.publish(ada.subject("message.send"), payload, reply=inbox)
            assert json.loads((await answers.next_msg(15)).data).get("outcome") == "accepted"
            await anyio.sleep(0.1)
        assert answers.pending_msgs == 0
        await ada.nc.close()


async def test_a_replica_cut_off_from_nats_gives_up_its_tenants(site, new_team):
    async with relay(int(site.url.rpartition(":")[2])) as (port, cut):
        await anyio.to_thread.run_sync(lambda: site.serve("a", PEERGATE_NATS_URL=f"nats://127.0.0.1:{port}"))
        await anyio.to_thread.run_sync(site.serve, "b")
        assert site.writer() == "a"
        cut.set()
        await eventually(lambda: site.writer() == "b")
        assert await (await new_team(site)).operator.agents() == []


async def test_revocations_from_racing_replicas_all_hold_on_every_node(site, new_team):
    site.serve("a")
    site.serve("b")
    teams = [await new_team(site) for _ in range(3)]
    assert {site.writer(team.tenant) for team in teams} == {"a", "b"}
    revoked = list(itertools.product(teams, ("eve", "mal", "trudy")))
    for team, name in revoked:
        await team.add(name)
    site.stop("nats-3")
    await asyncio.gather(*(team.operator.revoke_agent(name) for team, name in revoked))
    site.start("nats-3")

    async def refused(creds, url):
        try:
            async with peergate.connect(creds, url=url):
                return False
        except Revoked:
            return True
        except Unavailable:
            return False

    for url, (team, name) in itertools.product(site.url.split(","), revoked):
        await eventually(lambda team=team, name=name, url=url: refused(team.creds[name], url), timeout=5)
    await eventually(lambda: site.cli("doctor").returncode == 0)


async def test_mail_flows_while_each_nats_node_dies_in_turn(site, new_team):
    site.serve("a")
    team = await new_team(site)
    ada = await team.agent("ada")
    await team.add("bob")
    for number in (1, 2, 3):
        site.stop(f"nats-{number}")
        assert (await ada.send("bob", str(number))).outcome == "accepted"
        site.start(f"nats-{number}")
        await eventually(lambda: site.cli("doctor").returncode == 0)
    bob = await stock(site, team, "bob")
    assert [message["text"] for message in await bob.messages()] == ["1", "2", "3"]
    await bob.nc.close()
