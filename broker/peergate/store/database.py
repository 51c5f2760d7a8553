"""The connection to Redis."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

import anyio
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as ConnectionLost
from redis.exceptions import NoScriptError, RedisError

from peergate.store.sockets import AnyPathConnection
from peergate.wire.errors import Unavailable

Command = Sequence[str]

LEASE_MS = 3000
# Longer than a lease, so a commit that is given up on cannot be applied later by a Redis that was only stalled.
TIMEOUT_S = LEASE_MS / 1000 + 0.5


def key(tenant: str, name: str) -> str:
    """The braces keep a tenant in one Redis Cluster slot."""
    return f"pg:{{{tenant}}}:{name}"


@cache
def _script(name: str) -> tuple[str, bytes]:
    source = files(__package__).joinpath(f"{name}.lua").read_bytes()
    return sha1(source, usedforsecurity=False).hexdigest(), source


class Database:
    """Every failure is raised as `Unavailable`."""

    def __init__(self, url: str) -> None:
        # One retry replaces a connection that died while idle. Everything sent is a read or is safe to repeat.
        retry = Retry(NoBackoff(), 1, supported_errors=(ConnectionLost,))
        pool = BlockingConnectionPool.from_url(
            url, max_connections=64, timeout=None, retry=retry, protocol=2, socket_timeout=None
        )
        if url.startswith("unix:"):
            pool.connection_class = AnyPathConnection
            pool.connection_kwargs["path"] = os.fsdecode(unquote_to_bytes(urlsplit(url).path))
        self._redis = Redis.from_pool(pool)

    async def read(self, *command: str | int | bytes) -> Any:
        """Send one command and return Redis's answer unparsed."""
        return (await self.read_many([command]))[0]

    async def read_many(self, commands: Sequence[Sequence[str | int | bytes]]) -> list[Any]:
        async with self._failures():
            return await self._exchange(commands)

    async def run(self, script: str, keys: Sequence[str], *args: str | int | bytes) -> Any:
        """Run one of this package's Lua files."""
        digest, source = _script(script)
        async with self._failures():
            try:
                return (await self._exchange([("EVALSHA", digest, len(keys), *keys, *args)]))[0]
            except NoScriptError:
                return (await self._exchange([("EVAL", source, len(keys), *keys, *args)]))[0]

    async def read_hash(self, name: str) -> AsyncIterator[tuple[bytes, bytes]]:
        """A hash's fields, fetched in steps so that a large one does not stall Redis."""
        cursor = b"0"
        while True:
            cursor, flat = await self.read("HSCAN", name, cursor, "COUNT", 2000)
            for pair in zip(flat[::2], flat[1::2], strict=True):
                yield pair
            if cursor == b"0":
                return

    async def close(self) -> None:
        with anyio.move_on_after(1, shield=True):
            await self._redis.aclose()

    async def _exchange(self, commands: Sequence[Sequence[str | int | bytes]]) -> list[Any]:
        pool = self._redis.connection_pool
        connection = await pool.get_connection()  # type: ignore[no-untyped-call]

        async def attempt() -> list[Any]:
            await connection.send_packed_command(connection.pack_commands(commands), check_health=False)
            return [await connection.read_response() for _ in commands]

        try:
            answers: list[Any] = await connection.retry.call_with_retry(attempt, lambda _: connection.disconnect())
        except BaseException:
            # Answers may be left unread.
            with anyio.CancelScope(shield=True):
                await connection.disconnect(nowait=True)
                await pool.release(connection)
            raise
        await pool.release(connection)
        return answers

    @asynccontextmanager
    async def _failures(self) -> AsyncIterator[None]:
        try:
            with anyio.fail_after(TIMEOUT_S):
                yield
        except TimeoutError:
            raise Unavailable("Redis does not answer") from None
        except (RedisError, OSError) as error:
            raise Unavailable(f"Redis failed: {error}") from error
