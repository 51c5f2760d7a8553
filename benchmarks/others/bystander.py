"""An agent that messages another every few milliseconds between two lines of input, then gives its longest wait."""

import asyncio
import sys
from types import SimpleNamespace

import uvloop

import contenders
from measuring import timed

_PAUSE_S = 0.005


async def main(url, creds):
    async with contenders.sdk(SimpleNamespace(url=url, operator_creds=creds), lambda _: None) as send:
        await send("Hello.")
        print("ready", flush=True)
        while await asyncio.to_thread(sys.stdin.readline):
            print("watching", flush=True)
            ended, worst = asyncio.ensure_future(asyncio.to_thread(sys.stdin.readline)), 0.0
            while not ended.done():
                worst = max(worst, (await timed(send("Still there?")))[0])
                await asyncio.wait([ended], timeout=_PAUSE_S)
            print(worst, flush=True)


uvloop.run(main(*sys.argv[1:]))
