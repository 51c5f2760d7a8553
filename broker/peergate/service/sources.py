"""Revoked sources. A revocation hides what was drawn from the source at once; a sweep then deletes it bit by bit."""

from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from peergate.rules.limits import passed
from peergate.rules.memory import source_tag
from peergate.service import shelves
from peergate.service.call import Call
from peergate.service.registry import when_due
from peergate.store.state import Slot, State
from peergate.store.tables import Table
from peergate.wire.decision import Decision

_SHELVES_A_STEP = 4
_GAPS_A_STEP = 2000
_BETWEEN_STEPS = timedelta(milliseconds=20)


class Revocation(Struct, frozen=True, kw_only=True):
    source: str
    at: datetime
    since: int
    through: int
    """The first and last records that can have been drawn from it."""
    standing: bool
    """Whether new records are still refused if they cite it."""
    swept: bool = False


class Sweep(Struct, frozen=True, kw_only=True):
    began_at: datetime
    shelf: int
    last_shelf: int
    step_at: datetime


REVOKED = Table(
    "memory_revoked", Revocation, indexes={"swept": lambda row: row.swept, "standing": lambda row: row.standing}
)
SWEEPS = Table("memory_sweep", Sweep, due=lambda sweep: sweep.step_at)


class Barred:
    """The revocations that are not swept yet, as a sieve takes them. A change makes a new mapping."""

    def __init__(self, state: State) -> None:
        self._rows = state[REVOKED]
        self._tags: dict[str, int] | None = None
        self._rows.watch(lambda *_: setattr(self, "_tags", None))

    def tags(self) -> dict[str, int]:
        if self._tags is None:
            self._tags = {source_tag(row.source): row.through for row in self._rows.where("swept", False).values()}
        return self._tags


BARRED = Slot(Barred)


def is_revoked(call: Call, source: str) -> bool:
    row = call[REVOKED].get(source)
    return bool(row and row.standing)


def revoke(call: Call, source: str, *, since: int = 0, standing: bool) -> Decision | None:
    """Return the limit that stops it, if one does. Agents' revocations never crowd out an operator's."""
    rows = call[REVOKED]
    counted = rows.where("standing", True) if standing else {} if call.by_operator else rows.where("swept", False)
    if source not in counted and len(counted) >= call.limits.memory_revocations:
        return passed("too_many_revocations", "memory_revocations", call.limits, "Too many sources are revoked")
    through = shelves.stock(call).last
    rows.put(source, Revocation(source=source, at=call.now, since=since, through=through, standing=standing))
    if not len(call[SWEEPS]):
        _begin(call)
    return None


def restore(call: Call, source: str) -> None:
    row = call[REVOKED][source]
    call[REVOKED].put(source, None if row.swept else replace(row, standing=False))


def _begin(call: Call) -> None:
    waiting = call[REVOKED].where("swept", False).values()
    sweep = None
    if waiting:
        first, last = min(row.since for row in waiting), max(row.through for row in waiting)
        sweep = Sweep(
            began_at=call.now, shelf=first // shelves.WIDTH, last_shelf=last // shelves.WIDTH, step_at=call.now
        )
    call[SWEEPS].put("tenant", sweep)


@when_due(SWEEPS)
def _step(call: Call, sweep: Sweep) -> None:
    rows, index, read = call[REVOKED], sweep.shelf, 0
    while index <= min(sweep.last_shelf, sweep.shelf + _GAPS_A_STEP) and read < _SHELVES_A_STEP:
        if shelf := call[shelves.SHELVES].get(str(index)):
            read += 1
            for record in shelves.read(call, shelf):
                if any((row := rows.get(source)) and record.number <= row.through for source in record.lineage):
                    shelves.store(call, record, None)
                    call.audit(op="memory.sweep", outcome="deleted", sender=record.author, ref=record.memory)
        index += 1
    if index <= sweep.last_shelf:
        return call[SWEEPS].put("tenant", replace(sweep, shelf=index, step_at=call.now + _BETWEEN_STEPS))
    for row in [row for row in rows.where("swept", False).values() if row.at <= sweep.began_at]:
        rows.put(row.source, replace(row, swept=True) if row.standing else None)
    _begin(call)
