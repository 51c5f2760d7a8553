"""Tables too large for memory: one Redis key a row, fetched when a request needs it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import json

from peergate.store.database import Command
from peergate.store.state import Part, Slot, State

type Writes[V] = dict[str, tuple[V | None, float | None]]
"""Each row, or None for one that is deleted, with its time to live."""

_encode = json.Encoder().encode


class Miss(Exception):
    """Rows are needed from Redis. The dispatcher rolls the request back, fetches them and decides it again."""

    def __init__(self, rows: ColdRows[Any], keys: list[str]) -> None:
        self.wanted = {rows: keys}


class ColdTable[V](Slot["ColdRows[V]"]):
    def __init__(self, name: str, row: type[V]) -> None:
        super().__init__(self.open)
        self.name = name
        self.decode = json.Decoder(row).decode

    def open(self, state: State) -> ColdRows[V]:
        return ColdRows(self, state)


class ColdRows[V](Part):
    def __init__(self, table: ColdTable[V], state: State) -> None:
        self._table = table
        self._state = state
        self._prefix = state.key(f"{table.name}:")
        self._dirty: Writes[V] = {}
        self._committing: Writes[V] = {}
        self._fetched: dict[str, V | None] = {}

    def get(self, key: str) -> V | None:
        if written := self._dirty.get(key) or self._committing.get(key):
            return written[0]
        if key in self._fetched:
            return self._fetched[key]
        raise Miss(self, [key])

    def require(self, keys: Iterable[str]) -> None:
        """Fetch many rows in one round trip, before a loop of `get`."""
        if missing := self.missing(keys):
            raise Miss(self, missing)

    def missing(self, keys: Iterable[str]) -> list[str]:
        return [key for key in keys if not (key in self._fetched or key in self._dirty or key in self._committing)]

    def put(self, key: str, row: V | None, *, ttl_s: float | None = None) -> None:
        """Store a row, or delete it with None. Without `ttl_s`, something must delete it later."""
        dirty, state = self._dirty, self._state
        state.undo.append((dirty.__setitem__, (key, dirty[key])) if key in dirty else (dirty.pop, (key,)))
        state.changed[self] = None
        dirty[key] = (row, ttl_s)

    def delete(self, key: str) -> None:
        self.put(key, None)

    async def stored(self, keys: list[str]) -> list[V | None]:
        """Committed rows, straight from Redis, for a query that runs after the commit."""
        return self._read(keys, iter(await self._state.database.read("MGET", *self._places(keys)))) if keys else []

    def drain(self) -> list[Command]:
        self._committing, self._dirty = self._dirty, {}
        return self._write(self._committing)

    def committed(self) -> None:
        if self._fetched:
            self._fetched.update({key: written[0] for key, written in self._committing.items()})
        self._committing = {}

    def _write(self, writes: Writes[V]) -> list[Command]:
        return [store(self._prefix + key, row, ttl_s) for key, (row, ttl_s) in writes.items()]

    def _places(self, keys: list[str]) -> list[str]:
        """The Redis keys whose values `_read` takes."""
        return [self._prefix + key for key in keys]

    def _read(self, keys: list[str], values: Iterator[bytes | None]) -> list[V | None]:
        return [None if value is None else self._table.decode(value) for _, value in zip(keys, values, strict=False)]


def store(place: str, value: object, ttl_s: float | None) -> Command:
    if value is None:
        return ("UNLINK", place)
    if ttl_s is None:
        return ("SET", place, _encode(value))
    return ("SET", place, _encode(value), "PX", int(ttl_s * 1000) + 1)


class Fetch:
    """Brings rows of several tables into memory in one round trip. Nothing may be decided meanwhile."""

    def __init__(self, wanted: Mapping[ColdRows[Any], list[str]]) -> None:
        self._wanted = {rows: rows.missing(keys) for rows, keys in wanted.items()}
        self.command = ["MGET"]
        for rows, keys in self._wanted.items():
            self.command += rows._places(keys)

    def arrived(self, answer: list[bytes | None]) -> None:
        values = iter(answer)
        for rows, keys in self._wanted.items():
            if not rows._fetched:
                rows._state.fetched.append(rows._fetched)
            rows._fetched.update(zip(keys, rows._read(keys, values), strict=True))
