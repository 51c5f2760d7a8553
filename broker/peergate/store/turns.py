"""A short lease on something that all replicas share."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio

from peergate.store.database import LEASE_MS, key
from peergate.store.topology import Store
from peergate.wire.errors import Unavailable
from peergate.wire.names import MAIN_TENANT


@asynccontextmanager
async def turn(store: Store, name: str, replica: str) -> AsyncIterator[int]:
    """Yields a term: the time in seconds, but always above the last. Raises at the end if the lease ran out."""
    keys = (key(MAIN_TENANT, f"{name}-lease"), key(MAIN_TENANT, f"{name}-head"))
    token = f"{replica} {secrets.token_hex(8)}"
    node = await store.primary(MAIN_TENANT)
    await node.survey()
    with anyio.move_on_after(2 * LEASE_MS / 1000) as waited:
        while not (head := await node.run("acquire", keys, replica, token, LEASE_MS, replicas=node.quorum)):
            await anyio.sleep(0.02)
    if waited.cancelled_caught:
        raise Unavailable(f"another replica keeps the lease on the {name}")
    try:
        yield int(head[1])
    except BaseException:
        with anyio.move_on_after(0.5, shield=True), suppress(Unavailable):
            await node.run("renew", keys[:1], token, 0)
        raise
    await node.run("renew", keys[:1], token, 0)
