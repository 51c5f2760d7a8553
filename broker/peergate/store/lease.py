"""The right to write one tenant's state."""

import secrets
import time
from functools import partial
from itertools import chain
from typing import Self

import anyio

from peergate.store.database import LEASE_MS, Command, Database, Full, key, script_of
from peergate.store.express import Express, Then
from peergate.store.node import Node
from peergate.wire.errors import PeergateError

FORMAT = 2

_BEAT_S = LEASE_MS / 4000
_OVERDUE_S = LEASE_MS / 3000
_FREEING = frozenset({"HDEL", "UNLINK"})


class NewerFormat(PeergateError):
    """The stored data was written by a later peergate."""

    code = "newer_format"


def check_format(what: str, stored: int) -> None:
    if stored > FORMAT:
        raise NewerFormat(
            f"{what} is stored in format {stored}, and this peergate reads up to {FORMAT}", hint="Upgrade peergate."
        )


async def read_head(database: Database, tenant: str) -> dict[str, str]:
    """A tenant's bookkeeping, without its lease."""
    return _head(tenant, await database.read("HGETALL", key(tenant, "head")))


def _head(tenant: str, flat: list[bytes]) -> dict[str, str]:
    head = {name.decode(): value.decode() for name, value in zip(flat[::2], flat[1::2], strict=True)}
    check_format(f"the tenant {tenant}", int(head.get("format", FORMAT)))
    return head


class Lease:
    """Every commit proves the lease, so a writer that stalled and was replaced can write nothing.

    A lease stays with the server that granted it. After a failover it fails, and the next one reads the new primary.
    """

    def __init__(self, node: Node, tenant: str, replica: str) -> None:
        self.database = node
        self.tenant = tenant
        self.head: dict[str, str] = {}
        """The tenant's bookkeeping as it stood when the lease was taken."""
        self.head_changes: list[str | int] = ["format", FORMAT]
        """Fields and values for the next commit to store there."""
        self.term = 0
        """Higher for each later lease."""
        self._keys: tuple[str, ...] = (key(tenant, "lease"), key(tenant, "head"))
        if node.shape == "cluster":
            # Redis refuses a script that names a missing key of a slot that is being moved. Without one that is
            # always missing, a commit could start, and then fail half-way on a key that has already gone.
            self._keys += (key(tenant, "never"),)
        self._token = f"{replica} {secrets.token_hex(8)}"
        self._script: Command = ("EVALSHA", script_of("commit", False)[0], len(self._keys), *self._keys)
        self._number = 0
        self._overdue_at = 0.0

    @staticmethod
    async def holder(database: Database, tenant: str) -> str | None:
        token: bytes | None = await database.read("GET", key(tenant, "lease"))
        return token.decode().partition(" ")[0] if token else None

    @classmethod
    async def acquire(cls, node: Node, tenant: str, replica: str) -> Self | None:
        """None if another replica has it."""
        await node.survey(now=True)
        lease = cls(node, tenant, replica)
        # Waiting here also covers whatever the last writer committed and could not confirm.
        flat = await node.run("acquire", lease._keys, replica, lease._token, LEASE_MS, replicas=node.quorum)
        if flat is None:
            return None
        try:
            lease.head = _head(tenant, flat)
        except NewerFormat:
            await lease.release()
            raise
        lease.term, lease._number = int(lease.head["term"]), int(lease.head.get("commit", 0))
        return lease

    async def commit(self, commands: list[Command]) -> None:
        """Write all of the commands or none, and return once they are on disk and on enough replicas."""
        await self._insist(self._arguments(commands), commands)

    def start_commit(self, commands: list[Command], express: Express, then: Then) -> None:
        """`commit`, with a callback. A commit's number makes it safe to attempt twice."""
        node, arguments = self.database, self._arguments(commands)
        attempt = None if node.full or node.quorum else (*self._script, *arguments)
        express.send(attempt, partial(self._insist, arguments, commands), then)

    def _arguments(self, commands: list[Command]) -> Command:
        self._number += 1
        commands = [*commands, ("HSET", self._keys[1], "commit", self._number, *self.head_changes)]
        self.head_changes = []
        if time.monotonic() > self._overdue_at:
            # The renewal may be waiting for a connection, behind slow reads.
            commands.append(("PEXPIRE", self._keys[0], LEASE_MS))
        return (self._token, self._number, len(commands), *map(len, commands), *chain(*commands))

    async def _insist(self, arguments: Command, commands: list[Command]) -> None:
        node = self.database
        if not node.full:
            try:
                await node.run("commit", self._keys, *arguments, replicas=node.quorum)
                return
            except Full:
                node.full = True
        # From here on new work is refused as it is decided, so what still comes is small, or was decided already.
        if node.overdrawn and _FREEING.isdisjoint(command[0] for command in commands):
            raise Full("Redis is full: it is well past maxmemory")
        await node.run("commit", self._keys, *arguments, replicas=node.quorum, when_full=True)

    async def trim(self, stream: str, first_kept: str) -> None:
        node = self.database
        await node.run("trim", (self._keys[0], stream), self._token, first_kept, replicas=node.quorum)

    async def keep(self) -> None:
        """Renew the lease until that fails."""
        node = self.database
        while True:
            # All tenants renew on the same beat, so that Redis can sync their renewals together.
            await anyio.sleep(_BEAT_S - time.monotonic() % _BEAT_S)
            asked_at = time.monotonic()
            await node.run("renew", self._keys[:1], self._token, LEASE_MS, replicas=node.quorum)
            self._overdue_at = asked_at + _OVERDUE_S
            await node.survey()

    async def release(self) -> None:
        await self.database.run("renew", self._keys[:1], self._token, 0)
