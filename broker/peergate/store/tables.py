"""Tables that are kept whole in memory, each backed by one Redis hash."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import AsyncIterator, Callable, Collection, Hashable, Iterator, Mapping, ValuesView
from datetime import datetime
from itertools import takewhile
from typing import Any, ClassVar

from msgspec import json

from peergate.store.database import Command, Database, key
from peergate.store.state import Part, Slot, State, variadic

type Watcher[V] = Callable[[str, V | None, V | None], None]

_encode = json.Encoder().encode
_EMPTY: dict[str, Any] = {}


class Table[V](Slot["Rows[V]"]):
    """Immutable rows by text key.

    `indexes` maps an index's name to the value that a row is filed under, or None to leave it out. `due` gives the
    time at which a row needs attention: see `service.registry.when_due`.
    """

    by_name: ClassVar[dict[str, Table[Any]]] = {}

    def __init__(
        self,
        name: str,
        row: type[V],
        *,
        indexes: Mapping[str, Callable[[V], Hashable]] | None = None,
        due: Callable[[V], datetime | None] | None = None,
    ) -> None:
        super().__init__(lambda state: Rows(self, state))
        if self.by_name.setdefault(name, self) is not self:
            raise ValueError(f"two tables are named {name}")
        self.name = name
        self.decode = json.Decoder(row).decode
        self.indexes = indexes or {}
        self.due = due

    async def stored(self, database: Database, tenant: str) -> AsyncIterator[tuple[str, V]]:
        """The committed rows, straight from Redis. This needs no lease."""
        async for name, value in database.read_hash(key(tenant, self.name)):
            yield name.decode(), self.decode(value)


class Rows[V](Part):
    """One tenant's rows. A change is seen at once, stored with the batch, and taken back if its request fails."""

    def __init__(self, table: Table[V], state: State) -> None:
        self._table = table
        self._state = state
        self._rows: dict[str, V] = {}
        self._dirty: set[str] = set()
        self._sorted: list[str] | None = None
        self._unread_changes = 0
        self._indexes: dict[str, dict[Hashable, dict[str, V]]] = {name: {} for name in table.indexes}
        self._filing = [(filed_under, self._indexes[name]) for name, filed_under in table.indexes.items()]
        self._stored_at = state.key(table.name)
        self._watchers: list[Watcher[V]] = []
        self.get = self._rows.get
        self.empty = True
        """Quicker to ask than `len`."""
        if due := table.due:
            state.due_times[table.name] = lambda key: due(self._rows[key]) if key in self._rows else None

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, key: str) -> bool:
        return key in self._rows

    def __getitem__(self, key: str) -> V:
        return self._rows[key]

    def values(self) -> ValuesView[V]:
        return self._rows.values()

    def where(self, index: str, value: Hashable) -> Mapping[str, V]:
        """A live view in no set order. Copy it before changing the table."""
        return self._indexes[index].get(value, _EMPTY)

    def groups(self, index: str) -> Mapping[Any, Mapping[str, V]]:
        """Every value that a row is filed under, with its rows. It is live, as `where` is."""
        return self._indexes[index]

    def after(self, key: str) -> Iterator[V]:
        """The rows with later keys, in order. Take what is needed before changing the table."""
        return map(self._rows.__getitem__, self._keys_from(bisect_right, key))

    def starting(self, prefix: str) -> list[V]:
        """The rows whose keys start so, in order."""
        keys = takewhile(lambda key: key.startswith(prefix), self._keys_from(bisect_left, prefix))
        return [self._rows[key] for key in keys]

    def among(self, prefix: str | None = None, **filed_under: Hashable) -> Collection[V]:
        """The fewest rows that include all with this start of a key and these values of indexes. None is any."""
        found: list[Collection[V]] = [self.starting(prefix) if prefix else self.values()]
        found += (self.where(index, value).values() for index, value in filed_under.items() if value is not None)
        return min(found, key=len)

    def _keys_from(self, bisect: Callable[[list[str], str], int], key: str) -> Iterator[str]:
        if self._sorted is None:
            self._sorted = sorted(self._rows)
        self._unread_changes = 0
        return map(self._sorted.__getitem__, range(bisect(self._sorted, key), len(self._sorted)))

    def _keep_sorted(self, keys: list[str], key: str, *, added: bool) -> None:
        self._unread_changes += 1
        if self._unread_changes > len(keys):
            # Keeping the order has by now cost as much as sorting afresh would.
            self._sorted = None
        elif added:
            insort(keys, key)
        else:
            del keys[bisect_left(keys, key)]

    def put(self, key: str, row: V | None) -> None:
        """Store a row, or delete it with None."""
        old = self._rows.get(key)
        if old is not row:
            self._state.undo.append((self._set, (key, old)))
            self._state.changed[self] = None
            self._dirty.add(key)
            self._set(key, row)

    def delete(self, key: str) -> None:
        self.put(key, None)

    def watch(self, watcher: Watcher[V]) -> None:
        """Call `watcher(key, old, new)` at every change, loads and roll-backs included, to keep something derived."""
        self._watchers.append(watcher)

    async def load(self) -> None:
        async for name, row in self._table.stored(self._state.database, self._state.tenant):
            self._set(name, row)

    def drain(self) -> list[Command]:
        kept: list[str | bytes] = []
        gone: list[str] = []
        for name in self._dirty:
            if name in self._rows:
                kept += (name, _encode(self._rows[name]))
            else:
                gone.append(name)
        self._dirty.clear()
        return variadic("HSET", self._stored_at, kept) + variadic("HDEL", self._stored_at, gone)

    def _set(self, key: str, row: V | None) -> None:
        old = self._rows.get(key)
        if self._sorted is not None and (old is None) != (row is None):
            self._keep_sorted(self._sorted, key, added=old is None)
        if row is None:
            self._rows.pop(key, None)
        else:
            self._rows[key] = row
        self.empty = not self._rows
        self._state.derived.clear()
        for filed_under, index in self._filing:
            if old is not None and (value := filed_under(old)) is not None:
                del index[value][key]
                if not index[value]:
                    del index[value]
            if row is not None and (value := filed_under(row)) is not None:
                index.setdefault(value, {})[key] = row
        due = self._table.due
        if due and row is not None and (when := due(row)) and (old is None or due(old) != when):
            self._state.set_timer(when, self._table.name, key)
        for watcher in self._watchers:
            watcher(key, old, row)
