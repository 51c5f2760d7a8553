"""A tenant's search index: built from Redis at the first search, kept level with it, and dropped when unused.

Nothing about rights is cached. The index knows each record's tags, and every search brings its own sieve.
"""

import asyncio
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from anyio import to_thread

from peergate.rules.memory import Record, entry
from peergate.service import shelves
from peergate.service.call import Call
from peergate.service.shelves import RECORDS, SHELVES, WIDTH
from peergate.store.state import Slot, State
from peergate.wire.sieve import Sieve

if TYPE_CHECKING:
    from peergate.store.search import TextIndex

_IDLE_S = 900
# A worker thread holds the GIL while it prepares a step, so a step is about a millisecond's work.
_SHELVES_A_STEP = 2


class Finder:
    def __init__(self, state: State) -> None:
        self._shelves = state[SHELVES]
        self._records = state[RECORDS]
        self._lock = asyncio.Lock()
        self._index: TextIndex | None = None
        self._stale: dict[int, int] = {}
        """For each shelf, one bit for each place that has changed since it was indexed."""
        self._idle: asyncio.TimerHandle | None = None

    def changed(self, number: int) -> None:
        if self._index:
            shelf, place = divmod(number, WIDTH)
            self._stale[shelf] = self._stale.get(shelf, 0) | 1 << place

    async def search(self, text: str, sieve: Sieve, limit: int, offset: int) -> list[Record]:
        """The best records that pass the sieve, among all that were committed before this call."""
        async with self._lock:
            if self._idle:
                self._idle.cancel()
            try:
                index = await self._level()
                numbers = await to_thread.run_sync(index.search, text, sieve, limit, offset)
            except BaseException:
                self._drop()
                raise
            self._idle = asyncio.get_running_loop().call_later(_IDLE_S, self._drop)
        return [record for record in await self._records.stored([str(number) for number in numbers]) if record]

    async def _level(self) -> "TextIndex":
        fresh = self._index is None
        index = self._index = self._index or await to_thread.run_sync(_new_index)
        if fresh:
            # Whole shelves, because a place that is empty here may belong to a deletion that is not on disk yet.
            await self._read(index, {shelf.shelf: (1 << WIDTH) - 1 for shelf in self._shelves.values()}, replace=False)
        stale, self._stale = self._stale, {}
        await self._read(index, stale, replace=True)
        return index

    async def _read(self, index: "TextIndex", places: dict[int, int], *, replace: bool) -> None:
        waiting = iter(sorted(places.items()))
        while step := list(islice(waiting, _SHELVES_A_STEP)):
            numbers = [number for shelf, bits in step for number in shelves.numbers(shelf, bits)]
            records = await self._records.stored([str(number) for number in numbers])
            await to_thread.run_sync(_update, index, numbers if replace else (), records)

    def _drop(self) -> None:
        self._index, self._stale = None, {}


FINDER = Slot(Finder)


@shelves.ON_STORED.add
def _changed(call: Call, number: int) -> None:
    call[FINDER].changed(number)


def _new_index() -> "TextIndex":
    from peergate.store.search import TextIndex

    return TextIndex()


def _update(index: "TextIndex", removed: Sequence[int], records: Sequence[Record | None]) -> None:
    index.update(removed, [entry(record) for record in records if record])
