"""Keeps NATS's list of void credentials equal to the one in Redis."""

import logging
import time

import anyio

from peergate.bus.resolver import Resolver
from peergate.service.members import TENANTS, VOID, issued
from peergate.store.database import Database
from peergate.wire.errors import Unavailable
from peergate.wire.names import MAIN_TENANT

log = logging.getLogger(__name__)

_PAUSE_S = 0.25


class Revocations:
    def __init__(self, database: Database, resolver: Resolver) -> None:
        self._database = database
        self._resolver = resolver
        self._lock = anyio.Lock()
        self._current_as_of = 0.0
        self._owed_since: float | None = None
        self.pushed: dict[str, int] | None = None

    async def push(self) -> None:
        """Return once NATS has every revocation that was committed before this call."""
        asked = time.monotonic()
        async with self._lock:
            while self._current_as_of < asked:
                started = time.monotonic()
                stored = await self._stored()
                if stored == self.pushed:
                    self._current_as_of = started
                else:
                    # Going round again catches a list that another replica extended while this one was pushing.
                    await self._resolver.push(stored)
                    self.pushed = stored

    def push_soon(self) -> None:
        self._owed_since = self._owed_since or time.monotonic()

    async def run(self) -> None:
        """Make the pushes that nobody waits for, and repeat those that failed."""
        while True:
            await anyio.sleep(_PAUSE_S)
            if self._owed_since and time.monotonic() - self._owed_since >= _PAUSE_S:
                self._owed_since = None
                try:
                    await self.push()
                except Unavailable as error:
                    log.warning("revocations are not pushed yet: %s", error)
                    self.push_soon()

    async def _stored(self) -> dict[str, int]:
        revocations: dict[str, int] = {}
        async for tenant, founding in TENANTS.stored(self._database, MAIN_TENANT):
            if tenant == MAIN_TENANT:
                # If Redis lost its data, credentials from before then must not work for names that are added again.
                revocations["*"] = issued(founding.serial) - 1
            revocations |= {key: void.issued async for key, void in VOID.stored(self._database, tenant)}
        return revocations
