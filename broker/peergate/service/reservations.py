"""Reservations. An open one is in memory until it is settled; one that was sent leaves only its key, in Redis.

A key is taken in its scope and in every scope around or inside it, and is free in the scopes beside it.
"""

import secrets
from collections import Counter
from functools import lru_cache
from hashlib import sha256

from msgspec import Struct
from msgspec.structs import replace

from peergate.service import leases
from peergate.service.call import Call
from peergate.service.chores import Items
from peergate.service.members import Member
from peergate.service.membership import ON_LEAVING
from peergate.service.notices import notify
from peergate.service.registry import when_due
from peergate.service.scope_policies import spellings
from peergate.store.ids import IdTable
from peergate.store.state import Slot, State
from peergate.store.tables import Table
from peergate.wire.ops.reservations import Reservation, ReservationState
from peergate.wire.scope_names import lineage, nested

_RESERVED, _UNCERTAIN, _SENT = ReservationState.RESERVED, ReservationState.UNCERTAIN, ReservationState.SENT


class Taken(Struct, frozen=True, array_like=True):
    agent: str
    scope: str
    state: ReservationState = ReservationState.SENT


@lru_cache(maxsize=4096)
def _places(scope: str) -> tuple[str, ...]:
    """A class of surface is left out: two channels share no keys."""
    names = lineage(scope)
    return names[:-1] if len(names) > 1 and names[-1].endswith("*") else names


OPEN = Table(
    "reservations",
    Reservation,
    indexes={
        "key": lambda row: (_places(row.scope)[-1], row.key),
        "tree": lambda row: row.root or row.agent,
        "child": lambda row: row.root and row.agent,
    },
    due=lambda row: row.due_at if row.state is _RESERVED else None,
)
SENT = IdTable("sent", Taken)
"""Most services number their events upwards, and such a key is known to be new without a trip to Redis."""


class Uncertain(Counter[str]):
    """How many uncertain sends lie in or inside each scope."""

    def changed(self, _: str, old: Reservation | None, new: Reservation | None) -> None:
        for row, step in ((old, -1), (new, 1)):
            if row and row.state is _UNCERTAIN:
                for name in lineage(row.scope):
                    self[name] += step
                    if not self[name]:
                        del self[name]


def _count_uncertain(state: State) -> Uncertain:
    counts = Uncertain()
    state[OPEN].watch(counts.changed)
    return counts


UNCERTAIN = Slot(_count_uncertain)


def sent_keys(scope: str, key: str) -> tuple[str, str]:
    """A key's first use in a channel is one row, `1`. A second, `+`, says that it was used in further scopes there."""
    channel = _places(scope)[-1]
    return f"1 {channel} {key}", f"+ {channel} {key}"


def digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()


def taken(call: Call, scope: str, key: str) -> Taken | None:
    return look_up(call, scope, key)[0]


def look_up(call: Call, scope: str, key: str) -> tuple[Taken | None, bool]:
    """The use of a key that stands in the way, and else whether it is in use beside this scope."""
    sent, beside = call[SENT], False
    # A key may have been taken under another name, before that became an alias.
    for name in spellings(call, scope):
        rows = call[OPEN].where("key", (_places(name)[-1], key))
        for row in rows.values():
            if nested(name, row.scope):
                return Taken(row.agent, row.scope, row.state), False
        first, further = map(sent.get, sent_keys(name, key))
        if first and nested(name, first.scope):
            return first, False
        if further:
            # Each further use is marked `=` in its own scope, and `<` in those around it.
            marks = [f"< {name} {key}", *(f"= {place} {key}" for place in _places(name))]
            sent.require(marks)
            if found := next(filter(None, map(sent.get, marks)), None):
                return found, False
        if name == scope and (rows or first or further):
            beside = True
    return None, beside


def open_one(
    call: Call, scope: str, key: str, fence: int | None, ttl_ms: int, *, shared: bool, while_leased: bool = False
) -> Reservation:
    row = Reservation(
        reservation=secrets.token_hex(12),
        scope=scope,
        key=key,
        agent=call.caller.name,
        root=call.caller.root,
        fence=fence,
        while_leased=while_leased,
        shared=shared,
        state=_RESERVED,
        reserved_at=call.now,
        due_at=call.now + leases.span(ttl_ms),
    )
    call[OPEN].put(row.reservation, row)
    return row


def move(call: Call, row: Reservation, state: ReservationState) -> None:
    call[OPEN].put(row.reservation, replace(row, state=state) if state is _UNCERTAIN else None)
    if state is _SENT:
        first, further = sent_keys(row.scope, row.key)
        for name in (further, *_marks(row)) if row.shared else (first,):
            call[SENT].put(name, Taken(row.agent, row.scope), ttl_s=call.limits.key_ttl_s)


def _marks(row: Reservation) -> list[str]:
    return [f"{'=' if place == row.scope else '<'} {place} {row.key}" for place in _places(row.scope)]


@when_due(OPEN)
def _overdue(call: Call, row: Reservation) -> None:
    lease = next((lease for lease in leases.covering(call, row.scope) if lease.fence == row.fence), None)
    if lease and row.while_leased:
        call[OPEN].put(row.reservation, replace(row, due_at=lease.expires_at))
    else:
        _doubt(call, row)


def _doubt(call: Call, row: Reservation) -> None:
    move(call, row, ReservationState.UNCERTAIN)
    call.audit(op="scope.uncertain", id=None, to=row.agent, ref=row.scope, facts={"reservation": row.reservation})
    if agent := call.find_agent(row.agent):
        detail = "A send that you reserved was never completed. Its key stays taken until it is settled."
        notify(call, agent, "reservation", detail, id=row.reservation, ref=row.scope, state=ReservationState.UNCERTAIN)


@ON_LEAVING.add
def _abandon(call: Call, member: Member) -> Items:
    for row in list(call[OPEN].where("child" if member.root else "tree", member.name).values()):
        if row.agent == member.name and row.state is _RESERVED:
            _doubt(call, row)
            yield
