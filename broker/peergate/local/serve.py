"""`peergate serve`: one interceptor replica, against servers that someone else runs."""

import logging
import os
import secrets
import socket
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio

from peergate.bus.authority import Authority
from peergate.bus.resolver import Resolver
from peergate.bus.safety import require_safe
from peergate.deployment import Deployment
from peergate.home import Home
from peergate.local import keys
from peergate.service.interceptor import Interceptor, intercept
from peergate.wire.errors import Unavailable

log = logging.getLogger(__name__)


@asynccontextmanager
async def serve(home: Home, deployment: Deployment, *, label: str | None, wait_s: float) -> AsyncIterator[Interceptor]:
    """Servers that do not answer yet are waited for, up to `wait_s`. An unsafe one is refused at once."""
    authority = keys.load(home)
    # Two replicas with one name would take each other's leases, so no name is left to the user alone.
    replica = f"{label or socket.gethostname().replace(' ', '-')}~{secrets.token_hex(3)}"
    if deployment.ca_file:
        os.environ["PEERGATE_CA"] = str(deployment.ca_file)  # For the console's process.
    deadline, last = time.monotonic() + wait_s, ""
    async with AsyncExitStack() as stack:
        while True:
            try:
                async with anyio.create_task_group() as tasks:
                    for url in deployment.nats.urls():
                        tasks.start_soon(_check_if_up, authority, deployment, url)
                interceptor = await stack.enter_async_context(intercept(authority, deployment, replica))
                break
            except Unavailable as error:
                if time.monotonic() > deadline:
                    raise
                if error.message != last:
                    log.warning("waiting: %s", last := error.message)
                await anyio.sleep(0.25)
        await keys.keep_access(home, interceptor, deployment.nats_url)
        yield interceptor


async def check_nats(authority: Authority, deployment: Deployment, url: str) -> dict[str, Any]:
    """Raises unless that one server answers, trusts these keys and is safe. Returns what it says of itself."""
    resolver = Resolver(authority)
    try:
        await resolver.open(url, deployment.nats_tls())
        require_safe(resolver.link)
        return resolver.link.server
    finally:
        await resolver.link.close()


async def _check_if_up(authority: Authority, deployment: Deployment, url: str) -> None:
    with suppress(Unavailable):
        await check_nats(authority, deployment, url)
