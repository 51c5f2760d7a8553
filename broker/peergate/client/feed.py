"""Live deliveries and mailbox reads, merged into one sequence with no gaps and no repeats."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable, Sequence

from peergate.client.connection import Connection
from peergate.wire.envelope import Envelope, Notice
from peergate.wire.errors import Unavailable
from peergate.wire.ops.messages import READ_INBOX, InboxPage, ReadInbox

_BUFFERED = 2048
# A delivery that was lost in a crash leaves no gap to notice until the next one, so a quiet feed asks.
_QUIET_S = 2.0


class Feed[T: (Envelope, Notice)]:
    """Messages and notices share their numbers, so a feed of one kind is also told the numbers of the other."""

    def __init__(self, connection: Connection, select: Callable[[InboxPage], Sequence[T]]) -> None:
        self._connection = connection
        self._select: Callable[[InboxPage], Sequence[T]] = select
        self.ready: deque[T] = deque()
        self._early: dict[int, T | None] = {}
        self._through = 0
        self._highest = 0
        self._doubtful = True
        self._changed = asyncio.Event()
        self._reading = asyncio.Lock()
        connection.on_change.append(self._doubt)

    def arrived(self, seq: int, item: T | None) -> None:
        """What does not fit the buffer stays in the mailbox, and is read from there later."""
        if seq > self._through:
            if seq > self._highest:
                self._highest = seq
            if not self.ready:
                self._changed.set()
            if len(self.ready) + len(self._early) < _BUFFERED:
                self._early[seq] = item
                self._advance()

    async def next(self) -> T:
        while not self.ready:
            if self._connection.failure:
                raise self._connection.failure
            if self._doubtful or self._highest > self._through:
                async with self._reading:
                    with contextlib.suppress(Unavailable):
                        await self._catch_up()
                continue
            self._changed.clear()
            quiet = asyncio.get_running_loop().call_later(_QUIET_S, self._doubt)
            try:
                await self._changed.wait()
            finally:
                quiet.cancel()
        return self.ready.popleft()

    def put_back(self, item: T) -> None:
        self.ready.appendleft(item)

    def close(self) -> None:
        self._connection.on_change.remove(self._doubt)

    async def _catch_up(self) -> None:
        await self._connection.listen()
        page = await self._connection.call(READ_INBOX, ReadInbox(after=self._through, limit=1000))
        self._doubtful = page.more
        self.ready += [item for item in self._select(page) if item.seq > self._through]
        self._through = max(self._through, page.through)
        self._early = {seq: item for seq, item in self._early.items() if seq > self._through}
        self._advance()

    def _advance(self) -> None:
        while self._through + 1 in self._early:
            self._through += 1
            if (item := self._early.pop(self._through)) is not None:
                self.ready.append(item)

    def _doubt(self) -> None:
        self._doubtful = True
        self._changed.set()
