"""What the console's process may ask of the interceptor's, as lines of JSON over a socket pair.

Questions are answered one at a time, so no flood of web requests can take more than a sliver of the interceptor.
"""

import asyncio
import socket
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, Literal, Self

from msgspec import Struct, convert, json

from peergate.wire.errors import Unavailable

_LONGEST_LINE = 16 << 20
_PATIENCE_S = 5


class AskReady(Struct, frozen=True, tag=True):
    pass


class AskCredential(Struct, frozen=True, tag=True):
    """The answer is empty unless the ticket or session is live, so the console holds only its visitors' credentials."""

    tenant: str
    stage: Literal["ticket", "session"]
    digest: str


class AskFigures(Struct, frozen=True, tag=True):
    pass


Question = AskReady | AskCredential | AskFigures


class Figures(Struct, frozen=True, kw_only=True):
    """One tenant's metrics."""

    tenant: str
    decisions: list[tuple[str, str, str, int]]
    latency_bounds_s: tuple[float, ...]
    latencies: list[int]
    latency_sum_s: float
    holds: dict[str, int]
    oldest_hold_s: float
    agents: int
    unread: int
    deepest: list[tuple[int, str]]


class _Answer(Struct, frozen=True):
    value: Any = None
    outage: str | None = None


async def answer_questions(end: socket.socket, answer: Callable[[Question], Awaitable[object]]) -> None:
    """Return when the other end closes."""
    reader, writer = await asyncio.open_unix_connection(sock=end)
    try:
        while (line := await reader.readline()).endswith(b"\n"):
            try:
                reply = _Answer(await answer(json.decode(line, type=Question)))
            except Unavailable as error:
                reply = _Answer(outage=error.message)
            if not writer.is_closing():
                writer.write(json.encode(reply) + b"\n")
    except ConnectionError:
        return
    finally:
        writer.close()


class Host:
    """The interceptor's process, as the console sees it."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._turn = asyncio.Lock()
        self._waiting: deque[asyncio.Future[bytes]] = deque()

    @classmethod
    async def at(cls, end: socket.socket) -> Self:
        return cls(*await asyncio.open_unix_connection(sock=end, limit=_LONGEST_LINE))

    async def listen(self) -> None:
        """Return when the interceptor's process has gone."""
        try:
            while line := await self._reader.readline():
                if not (asked := self._waiting.popleft()).done():
                    asked.set_result(line)
        except ConnectionError:
            return

    async def ask[T](self, question: Question, expected: type[T]) -> T:
        try:
            async with asyncio.timeout(_PATIENCE_S), self._turn:
                self._waiting.append(asked := asyncio.get_running_loop().create_future())
                self._writer.write(json.encode(question) + b"\n")
                reply = json.decode(await asked, type=_Answer)
        except TimeoutError:
            raise Unavailable("the interceptor does not answer") from None
        if reply.outage:
            raise Unavailable(reply.outage)
        return convert(reply.value, expected)
