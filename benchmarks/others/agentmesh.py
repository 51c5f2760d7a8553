"""agentmesh-message-bus over Redis pub/sub: no gate, no acknowledgement and nothing on disk."""

from contextlib import asynccontextmanager

from amb_core import MessageBus
from amb_core.adapters.redis_broker import RedisBroker

from others import serve


@asynccontextmanager
async def path(received, redis_url, _nats_url, _port):
    async with MessageBus(adapter=RedisBroker(redis_url)) as sender, MessageBus(adapter=RedisBroker(redis_url)) as bob:

        async def handle(message):
            received(message.payload["text"])

        async def send(text):
            await sender.publish("inbox.bob", {"text": text}, sender="ada")

        await bob.subscribe("inbox.bob", handle)
        yield send


serve(path)
