"""Keeps NATS's list of void credentials equal to the one in Redis."""

import logging
import time
from datetime import UTC, datetime

import anyio

from peergate.bus.resolver import Resolver
from peergate.service.members import TENANTS, VOID, Void, issued
from peergate.store.topology import Store
from peergate.store.turns import turn
from peergate.wire.errors import PeergateError
from peergate.wire.names import MAIN_TENANT

log = logging.getLogger(__name__)

_PAUSE_S = 0.25
# Also mends what no lease can prevent: a push by a replica that stalled just before sending it.
_REFRESH_S = 30


class Revocations:
    def __init__(self, store: Store, resolver: Resolver, replica: str) -> None:
        self._store = store
        self._resolver = resolver
        self._replica = replica
        self._lock = anyio.Lock()
        self._current_as_of = 0.0
        self._owed_since: float | None = None
        self._hurry = anyio.Event()
        self._sent_at: float | None = None
        self._seen: dict[str, Void] = {}
        self.pushed: dict[str, int] | None = None

    async def push(self) -> None:
        """Return once NATS has every revocation that was committed before this call."""
        asked = time.monotonic()
        async with self._lock:
            started = time.monotonic()
            if self._current_as_of >= asked:
                return
            if self._sent_at is None or await self._stored() != self.pushed:
                # The list is read under the lease, so a later push never holds less than an earlier one.
                async with turn(self._store, "account", self._replica) as term:
                    stored = await self._stored()
                    await self._resolver.push(_shortest(stored), issued=term)
                self.pushed, self._sent_at = stored, started
            self._current_as_of = started

    def push_soon(self) -> None:
        self._owed_since = self._owed_since or time.monotonic()

    def push_now(self) -> None:
        self._owed_since = time.monotonic() - _PAUSE_S
        self._hurry.set()

    def push_again(self) -> None:
        """For when NATS may have forgotten."""
        if self._sent_at is not None:
            self._sent_at = None
            self.push_soon()

    async def run(self) -> None:
        """Make the pushes that nobody waits for, and repeat those that failed."""
        failing = False
        while True:
            with anyio.move_on_after(_PAUSE_S):
                await self._hurry.wait()
                self._hurry = anyio.Event()
            if self._sent_at and time.monotonic() - self._sent_at > _REFRESH_S:
                self.push_again()
            if self._owed_since and time.monotonic() - self._owed_since >= _PAUSE_S and self._resolver.link.connected:
                self._owed_since = None
                try:
                    await self.push()
                    failing = False
                except PeergateError as error:
                    if not failing:
                        log.warning("revocations are not pushed yet: %s", error)
                    failing = True
                    self.push_soon()

    async def _stored(self) -> dict[str, int]:
        """What was once read stays until it expires, so a Redis that goes back in time brings no credential back."""
        now = datetime.now(UTC)
        seen = {key: void for key, void in self._seen.items() if not void.expires_at or now < void.expires_at}
        self._seen = seen
        async for tenant, founding in TENANTS.stored(self._store, MAIN_TENANT):
            # Credentials from before the founding, or from before a restore, must not work for any name.
            if tenant == MAIN_TENANT and ("*" not in seen or seen["*"].issued < issued(founding.serial)):
                seen["*"] = Void(name="*", issued=issued(founding.serial) - 1)
            seen |= {key: void async for key, void in VOID.stored(self._store, tenant)}
        return {key: void.issued for key, void in seen.items()}


def _shortest(revocations: dict[str, int]) -> dict[str, int]:
    floor = revocations.get("*", 0)
    return {key.partition(" ")[0]: at for key, at in revocations.items() if key == "*" or at > floor}
