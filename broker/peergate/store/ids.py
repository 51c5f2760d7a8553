"""Cold tables keyed by a caller's ids. They take any ids, and are faster for those that rise, as `new_id`'s do.

For each owner, and each length of id, the table keeps a bound on the endings that it has ever stored. An id with a
higher ending cannot be there, which saves asking Redis.

New rows of one commit whose endings differ only in their last two characters share one Redis key, a page. A page is
written once. A row that is written later gets a key of its own, which counts before the page.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import filterfalse
from operator import itemgetter

from msgspec import Raw, json

from peergate.store.cold import ColdRows, ColdTable, Writes, store
from peergate.store.database import Command
from peergate.store.state import State, variadic
from peergate.wire.names import ID_CLOCK_DIGITS, new_id

type Endings = dict[str, dict[int, str]]
"""By owner, and by the length of the key."""

_RECENT = 8192
# Hexadecimal digits of the clock, which counts microseconds.
_WITHIN_A_SECOND = 5
_NONE: dict[int, str] = {}
_ENDING = slice(-ID_CLOCK_DIGITS, None)
_PAGE = slice(-ID_CLOCK_DIGITS, -2)
_ending = itemgetter(_ENDING)
_page_rows = json.Decoder(dict[str, Raw]).decode


def _ceiling(ending: str) -> str:
    """An ending that is the time now is rounded up to the next second or so, so that the next few need no write."""
    second = new_id()[-ID_CLOCK_DIGITS:-_WITHIN_A_SECOND]
    return max(ending, second + "f" * _WITHIN_A_SECOND) if ending.startswith(second) else ending


class IdTable[V](ColdTable[V]):
    """Its keys are an owner, a space and an id. Its rows expire, and are never deleted."""

    def open(self, state: State) -> IdRows[V]:
        return IdRows(self, state)


class IdRows[V](ColdRows[V]):
    def __init__(self, table: ColdTable[V], state: State) -> None:
        super().__init__(table, state)
        self._highest_at = state.key(f"{table.name}-highest")
        self._page_prefix = state.key(f"{table.name}-page:")
        self._highest: Endings = defaultdict(dict)
        self._ceilings: Endings = defaultdict(dict)
        """What this writer has stored for them."""
        self._dropped: list[str] = []
        # Ids from several processes rise only roughly. So the bar lags behind, and the keys above it are listed.
        self._bar: Endings = {}
        self._recent: set[str] = set()

    def get(self, key: str) -> V | None:
        return None if self._is_new(key) else ColdRows.get(self, key)

    def found(self, keys: Iterable[str]) -> list[tuple[str, V]]:
        """Those of the keys that have a row, each with it."""
        if not (doubtful := list(filterfalse(self._is_new, keys))):
            return []
        self.require(doubtful)
        return [(key, row) for key in doubtful if (row := ColdRows.get(self, key)) is not None]

    def missing(self, keys: Iterable[str]) -> list[str]:
        return super().missing(filterfalse(self._is_new, keys))

    def drop_owner(self, owner: str) -> None:
        """For an owner that will never be asked about again. Its rows expire by themselves."""
        self._dropped.append(owner)
        self._state.undo.append((self._dropped.pop, ()))
        self._state.changed[self] = None

    async def load(self) -> None:
        async for field, ending in self._state.database.read_hash(self._highest_at):
            owner, length = field.decode().split(" ")
            self._highest[owner][int(length)] = ending.decode()
        self._raise_bar()

    def _is_new(self, key: str) -> bool:
        return (
            key[_ENDING] > self._bar.get(key.partition(" ")[0], _NONE).get(len(key), "")
            and key not in self._recent
            and key not in self._dirty
        )

    def _raise_bar(self) -> None:
        self._bar, self._recent = {owner: endings.copy() for owner, endings in self._highest.items()}, set()

    def _write(self, writes: Writes[V]) -> list[Command]:
        pages: dict[tuple[str, int, str, float | None], dict[str, V | None]] = defaultdict(dict)
        for key, (row, ttl_s) in writes.items():
            pages[key.partition(" ")[0], len(key), key[_PAGE], ttl_s][key] = row
        commands: list[Command] = []
        raised: list[str] = []
        for (owner, length, page, ttl_s), rows in sorted(pages.items()):
            endings = self._highest[owner]
            highest = endings.get(length, "")
            if len(rows) > 1 and page > highest[:-2]:
                commands.append(store(f"{self._page_prefix}{owner} {length} {page}", rows, ttl_s))
            else:
                for key, row in rows.items():
                    commands.append(store(self._prefix + key, row, ttl_s))
            if (ending := max(map(_ending, rows))) > highest:
                endings[length] = ending
                if ending > self._ceilings[owner].get(length, ""):
                    ceiling = self._ceilings[owner][length] = _ceiling(ending)
                    raised += (f"{owner} {length}", ceiling)
        if raised:
            commands += variadic("HSET", self._highest_at, raised)
        if self._dropped:
            gone = [f"{owner} {length}" for owner in self._dropped for length in self._highest.pop(owner, ())]
            commands += variadic("HDEL", self._highest_at, gone)
            for owner in self._dropped:
                self._ceilings.pop(owner, None)
            self._dropped.clear()
        self._recent.update(writes)
        if len(self._recent) > _RECENT + len(self._highest):
            self._raise_bar()
        return commands

    def _places(self, keys: list[str]) -> list[str]:
        return [*super()._places(keys), *dict.fromkeys(map(self._page_of, keys))]

    def _read(self, keys: list[str], values: Iterator[bytes | None]) -> list[V | None]:
        rows = super()._read(keys, values)
        paged: dict[str, Raw] = {}
        for _, page in zip(dict.fromkeys(map(self._page_of, keys)), values, strict=False):
            if page:
                paged |= _page_rows(page)
        decode = self._table.decode
        return [
            decode(paged[key]) if row is None and key in paged else row for key, row in zip(keys, rows, strict=True)
        ]

    def _page_of(self, key: str) -> str:
        return f"{self._page_prefix}{key.partition(' ')[0]} {len(key)} {key[_PAGE]}"
