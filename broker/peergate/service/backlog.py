"""A running summary of the operator's queue, so that watching it never walks it."""

import secrets
from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from peergate.service.holds import HOLDS
from peergate.store.state import Slot, State
from peergate.wire.ops.holds import Hold, HoldState


class Backlog:
    def __init__(self, state: State) -> None:
        self.by_kind: Counter[str] = Counter()
        self._holds = state[HOLDS]
        self._load = secrets.token_hex(4)
        self._changes = 0
        self._holds.watch(self._changed)

    @property
    def version(self) -> str:
        return f"{self._load}.{self._changes}"

    def waiting(self) -> Iterator[Hold]:
        return iter(self._holds.where("waiting", True).values())

    def oldest(self) -> datetime | None:
        return min((held.held_at for held in self.waiting()), default=None)

    def _changed(self, _: str, old: Hold | None, new: Hold | None) -> None:
        self._changes += 1
        for held, step in ((old, -1), (new, 1)):
            if held and held.state is HoldState.HELD:
                self.by_kind[held.kind] += step


BACKLOG = Slot(Backlog)
