"""Commands to Redis."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import Any

from redis.exceptions import NoScriptError, OutOfMemoryError, RedisError

from peergate.wire.errors import Unavailable

Command = Sequence[str | int | bytes]

LEASE_MS = 3000
# Longer than a lease, so a commit that is given up on cannot be applied later by a Redis that was only stalled.
TIMEOUT_S = LEASE_MS / 1000 + 0.5

_WAIT_MS = LEASE_MS // 2
_STRAGGLER_MS = 100


class Full(Unavailable):
    """Redis has reached `maxmemory`, and did none of what was asked."""


def key(tenant: str, name: str) -> str:
    """The braces keep a tenant in one Redis Cluster slot."""
    return f"pg:{{{tenant}}}:{name}"


@cache
def script_of(name: str, when_full: bool) -> tuple[str, bytes]:
    source = files(__package__).joinpath(f"{name}.lua").read_bytes()
    if when_full:
        source = source.replace(b"#!lua\n", b"#!lua flags=allow-oom\n", 1)
    return sha1(source, usedforsecurity=False).hexdigest(), source


class Database:
    """Every failure is raised as `Unavailable`. The keys of one call must all be one tenant's."""

    full = False
    """Whether Redis is at `maxmemory`."""
    heirs: int | None = 0
    """How many replicas a sentinel could promote. None while they are not all known to be in step."""

    async def read(self, *command: str | int | bytes) -> Any:
        """Send one command and return Redis's answer unparsed."""
        return (await self.read_many([command]))[0]

    async def read_many(self, commands: Sequence[Command]) -> list[Any]:
        async with failures():
            return await self.exchange(commands)

    async def run(
        self, script: str, keys: Sequence[str], *args: str | int | bytes, replicas: int = 0, when_full: bool = False
    ) -> Any:
        """Run one of this package's Lua files, and wait until that many replicas have what it wrote."""
        digest, source = script_of(script, when_full)
        wait = [("WAIT", replicas, _WAIT_MS)] if replicas else []
        heirs = self.heirs
        if heirs and heirs > replicas > 0:
            wait.append(("WAIT", heirs, _STRAGGLER_MS))
        async with failures():
            try:
                answers = await self.exchange([("EVALSHA", digest, len(keys), *keys, *args), *wait])
            except NoScriptError:
                answers = await self.exchange([("EVAL", source, len(keys), *keys, *args), *wait])
        if replicas and answers[1] < replicas:
            raise Unavailable(f"{answers[1]} of Redis's replicas confirmed a write, and {replicas} must")
        if replicas and (heirs is None or answers[-1] < heirs):
            await self.confirm_primary()
        return answers[0]

    async def confirm_primary(self) -> None:
        """Raise if a replica that lacks a write may be taking this server's place."""

    async def read_hash(self, name: str) -> AsyncIterator[tuple[bytes, bytes]]:
        """A hash's fields, fetched in steps so that a large one does not stall Redis."""
        cursor = b"0"
        while True:
            cursor, flat = await self.read("HSCAN", name, cursor, "COUNT", 2000)
            for pair in zip(flat[::2], flat[1::2], strict=True):
                yield pair
            if cursor == b"0":
                return

    async def exchange(self, commands: Sequence[Command]) -> list[Any]:
        """One round trip on one connection, with no time limit. Raises redis-py's errors."""
        raise NotImplementedError


@asynccontextmanager
async def failures(timeout_s: float | None = TIMEOUT_S) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(timeout_s):
            yield
    except TimeoutError:
        raise Unavailable("Redis does not answer") from None
    except OutOfMemoryError as error:
        raise Full("Redis is full: it has reached maxmemory") from error
    except (RedisError, OSError) as error:
        raise Unavailable(f"Redis failed: {error}") from error
