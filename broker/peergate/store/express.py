"""The writer's own connection to Redis, whose answers go straight from the socket to a callback."""

import asyncio
import socket
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from hiredis import Reader, ReplyError, pack_command

from peergate.store.database import TIMEOUT_S, Command, failures
from peergate.store.node import Node
from peergate.wire.errors import Unavailable

type Then = Callable[[Any], None]
type Otherwise = Callable[[], Awaitable[Any]]
type Spawn = Callable[[Coroutine[Any, Any, None]], None]

_WATCH_S = 0.25
# Longer than a command may go unanswered.
_IDLE_S = 10
# To one server, for all tenants. The others go the ordinary way meanwhile.
_MOST_CONNECTIONS = 32
_BUFFER_BYTES = 2 << 20


class Express(asyncio.Protocol):
    """A task and redis-py's layers cost more than an idle commit's round trip. redis-py still connects and logs in.

    It only makes first attempts. Whatever fails here, for any reason, is done again the ordinary way.
    """

    def __init__(self, node: Node, spawn: Spawn) -> None:
        self._node = node
        self._spawn = spawn
        self._transport: asyncio.WriteTransport | None = None
        self._reader = Reader()
        self._is_kept = False
        self._used_at = 0.0
        self._waiting: deque[tuple[float, Otherwise, Then]] = deque()

    def send(self, command: Command | None, otherwise: Otherwise, then: Then) -> None:
        """Call `then`, which must not raise, with the answer to `command`, or else with the result of `otherwise`."""
        if command and self._transport and not self._transport.is_closing():
            self._used_at = time.monotonic()
            self._waiting.append((self._used_at, otherwise, then))
            self._transport.write(pack_command(tuple(command)))  # type: ignore[arg-type]
            return
        self._spawn(_fall_back(otherwise, then))
        if command and not self._is_kept:
            self._spawn(self._keep())

    async def _keep(self) -> None:
        """Hold a connection for as long as it works and is used. Raises if Redis leaves a command unanswered."""
        if self._is_kept or self._node.express_connections >= _MOST_CONNECTIONS:
            return
        connection = self._node.pool.make_connection()  # type: ignore[no-untyped-call]
        self._is_kept = True
        self._node.express_connections += 1
        try:
            with suppress(Unavailable):
                async with failures():
                    await connection.connect()
                    self._take_over(connection._writer.transport)
            while self._transport and time.monotonic() < self._used_at + _IDLE_S:
                await asyncio.sleep(_WATCH_S)
                if self._waiting and time.monotonic() - self._waiting[0][0] > TIMEOUT_S:
                    raise Unavailable("Redis does not answer")
        finally:
            self._node.express_connections -= 1
            self._waiting.clear()
            if transport := self._transport:
                self._transport = None
                transport.set_protocol(asyncio.Protocol())
                transport.abort()
            self._is_kept = False
            await connection.disconnect(nowait=True)

    def _take_over(self, transport: asyncio.WriteTransport) -> None:
        if not transport.is_closing():
            _widen(transport.get_extra_info("socket"))
            transport.set_protocol(self)
            self._transport, self._reader, self._used_at = transport, Reader(), time.monotonic()

    def data_received(self, data: bytes) -> None:
        self._reader.feed(data)
        while self._waiting and (answer := self._reader.gets()) is not False:
            _, otherwise, then = self._waiting.popleft()
            if isinstance(answer, ReplyError):
                self.send(None, otherwise, then)
            else:
                then(answer)

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport = None
        while self._waiting:
            self.send(None, *self._waiting.popleft()[1:])


def _widen(sock: socket.socket) -> None:
    """What does not fit waits for the end of the next round. TCP's buffer grows by itself."""
    if sock.family == socket.AF_UNIX:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)


async def _fall_back(otherwise: Otherwise, then: Then) -> None:
    then(await otherwise())
