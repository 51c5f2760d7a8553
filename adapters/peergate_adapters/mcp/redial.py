"""A connection that is made again when NATS ends it for good, as it does to suspend a credential."""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

import peergate
from peergate.wire.errors import PeergateError
from peergate.wire.operation import Operation, Query

_PAUSE_S = 1


class Redial:
    """Until there is a new connection, every call fails at once with what ended the last."""

    def __init__(self, agent: peergate.Agent, creds: Path, url: str) -> None:
        self._agent, self._creds, self._url = agent, creds, url
        self._credential, self._timeout = creds.read_bytes(), agent.connection.timeout

    async def call[Q: Query, R: Struct](self, operation: Operation[Q, R], request: Q) -> R:
        return await self._agent.call(operation, request)

    async def listen(self) -> None:
        await self._agent.connection.listen()

    async def run(self, on_mail: Callable[..., None], on_new_credential: Callable[[], None]) -> None:
        """With a new credential the name may be a new agent's, with a new mailbox."""
        await self._until_ended(on_mail)
        while True:
            await asyncio.sleep(_PAUSE_S)
            with contextlib.suppress(PeergateError, OSError):
                credential = self._creds.read_bytes()
                async with peergate.connect(self._creds, url=self._url, timeout=self._timeout) as agent:
                    if credential != self._credential:
                        on_new_credential()
                    self._agent, self._credential = agent, credential
                    await self._until_ended(on_mail)

    async def _until_ended(self, on_mail: Callable[..., None]) -> None:
        connection, changed = self._agent.connection, asyncio.Event()
        self._agent.watchers.append(on_mail)
        connection.on_change.append(changed.set)
        while not connection.failure:
            await changed.wait()
            changed.clear()
