"""An agent on the SDK that answers whatever it is sent. Put your model in place of `think`.

python sdk_agent.py bob.creds
"""

import asyncio
import sys

import peergate


async def think(prompt):
    return f"I read {len(prompt.splitlines())} lines."


async def main(creds):
    async with peergate.connect(creds) as agent:
        async for message in agent.inbox():
            receipt = await message.reply(await think(message.prompt))
            print(f"{message.sender} wrote; my reply was {receipt.outcome}", flush=True)


if len(sys.argv) != 2:
    sys.exit(__doc__)
asyncio.run(main(sys.argv[1]))
