"""Acknowledgements, gathered so that many share one request."""

import asyncio
import contextlib

from peergate.client.connection import Connection
from peergate.wire.errors import PeergateError
from peergate.wire.ops.messages import ACK, Ack

_GATHER_S = 0.005
_AT_ONCE = 10_000


class Acks:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._owed: list[int] = []
        self._sending = asyncio.Lock()
        self._task: asyncio.Task[None] | None = None

    def add(self, seq: int) -> None:
        self._owed.append(seq)
        if self._task is None:
            self._task = asyncio.create_task(self._send_soon())

    async def flush(self, timeout: float | None = None) -> None:
        """Return once everything added so far is on disk."""
        async with self._sending:
            while seqs := self._owed[:_AT_ONCE]:
                await self._connection.call(ACK, Ack(seqs=seqs), timeout=timeout)
                del self._owed[: len(seqs)]
                if len(seqs) < _AT_ONCE:
                    return

    async def close(self) -> None:
        """What cannot be acknowledged now stays in the mailbox, and is delivered again."""
        if self._task:
            self._task.cancel()
        with contextlib.suppress(PeergateError):
            await self.flush(timeout=2)

    async def _send_soon(self) -> None:
        while self._owed and not self._connection.failure:
            await asyncio.sleep(_GATHER_S)
            with contextlib.suppress(PeergateError):
                await self.flush()
        self._task = None
