"""Tables too large for memory: one Redis key a row, fetched when a request needs it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar

from msgspec import json

from peergate.store.database import Command
from peergate.store.state import Part, Slot, State

V = TypeVar("V")

_encode = json.Encoder().encode
_UNKNOWN: Any = object()


class Miss(Exception):
    """Rows are needed from Redis. The dispatcher rolls the request back, fetches them and decides it again."""

    def __init__(self, rows: "ColdRows[Any]", keys: list[str]) -> None:
        self.wanted = {rows: keys}


class ColdTable(Slot["ColdRows[V]"], Generic[V]):
    def __init__(self, name: str, row: type[V]) -> None:
        super().__init__(self.open)
        self.name = name
        self.decode = json.Decoder(row).decode

    def open(self, state: State) -> "ColdRows[V]":
        return ColdRows(self, state)


class ColdRows(Part, Generic[V]):
    def __init__(self, table: ColdTable[V], state: State) -> None:
        self._table = table
        self._state = state
        self._prefix = state.key(f"{table.name}:")
        # Holds what was fetched for this round, and every write that Redis may not have yet. None is no row.
        self._known: dict[str, V | None] = {}
        self._dirty: dict[str, float | None] = {}
        self._committing: dict[str, float | None] = {}

    def get(self, key: str) -> V | None:
        row = self._known.get(key, _UNKNOWN)
        if row is _UNKNOWN:
            raise Miss(self, [key])
        return row

    def require(self, keys: Iterable[str]) -> None:
        """Fetch many rows in one round trip, before a loop of `get`."""
        if missing := self.missing(keys):
            raise Miss(self, missing)

    def missing(self, keys: Iterable[str]) -> list[str]:
        return [key for key in keys if key not in self._known]

    def assume_absent(self, key: str) -> None:
        """Skip the fetch for a key that holds a fresh random id."""
        self._known.setdefault(key, None)

    def put(self, key: str, row: V | None, *, ttl_s: float | None = None) -> None:
        """Store a row, or delete it with None. Without `ttl_s`, something must delete it later."""
        before = (key, self._known.get(key, _UNKNOWN), self._dirty.get(key, _UNKNOWN))
        self._state.undo.append((self._restore, before))
        self._state.changed[self] = None
        self._known[key] = row
        self._dirty[key] = ttl_s

    def delete(self, key: str) -> None:
        self.put(key, None)

    async def stored(self, keys: list[str]) -> list[V | None]:
        """Committed rows, straight from Redis, for a query that runs after the commit."""
        values = await self._state.database.read("MGET", *(self._prefix + key for key in keys)) if keys else []
        return [None if value is None else self._table.decode(value) for value in values]

    def forget(self) -> None:
        """Drop what can be fetched again."""
        if self._known:
            known = self._known
            self._known = {key: known[key] for pending in (self._committing, self._dirty) for key in pending}

    def drain(self) -> Iterator[Command]:
        self._committing, self._dirty = self._dirty, {}
        prefix, known = self._prefix, self._known
        for key, ttl_s in self._committing.items():
            row = known[key]
            if row is None:
                yield ("UNLINK", prefix + key)
            elif ttl_s is None:
                yield ("SET", prefix + key, _encode(row))
            else:
                yield ("SET", prefix + key, _encode(row), "PX", int(ttl_s * 1000) + 1)

    def committed(self) -> None:
        self._committing = {}

    def _restore(self, key: str, row: Any, ttl_s: Any) -> None:
        for mapping, value in ((self._known, row), (self._dirty, ttl_s)):
            if value is _UNKNOWN:
                del mapping[key]
            else:
                mapping[key] = value


async def fetch(state: State, wanted: Mapping[ColdRows[Any], list[str]]) -> None:
    """Bring rows of several tables into memory in one round trip. Nothing may be decided meanwhile."""
    missing = [(rows, key) for rows, keys in wanted.items() for key in rows.missing(keys)]
    if missing:
        values = await state.database.read("MGET", *(rows._prefix + key for rows, key in missing))
        for (rows, key), value in zip(missing, values, strict=True):
            rows._known[key] = None if value is None else rows._table.decode(value)
