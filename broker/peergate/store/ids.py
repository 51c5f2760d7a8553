"""Cold tables keyed by a caller's ids, which can tell that an id is new without asking Redis.

For each owner, and each length of id, the table remembers the highest ending that it has ever stored. An id with a
higher ending cannot be there. That holds for any ids, and it saves the round trip for ids that rise, as counters and
`wire.names.new_id` do.
"""

from collections.abc import Iterable, Iterator
from typing import Generic

from peergate.store.cold import ColdRows, ColdTable, Miss, V
from peergate.store.database import Command
from peergate.store.state import State, variadic
from peergate.wire.names import ID_CLOCK_DIGITS, ID_LENGTH_LIMIT

_RECENT = 8192


class IdTable(ColdTable[V], Generic[V]):
    """Its keys are an owner, a space and an id."""

    def open(self, state: State) -> "IdRows[V]":
        return IdRows(self, state)


class IdRows(ColdRows[V], Generic[V]):
    def __init__(self, table: ColdTable[V], state: State) -> None:
        super().__init__(table, state)
        self._stored_at = state.key(f"{table.name}-highest")
        self._highest: dict[str, str] = {}
        self._raised: set[str] = set()
        # Ids from several processes rise only roughly. So the bar lags behind, and the keys above it are listed.
        self._bar: dict[str, str] = {}
        self._recent: set[str] = set()

    def get(self, key: str) -> V | None:
        if key not in self._known and self.missing((key,)):
            raise Miss(self, [key])
        return self._known[key]

    def missing(self, keys: Iterable[str]) -> list[str]:
        missing = []
        for key in keys:
            if key in self._known:
                continue
            if key[-ID_CLOCK_DIGITS:] > self._bar.get(_family(key), "") and key not in self._recent:
                self._known[key] = None
            else:
                missing.append(key)
        return missing

    def put(self, key: str, row: V | None, *, ttl_s: float | None = None) -> None:
        # None of this is rolled back, since too high a bar only costs a fetch.
        super().put(key, row, ttl_s=ttl_s)
        family, ending = _family(key), key[-ID_CLOCK_DIGITS:]
        if ending > self._highest.get(family, ""):
            self._highest[family] = ending
            self._raised.add(family)
        self._recent.add(key)
        if len(self._recent) > _RECENT + len(self._highest):
            self._bar, self._recent = dict(self._highest), set()

    def drop_owner(self, owner: str) -> None:
        """For an owner that will never be asked about again. Its rows expire by themselves."""
        for length in range(ID_LENGTH_LIMIT + 1):
            family = _family(f"{owner} {'.' * length}")
            if (ending := self._highest.pop(family, None)) is not None:
                self._state.undo.append((self._highest.__setitem__, (family, ending)))
                self._raised.add(family)
                self._state.changed[self] = None

    async def load(self) -> None:
        async for family, ending in self._state.database.read_hash(self._stored_at):
            self._highest[family.decode()] = ending.decode()
        self._bar = dict(self._highest)

    def drain(self) -> Iterator[Command]:
        yield from super().drain()
        raised, self._raised = self._raised, set()
        kept = [part for family in raised if family in self._highest for part in (family, self._highest[family])]
        yield from variadic("HSET", self._stored_at, kept)
        yield from variadic("HDEL", self._stored_at, [family for family in raised if family not in self._highest])


def _family(key: str) -> str:
    return f"{key.partition(' ')[0]} {len(key)}"
