"""A tenant's search index: built from Redis as soon as the tenant is loaded, and kept level with it.

Nothing about rights is cached. The index knows each record's tags, and every search brings its own sieve.
"""

import asyncio
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from anyio import to_thread

from peergate.rules.memory import Record, entry
from peergate.service import shelves
from peergate.service.call import Call
from peergate.service.shelves import RECORDS, SHELVES, WIDTH
from peergate.store.state import Part, Slot, State
from peergate.wire.errors import Unavailable
from peergate.wire.ops.memory import INDEXING
from peergate.wire.sieve import Sieve

if TYPE_CHECKING:
    from peergate.store.search import TextIndex

# Less than a client waits for an answer, so that it can tell a large index from an outage.
_PATIENCE_S = 4
# A worker thread holds the GIL while it prepares a step, so a step is about a millisecond's work.
_SHELVES_A_STEP = 2


class Finder(Part):
    def __init__(self, state: State) -> None:
        self._shelves = state[SHELVES]
        self._records = state[RECORDS]
        self._lock = asyncio.Lock()
        self._building: asyncio.Task[TextIndex] | None = None
        self._stale: dict[int, int] = {}
        """For each shelf, one bit for each place that has changed since it was indexed."""

    async def load(self) -> None:
        if len(self._shelves):
            self._built()

    def changed(self, number: int) -> None:
        if self._building:
            shelf, place = divmod(number, WIDTH)
            self._stale[shelf] = self._stale.get(shelf, 0) | 1 << place

    async def search(self, text: str, sieve: Sieve, limit: int, offset: int) -> list[Record]:
        """The best records that pass the sieve, among all that were committed before this call."""
        building = self._built()
        if not building.done():
            await asyncio.wait([building], timeout=_PATIENCE_S)
        if not building.done():
            raise Unavailable("the search index is still being built", hint="Search again.", code=INDEXING)
        async with self._lock:
            index = building.result()
            stale, self._stale = self._stale, {}
            try:
                await self._read(index, stale, replace=True)
            except BaseException:
                for shelf, places in stale.items():
                    self._stale[shelf] = self._stale.get(shelf, 0) | places
                raise
            numbers = await to_thread.run_sync(index.search, text, sieve, limit, offset)
        return [record for record in await self._records.stored([str(number) for number in numbers]) if record]

    def _built(self) -> asyncio.Task[TextIndex]:
        """The index, or its building. One that failed, as in an outage, is begun again."""
        if self._building is None or (self._building.done() and self._building.exception()):
            self._building = asyncio.create_task(self._build())
            # A search reports the failure. If none comes, there is nothing to report.
            self._building.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._building

    async def _build(self) -> TextIndex:
        # Whole shelves, because a place that is empty here may belong to a deletion that is not on disk yet.
        places = {shelf.shelf: (1 << WIDTH) - 1 for shelf in self._shelves.values()}
        index = await to_thread.run_sync(_new_index)
        await self._read(index, places, replace=False)
        return index

    async def _read(self, index: TextIndex, places: dict[int, int], *, replace: bool) -> None:
        waiting = iter(sorted(places.items()))
        while step := list(islice(waiting, _SHELVES_A_STEP)):
            numbers = [number for shelf, bits in step for number in shelves.numbers(shelf, bits)]
            records = await self._records.stored([str(number) for number in numbers])
            await to_thread.run_sync(_update, index, numbers if replace else (), records)


FINDER = Slot(Finder)


@shelves.ON_CHANGED.add
def _changed(call: Call, old: Record | None, new: Record | None) -> None:
    record = new or old
    assert record
    call.after_commit(partial(call[FINDER].changed, record.number))


def _new_index() -> TextIndex:
    from peergate.store.search import TextIndex

    return TextIndex()


def _update(index: TextIndex, removed: Sequence[int], records: Sequence[Record | None]) -> None:
    index.update(removed, [entry(record) for record in records if record])
