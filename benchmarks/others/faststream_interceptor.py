"""The least that an interceptor does: validate a message, record it in one Redis round trip, forward it and answer."""

import asyncio
import sys

import uvloop
from faststream.nats import NatsBroker
from pydantic import BaseModel
from redis.asyncio import Redis

from traffic import IN_FLIGHT

redis = Redis.from_url(sys.argv[1])
broker = NatsBroker(sys.argv[2], logger=None)


class Letter(BaseModel):
    to: str
    text: str


@broker.subscriber("send", max_workers=IN_FLIGHT)
async def intercept(letter: Letter):
    await redis.xadd(f"mailbox:{letter.to}", {"text": letter.text}, maxlen=1000)
    await broker.publish({"origin": "peer", "text": letter.text}, f"inbox.{letter.to}")
    return {"outcome": "accepted"}


async def main():
    await broker.start()
    await broker.request({"to": "nobody", "text": "Ready?"}, "send", timeout=60)
    print("ready", flush=True)
    await asyncio.Event().wait()


uvloop.run(main())
