"""A running summary of the operator's queue, so that watching it never walks it."""

import secrets
from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from peergate.service.holds import HOLDS, place_of
from peergate.store.state import Slot, State
from peergate.store.views import PAST_EVERY_KEY, Views
from peergate.wire.ops.holds import Hold, HoldState


class Backlog:
    def __init__(self, state: State) -> None:
        self.by_kind: Counter[str] = Counter()
        self._holds = state[HOLDS]
        self._views = Views(self._holds, place_of)
        self._load = secrets.token_hex(4)
        self._changes = 0
        self._holds.watch(self._changed)

    @property
    def version(self) -> str:
        return f"{self._load}.{self._changes}"

    def waiting(self, since: datetime | None = None) -> Iterator[Hold]:
        """Those that were held later than `since`, oldest first."""
        view = self._views.of("waiting", self._holds.among(waiting=True), lambda held: held.state is HoldState.HELD)
        return view.after((since, PAST_EVERY_KEY) if since else None)

    def oldest(self) -> datetime | None:
        return next((held.held_at for held in self.waiting()), None)

    def _changed(self, _: str, old: Hold | None, new: Hold | None) -> None:
        self._changes += 1
        for held, step in ((old, -1), (new, 1)):
            if held and held.state is HoldState.HELD:
                self.by_kind[held.kind] += step


BACKLOG = Slot(Backlog)
