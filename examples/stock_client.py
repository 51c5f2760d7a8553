"""An agent with plain nats-py and nothing of peergate's: it sends one message and prints the first that it gets.

python stock_client.py nats://127.0.0.1:4222 ada.creds main ada bob "The migration landed."
"""

import asyncio
import json
import sys
import uuid

import nats


async def main(url, creds, tenant, name, to, text):
    nc = await nats.connect(url, user_credentials=creds, inbox_prefix=f"peergate.reply.{tenant}.{name}")

    async def call(operation, **request):
        reply = await nc.request(f"peergate.call.{tenant}.{name}.{operation}", json.dumps(request).encode(), timeout=10)
        answer = json.loads(reply.data)
        if "error" in answer:
            sys.exit(answer["error"]["message"])
        return answer

    # Subscribe first and read the mailbox second, so that nothing falls between the two.
    live = await nc.subscribe(f"peergate.inbox.{tenant}.{name}.direct")
    waiting = (await call("inbox.read", limit=1))["messages"]

    # With an id, the same request can be sent again safely if no receipt comes.
    receipt = await call("message.send", id=uuid.uuid4().hex, to=to, text=text)
    print(receipt["outcome"], receipt["detail"], flush=True)

    envelope = waiting[0] if waiting else json.loads((await live.next_msg(timeout=None)).data)
    print(envelope["prompt"])
    await call("inbox.ack", seqs=[envelope["seq"]])
    await nc.close()


if len(sys.argv) != 7:
    sys.exit(__doc__)
asyncio.run(main(*sys.argv[1:]))
