"""One Redis server: the connections to it, and what is known of its memory and its replicas."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
from hiredis import pack_command
from redis.asyncio import BlockingConnectionPool, Connection, SSLConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as ConnectionLost
from redis.exceptions import RedisError

from peergate.store.database import Command, Database
from peergate.store.sockets import AnyPathConnection
from peergate.wire.addresses import Endpoint, RedisAddress

_SURVEY_S = 1.0
_ROOM_AGAIN = 0.95
_OVERDRAFT_BYTES = 64 << 20


class Node(Database):
    def __init__(
        self,
        address: RedisAddress,
        endpoint: Endpoint | None = None,
        *,
        ca_file: Path | None = None,
        min_replicas: int | None = None,
        ask_sentinels: Callable[[], Awaitable[int]] | None = None,
    ) -> None:
        options: dict[str, Any] = {"connection_class": AnyPathConnection, "path": address.socket}
        if endpoint:
            options = {"connection_class": Connection, "host": endpoint.host, "port": endpoint.port}
        if address.tls:
            options |= {"connection_class": SSLConnection, "ssl_ca_certs": ca_file, "ssl_check_hostname": True}
        self.pool = BlockingConnectionPool(
            max_connections=64,
            timeout=None,
            # One retry replaces a connection that died while idle. Everything sent is a read or is safe to repeat.
            retry=Retry(NoBackoff(), 1, supported_errors=(ConnectionLost,)),
            protocol=2,
            socket_timeout=None,
            username=address.username,
            password=address.password,
            db=int(address.name or 0) if address.shape == "single" else 0,
            **options,
        )
        self.name = str(endpoint or address.socket)
        self.shape = address.shape
        self.quorum = 0
        """How many replicas must confirm a write."""
        self.overdrawn = False
        """Whether it has gone on growing, by a wide margin, since it became full."""
        self.express_connections = 0
        self._min_replicas = min_replicas
        self._ask_sentinels = ask_sentinels
        self._watched: int | None = None
        self._ceiling: int | None = None
        self._spare: Connection | None = None
        self._surveyed = -_SURVEY_S

    async def info(self, section: str) -> dict[str, str]:
        lines = (await self.read("INFO", section)).decode(errors="replace").splitlines()
        return {name: value for name, _, value in (line.partition(":") for line in lines)}

    async def replicas(self) -> list[Endpoint]:
        """Those that are in step. A backup that is being taken listens on no port, and is not one."""
        listed = [value for name, value in (await self.info("replication")).items() if name[5:].isdigit()]
        each = [dict(pair.split("=", 1) for pair in value.split(",")) for value in listed]
        return [Endpoint(it["ip"], int(it["port"])) for it in each if it["state"] == "online" and it["port"] != "0"]

    async def memory(self) -> tuple[int, int]:
        """The bytes that count against `maxmemory`, and that limit, which is 0 if there is none."""
        info = await self.info("memory")
        return int(info["used_memory"]) - int(info["mem_not_counted_for_evict"]), int(info["maxmemory"])

    async def survey(self, *, now: bool = False) -> None:
        """Bring `quorum`, `full` and `overdrawn` up to date, unless that has just been done."""
        if not now and time.monotonic() - self._surveyed < _SURVEY_S:
            return
        self._surveyed = time.monotonic()
        online = len(await self.replicas())
        # With the primary, this makes a majority of the copies.
        self.quorum = max((online + 1) // 2, await self._least_quorum())
        if self._ask_sentinels:
            # A new lease always asks: a replica may have been promoted since this server was last written to.
            self.heirs = online if not now and self._watched is not None and online >= self._watched else None
        used, limit = await self.memory()
        self.full = bool(limit) and used >= limit * (_ROOM_AGAIN if self.full else 1)
        self._ceiling = (self._ceiling or used + _OVERDRAFT_BYTES) if self.full else None
        self.overdrawn = self._ceiling is not None and used > self._ceiling

    async def confirm_primary(self) -> None:
        """Sentinel promotes a replica without telling the primary, which goes on getting its quorum from the others."""
        if self._ask_sentinels:
            self.heirs = self._watched = None
            self._watched = await self._ask_sentinels()

    async def _least_quorum(self) -> int:
        """Where a replica can be promoted, a primary that has lost touch with them all must not write alone."""
        if self._min_replicas is not None:
            return self._min_replicas
        if self.shape != "cluster":
            return int(self.shape == "sentinel")
        followers = await self.read("CLUSTER", "REPLICAS", await self.read("CLUSTER", "MYID"))
        # All of them, since any may be elected while this node still hears from another.
        return sum(b"fail" not in line.split()[2].split(b",") for line in followers)

    async def exchange(self, commands: Sequence[Command]) -> list[Any]:
        pool = self.pool
        # One connection stays out of the pool, whose checks and locks cost as much as a round trip.
        connection, self._spare = self._spare, None
        connection = connection or await pool.get_connection()  # type: ignore[no-untyped-call]
        packed = b"".join(pack_command(tuple(command)) for command in commands)  # type: ignore[arg-type]

        async def attempt() -> list[Any]:
            await connection.send_packed_command(packed, check_health=False)
            return [await connection.read_response() for _ in commands]

        try:
            answers: list[Any] = await connection.retry.call_with_retry(attempt, lambda _: connection.disconnect())
        except BaseException:
            # Answers may be left unread.
            with anyio.CancelScope(shield=True):
                await connection.disconnect(nowait=True)
                await pool.release(connection)
            raise
        if self._spare:
            await pool.release(connection)
        else:
            self._spare = connection
        return answers

    async def aclose(self) -> None:
        with anyio.move_on_after(1, shield=True), suppress(RedisError, OSError):
            await self.pool.disconnect()
