"""a2a-sdk's client, sending to an agent over JSON-RPC on kept-alive HTTP connections. The answer acknowledges."""

from contextlib import asynccontextmanager

import httpx
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_message_text, new_text_message
from a2a.types import Role, SendMessageRequest

from others import beside, serve


@asynccontextmanager
async def path(received, _redis_url, _nats_url, port):
    with beside("others.a2a_agent", port):
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=None)
        async with httpx.AsyncClient(timeout=60, limits=limits, trust_env=False) as http:
            client = await create_client(f"http://127.0.0.1:{port}", ClientConfig(streaming=False, httpx_client=http))

            async def send(text):
                request = SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER))
                async for answer in client.send_message(request):
                    received(text, at=float(get_message_text(answer.message)))

            yield send


serve(path)
