"""Where memory records are kept.

Each record is one Redis key, named by its number. The broker's own memory holds one small row for each shelf of
consecutive numbers, which is enough to list the records and to clear out those that have expired.
"""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from peergate.rules.memory import Record, size_of
from peergate.service.call import Call
from peergate.service.registry import Hook, when_due
from peergate.store.cold import ColdTable
from peergate.store.tables import Table

WIDTH = 50
"""Records to a shelf."""
# Nothing expired is ever recalled. This only spaces out the reading of a shelf whose records expire one by one.
_BETWEEN_CLEARINGS = timedelta(seconds=60)


class Shelf(Struct, frozen=True, array_like=True):
    shelf: int
    filled: int = 0
    """One bit for each place that holds a record."""
    clear_at: datetime | None = None


class Stock(Struct, frozen=True, array_like=True):
    last: int = 0
    """The highest number given out."""
    records: int = 0


RECORDS = ColdTable("memory", Record)
SHELVES = Table("memory_shelves", Shelf, due=lambda shelf: shelf.clear_at)
STOCK = Table("memory_stock", Stock)
USAGE = Table("memory_usage", int, indexes={"all": lambda _: True})
"""Bytes in use, by the uid of the author's root."""

ON_CHANGED: Hook[Callable[[Call, Record | None, Record | None], None]] = Hook()
"""Run with a record as it was and as it now is. None is no record."""


def stock(call: Call) -> Stock:
    return call[STOCK].get("tenant") or Stock()


def numbers(shelf: int, filled: int) -> Iterator[int]:
    return (shelf * WIDTH + place for place in range(WIDTH) if filled >> place & 1)


def read(call: Call, shelf: Shelf) -> list[Record]:
    keys = [str(number) for number in numbers(shelf.shelf, shelf.filled)]
    call[RECORDS].require(keys)
    return [record for key in keys if (record := call[RECORDS].get(key))]


def store(call: Call, old: Record | None, new: Record | None) -> None:
    """Add a record, replace it or delete it."""
    record = new or old
    assert record
    call[RECORDS].put(str(record.number), new)

    payer = record.owners[-1]
    used = call[USAGE].get(payer, 0) + (size_of(new) if new else 0) - (size_of(old) if old else 0)
    call[USAGE].put(payer, used or None)
    if not (old and new):
        held = stock(call)
        call[STOCK].put("tenant", Stock(max(held.last, record.number), held.records + (1 if new else -1)))
        index, place = divmod(record.number, WIDTH)
        shelf = call[SHELVES].get(str(index)) or Shelf(index)
        clear_at = min(filter(None, (shelf.clear_at, new.expires_at if new else None)), default=None)
        filled = shelf.filled ^ 1 << place
        call[SHELVES].put(str(index), Shelf(index, filled, clear_at) if filled else None)
    for changed in ON_CHANGED:
        changed(call, old, new)


@when_due(SHELVES)
def _clear_expired(call: Call, shelf: Shelf) -> None:
    later = []
    for record in read(call, shelf):
        if record.expires_at and record.expires_at <= call.now:
            store(call, record, None)
            call.audit(op="memory.expire", outcome="deleted", sender=record.author, ref=record.memory)
        elif record.expires_at:
            later.append(max(record.expires_at, call.now + _BETWEEN_CLEARINGS))
    if left := call[SHELVES].get(str(shelf.shelf)):
        call[SHELVES].put(str(shelf.shelf), replace(left, clear_at=min(later, default=None)))
