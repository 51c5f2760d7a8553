"""The paths that the message benchmark compares. Each is a sender and an acknowledging receiver in one process."""

import asyncio
import itertools
import json
import os
import secrets
import subprocess
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import nats
from nats.aio.client import RawCredentials

import peergate
from measuring import each
from peergate.local import binaries
from support.broker import free_port

UNLIMITED = dict.fromkeys(("pair_burst", "pair_rate_per_s", "inbox_depth", "repeat_count", "loop_depth"), 10**9)
# JetStream pushes 1,000 messages ahead of the receiver. At 200 KB, the default buffers would drop some.
_PENDING_BYTES = 1 << 30


@asynccontextmanager
async def server(kind, *arguments, port):
    binary = binaries.obtain(kind, print)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([binary.path, *arguments], env=os.environ | binary.environment, **quiet) as process:
        try:
            await listening(port)
            yield
        finally:
            process.terminate()


async def listening(port):
    with anyio.fail_after(30):
        while True:
            try:
                return await (await anyio.connect_tcp("127.0.0.1", port)).aclose()
            except OSError:
                await asyncio.sleep(0.02)


@asynccontextmanager
async def jetstream(_broker, received, *, pairs=1):
    """The baseline: nats-py straight to a file-backed JetStream stream. No gate, no audit, no fsync."""
    port = free_port()
    with tempfile.TemporaryDirectory() as store:
        (config := Path(store, "nats.conf")).write_text(f"listen: 127.0.0.1:{port}\nmax_pending: {_PENDING_BYTES}\n")
        async with server(binaries.NATS, "-c", config, "-js", "-sd", store, port=port):
            clients = [await nats.connect(f"nats://127.0.0.1:{port}") for _ in range(2 * pairs)]
            routes = []

            async def handle(message):
                received(json.loads(message.data)["text"])
                await message.ack()

            # A stream for each inbox, since every consumer of a shared one would be shown every message.
            for number, (sender, receiver) in enumerate(itertools.batched(clients, 2, strict=True)):
                routes.append((stream := sender.jetstream(), subject := f"inbox.{number}"))
                await stream.add_stream(name=f"inbox{number}", subjects=[subject])
                await receiver.jetstream().subscribe(
                    subject, durable="bob", cb=handle, manual_ack=True, pending_bytes_limit=_PENDING_BYTES
                )
            turns = itertools.cycle(routes)

            async def send(text):
                stream, subject = next(turns)
                await stream.publish(subject, json.dumps({"to": "bob", "text": text}).encode(), timeout=60)

            yield send
            await asyncio.gather(*(client.close() for client in clients))


async def new_agents(broker, count):
    """The names and credentials of new agents, whose limits are out of the way."""
    async with peergate.operate(broker.operator_creds, timeout=120) as operator:
        await operator.set_limits(**UNLIMITED)
        names = [f"agent-{secrets.token_hex(5)}" for _ in range(count)]
        return list(zip(names, await each(operator.add_agent, names), strict=True))


async def stock_client(broker, name, creds):
    prefix = f"peergate.reply.main.{name}"
    return await nats.connect(broker.url, user_credentials=RawCredentials(creds), inbox_prefix=prefix)


@asynccontextmanager
async def stock(broker, received, *, agents=2, talking=2):
    """nats-py through peergate, one message a request. All `agents` listen, and the pairs of `talking` take turns."""

    async def handle(message):
        received(json.loads(message.data)["text"])
        await message.ack()

    async def listen(name, creds):
        client = await stock_client(broker, name, creds)
        await client.subscribe(f"peergate.inbox.main.{name}.direct", cb=handle)
        await client.request(f"peergate.call.main.{name}.broker.whoami", b"", timeout=60)
        return name, client

    clients = [await listen(*agent) for agent in await new_agents(broker, agents)]
    routes = itertools.cycle(
        (sender, f"peergate.call.main.{name}.message.send", to)
        for (name, sender), (to, _) in zip(clients[:talking:2], clients[1:talking:2], strict=True)
    )

    async def send(text):
        sender, subject, to = next(routes)
        reply = await sender.request(subject, json.dumps({"to": to, "text": text}).encode(), timeout=60)
        assert json.loads(reply.data)["outcome"] == "accepted", reply.data

    yield send
    await asyncio.gather(*(client.close() for _, client in clients))


@asynccontextmanager
async def sdk(broker, received):
    """peergate's SDK, which also gives every message an id so that it is safe to repeat."""
    (_, sender_creds), (to, receiver_creds) = await new_agents(broker, 2)
    async with (
        peergate.connect(sender_creds, url=broker.url) as sender,
        peergate.connect(receiver_creds, url=broker.url) as receiver,
        anyio.create_task_group() as tasks,
    ):

        async def receive():
            async for message in receiver.inbox():
                received(message.text)

        async def send(text):
            receipt = await sender.send(to, text)
            assert receipt.accepted, receipt

        tasks.start_soon(receive)
        yield send
        tasks.cancel_scope.cancel()
