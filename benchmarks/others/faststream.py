"""Stock NATS clients through a FastStream interceptor. Nothing is acknowledged, and nothing is on disk."""

import json
from contextlib import asynccontextmanager

import nats

from others import beside, serve


@asynccontextmanager
async def path(received, redis_url, nats_url, _port):
    with beside("others.faststream_interceptor", redis_url, nats_url):
        async with await nats.connect(nats_url) as sender, await nats.connect(nats_url) as receiver:

            async def handle(message):
                received(json.loads(message.data)["text"])

            async def send(text):
                reply = await sender.request("send", json.dumps({"to": "bob", "text": text}).encode(), timeout=60)
                assert json.loads(reply.data)["outcome"] == "accepted", reply.data

            await receiver.subscribe("inbox.bob", cb=handle)
            await receiver.flush()
            yield send


serve(path)
