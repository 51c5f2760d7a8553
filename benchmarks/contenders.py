"""The paths that the message benchmark compares. Each is a sender and an acknowledging receiver in one process."""

import asyncio
import json
import os
import secrets
import subprocess
import tempfile
from contextlib import asynccontextmanager

import anyio
import nats
from nats.aio.client import RawCredentials

import peergate
from peergate.local import binaries
from support.broker import free_port

UNLIMITED = {"pair_burst": 10**9, "pair_rate_per_s": 10**9, "inbox_depth": 10**9, "repeat_count": 10**9}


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
async def jetstream(_broker, received):
    """The baseline: nats-py straight to a file-backed JetStream stream. No gate, no audit, no fsync."""
    port = free_port()
    with tempfile.TemporaryDirectory() as store:
        async with server(binaries.NATS, "-a", "127.0.0.1", "-p", str(port), "-js", "-sd", store, port=port):
            sender, receiver = [await nats.connect(f"nats://127.0.0.1:{port}") for _ in range(2)]
            stream = sender.jetstream()
            await stream.add_stream(name="inbox", subjects=["inbox.bob"])

            async def handle(message):
                received(json.loads(message.data)["text"])
                await message.ack()

            await receiver.jetstream().subscribe("inbox.bob", durable="bob", cb=handle, manual_ack=True)

            async def send(text):
                await stream.publish("inbox.bob", json.dumps({"to": "bob", "text": text}).encode(), timeout=60)

            yield send
            await sender.close()
            await receiver.close()


async def pair(broker):
    """The names and credentials of two new agents."""
    async with peergate.operate(broker.operator_creds) as operator:
        await operator.set_limits(**UNLIMITED)
        names = [f"{role}-{secrets.token_hex(3)}" for role in ("sender", "receiver")]
        return [(name, await operator.add_agent(name)) for name in names]


@asynccontextmanager
async def stock(broker, received):
    """nats-py through peergate, one message a request."""
    agents = await pair(broker)
    sender, receiver = [
        await nats.connect(
            broker.url, user_credentials=RawCredentials(creds), inbox_prefix=f"peergate.reply.main.{name}"
        )
        for name, creds in agents
    ]
    subject, to = f"peergate.call.main.{agents[0][0]}.message.send", agents[1][0]

    async def handle(message):
        received(json.loads(message.data)["text"])
        await message.ack()

    await receiver.subscribe(f"peergate.inbox.main.{to}.direct", cb=handle)
    await receiver.request(f"peergate.call.main.{to}.broker.whoami", b"", timeout=60)

    async def send(text):
        reply = await sender.request(subject, json.dumps({"to": to, "text": text}).encode(), timeout=60)
        assert json.loads(reply.data)["outcome"] == "accepted", reply.data

    yield send
    await sender.close()
    await receiver.close()


@asynccontextmanager
async def sdk(broker, received):
    """peergate's SDK, which also gives every message an id so that it is safe to repeat."""
    (_, sender_creds), (to, receiver_creds) = await pair(broker)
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
