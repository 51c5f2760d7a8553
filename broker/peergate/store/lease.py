"""The right to write one tenant's state."""

import secrets
import time
from typing import Self

import anyio
from msgspec import msgpack

from peergate.store.database import LEASE_MS, Command, Database, key
from peergate.wire.errors import PeergateError

FORMAT = 1

_BEAT_S = LEASE_MS / 4000


class NewerFormat(PeergateError):
    """The stored data was written by a later peergate."""

    code = "newer_format"


class Lease:
    """Every commit proves the lease, so a writer that stalled and was replaced can write nothing."""

    def __init__(self, database: Database, tenant: str, token: str, head: dict[str, str]) -> None:
        self.database = database
        self.tenant = tenant
        self.head = head
        """The tenant's bookkeeping as it stood when the lease was taken."""
        self._keys = (key(tenant, "lease"), key(tenant, "head"))
        self._token = token
        self._number = int(head.get("commit", 0))

    @classmethod
    async def acquire(cls, database: Database, tenant: str, replica: str) -> Self | None:
        """None if another replica has it."""
        token = f"{replica} {secrets.token_hex(8)}"
        flat = await database.run("acquire", (key(tenant, "lease"), key(tenant, "head")), replica, token, LEASE_MS)
        if flat is None:
            return None
        head = {name.decode(): value.decode() for name, value in zip(flat[::2], flat[1::2], strict=True)}
        lease = cls(database, tenant, token, head)
        if int(head.get("format", FORMAT)) > FORMAT:
            await lease.release()
            raise NewerFormat(
                f"the tenant {tenant} is stored in format {head['format']}, and this peergate reads up to {FORMAT}",
                hint="Upgrade peergate.",
            )
        return lease

    async def commit(self, commands: list[Command]) -> None:
        """Write all of the commands or none, and return once they are on disk."""
        self._number += 1
        if self._number == 1:
            commands = [*commands, ("HSET", self._keys[1], "format", str(FORMAT))]
        await self.database.run("commit", self._keys, self._token, LEASE_MS, self._number, msgpack.encode(commands))

    async def keep(self) -> None:
        """Renew the lease until that fails."""
        while True:
            # All tenants renew on the same beat, so that Redis can sync their renewals together.
            await anyio.sleep(_BEAT_S - time.monotonic() % _BEAT_S)
            await self.database.run("renew", self._keys[:1], self._token, LEASE_MS)

    async def release(self) -> None:
        await self.database.run("renew", self._keys[:1], self._token, 0)
