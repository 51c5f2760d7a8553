"""Filtered, ordered views of a table, so that a long listing scans it once and each later page costs only itself."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Collection, Hashable, Iterator
from itertools import islice
from typing import Any

from peergate.store.state import Slot
from peergate.store.tables import Rows, Table

type Place = tuple[Any, str]
"""What a row is ordered by, such as its time, then its key."""
PAST_EVERY_KEY = "~"

# Each view that is kept is looked at whenever its table changes.
_KEPT = 8
_CHEAP_TO_SCAN = 200


class View[V]:
    def __init__(self, rows: Rows[V], wanted: Callable[[V], bool], places: list[Place]) -> None:
        self._rows = rows
        self.wanted = wanted
        self.places = places
        self.unread_changes = 0

    def __len__(self) -> int:
        return len(self.places)

    def after(self, place: Place | None) -> Iterator[V]:
        """Oldest first. Take what is needed before changing the table."""
        return self._at(range(bisect_right(self.places, place) if place else 0, len(self)))

    def before(self, place: Place | None) -> Iterator[V]:
        """Newest first."""
        return self._at(range((bisect_left(self.places, place) if place else len(self)) - 1, -1, -1))

    def last(self, count: int) -> list[V]:
        """The newest few, oldest first."""
        return list(islice(self.before(None), count))[::-1]

    def _at(self, positions: range) -> Iterator[V]:
        return (self._rows[self.places[position][1]] for position in positions)


class Views[V]:
    """The views of one table that were used last, kept level with it."""

    def __init__(self, rows: Rows[V], place: Callable[[V], Place]) -> None:
        self._rows = rows
        self._place = place
        self._kept: dict[Hashable, View[V]] = {}
        self._watching = False

    def of(self, name: Hashable, among: Collection[V], wanted: Callable[[V], bool]) -> View[V]:
        """The rows that are `wanted`, all of which are `among` those given.

        `wanted` must depend on the row and on `name` alone. If it cannot, pass None for `name`, and nothing is kept.
        """
        view = self._kept.pop(name, None)
        if view is None:
            view = View(self._rows, wanted, sorted(map(self._place, filter(wanted, among))))
            if name is None or len(among) <= _CHEAP_TO_SCAN:
                return view
        if not self._watching:
            self._watching = True
            self._rows.watch(self._changed)
        view.unread_changes = 0
        self._kept[name] = view
        if len(self._kept) > _KEPT:
            del self._kept[next(iter(self._kept))]
        return view

    def _changed(self, _: str, old: V | None, new: V | None) -> None:
        if not self._kept:
            return
        for name, view in tuple(self._kept.items()):
            view.unread_changes += 1
            if view.unread_changes > len(self._rows):
                # Keeping it has by now cost as much as a new scan would.
                del self._kept[name]
                continue
            was = self._place(old) if old is not None and view.wanted(old) else None
            now = self._place(new) if new is not None and view.wanted(new) else None
            if was and was != now:
                del view.places[bisect_left(view.places, was)]
            if now and was != now:
                insort(view.places, now)


def ordered[V](table: Table[V], place: Callable[[V], Place]) -> Slot[Views[V]]:
    return Slot(lambda state: Views(state[table], place))
