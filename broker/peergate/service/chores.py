"""Work that may be too long for one request. It is stored, and done in short steps with other requests in between.

A chore is a generator that yields after each item. Every step starts it afresh, so it finds what is left from the
tenant's state, or from its own `progress`, which it changes by yielding a new one. A small chore ends within the
request that starts it. For a larger one, that request's finisher awaits `finish`. A timer carries on any that nobody
awaits, as after a restart.
"""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from peergate.service.call import Batch, Call
from peergate.service.members import Member
from peergate.service.registry import when_due
from peergate.store.state import Slot
from peergate.store.tables import Rows, Table

Items = Iterator[None]
"""Part of a chore: it yields after each item."""

_STEP_S = 0.004
# So that a small chore is one commit, however busy the tenant is.
_ITEMS_AT_ONCE = 8
_KEYS_A_COPY = 256
_UNATTENDED = timedelta(milliseconds=50)


class Chore[P](Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Its audit records name the request that started it."""

    key: str
    progress: P
    caller: Member
    op: str
    step_at: datetime
    id: str | None = None
    traceparent: str | None = None


class _Pace:
    """All of a tenant's chores share one step's time in each commit. A step that is taken back uses none."""

    batch: Batch | None = None
    left_s = 0.0


_PACE = Slot(lambda _: _Pace())


class Chores[P]:
    """One kind of chore. `table` has those under way."""

    def __init__(self, name: str, progress: type[P]) -> None:
        self.table: Table[Chore[P]] = Table(name, Chore[progress], due=lambda chore: chore.step_at)  # type: ignore[valid-type]
        self._committing = Slot(lambda _: set[str]())
        when_due(self.table)(lambda call, chore: self._step(chore.key, call))

    def steps[F: Callable[..., Iterable[Any]]](self, function: F) -> F:
        """Register the generator, which is given the call, and the chore's key and progress."""
        self._steps: Callable[[Call, str, P], Iterable[P | None]] = function
        return function

    def progress(self, call: Call, key: str) -> P | None:
        chore = call[self.table].get(key)
        return chore.progress if chore else None

    def start(self, call: Call, key: str, progress: P) -> None:
        asked = {"id": call.id, "traceparent": call.traceparent}
        chore = Chore(key=key, progress=progress, caller=call.caller, op=call.op, step_at=call.now, **asked)
        call[self.table].put(key, chore)
        self._advance(call, chore, _ITEMS_AT_ONCE)

    def end(self, call: Call, key: str) -> None:
        if key in call[self.table]:
            call[self.table].delete(key)
            committing = call[self._committing]
            committing.add(key)
            call.state.undo.append((committing.discard, (key,)))
            call.after_commit(partial(committing.discard, key))

    async def finish(self, call: Call, key: str) -> None:
        """Return once the chore, if there is one, is done and on disk."""
        while key in call[self.table] or key in call[self._committing]:
            await call.state.submit(call.op, partial(self._step, key))

    def _step(self, key: str, call: Call) -> None:
        if chore := call[self.table].get(key):
            call.caller, call.op, call.id, call.traceparent = chore.caller, chore.op, chore.id, chore.traceparent
            self._advance(call, chore, 1)

    def _advance(self, call: Call, chore: Chore[P], at_least: int) -> None:
        pace, progress = call[_PACE], chore.progress
        until = time.monotonic() + (pace.left_s if pace.batch is call.batch else _STEP_S)
        for done, changed in enumerate(self._steps(call, chore.key, progress), 1):
            progress = progress if changed is None else changed
            if done >= at_least and time.monotonic() > until:
                # From the step's end, or a slow one would be due again within its own round.
                step_at = datetime.now(UTC) + _UNATTENDED
                call[self.table].put(chore.key, replace(chore, progress=progress, step_at=step_at))
                break
        else:
            self.end(call, chore.key)
        pace.batch, pace.left_s = call.batch, until - time.monotonic()


def emptying[V](rows: Rows[V], index: str, value: Hashable) -> Iterator[V]:
    """The rows filed under a value, for a chore that takes each out of there. No step copies them all."""
    while keys := list(islice(rows.where(index, value), _KEYS_A_COPY)):
        yield from (rows[key] for key in keys if key in rows.where(index, value))
