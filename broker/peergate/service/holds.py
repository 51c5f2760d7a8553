"""The one queue of things that wait for an operator. Each kind says what releasing it does."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, ClassVar

from msgspec import Raw, Struct, json
from msgspec.structs import replace

from peergate.rules.holds import already_settled
from peergate.rules.inert import neutralise
from peergate.rules.limits import passed
from peergate.service.arrivals import RECEIVED, received_key
from peergate.service.call import Call
from peergate.service.chores import Items, emptying
from peergate.service.members import Member
from peergate.service.membership import ON_LEAVING
from peergate.service.notices import notify
from peergate.service.registry import Hook, when_due
from peergate.store.cold import ColdTable
from peergate.store.tables import Table
from peergate.store.views import Place, ordered
from peergate.wire.decision import Decision, accept, hold, refuse
from peergate.wire.ops.holds import Hold, HoldState

_KEPT_AFTER_SETTLING = timedelta(days=1)
# A hold that is superseded or expires frees its place at once, so the limits on waiting ones do not bound the settled.
_QUEUEFULS_KEPT = 10
_PREVIEW = 200


class Body(Struct, frozen=True):
    json: Raw


def _waiting(value: Callable[[Hold], Any]) -> Callable[[Hold], Any]:
    return lambda held: value(held) if held.state is HoldState.HELD else None


def place_of(held: Hold) -> Place:
    return held.held_at, held.hold


HOLDS = Table(
    "holds",
    Hold,
    indexes={
        "waiting": _waiting(lambda held: True),
        "to": _waiting(lambda held: held.to),
        "from": _waiting(lambda held: held.sender),
        "pair": _waiting(lambda held: (held.root or held.sender, held.to)),
        "sender": lambda held: held.sender,
        "settled": lambda held: held.settled_at and (held.root or held.sender),
    },
    due=lambda held: held.settled_at + _KEPT_AFTER_SETTLING if held.settled_at else held.expires_at,
)
QUEUES = ordered(HOLDS, place_of)
BODIES = ColdTable("held", Body)

RELEASE_CHECKS: Hook[Callable[[Call, Hold], Decision | None]] = Hook()
"""Asked before a hold of any kind is released. Any decision stops the release, and the hold goes on waiting."""


@dataclass(frozen=True, kw_only=True)
class HoldKind[B: Struct]:
    name: str
    body: type[B]
    release: Callable[[Call, Hold, B], Decision]
    """Checks today's rules and acts. Accepted settles the hold as released, refused as refused, and held leaves it."""
    settled: Callable[[Call, Hold], None] | None = None
    """Runs after the hold has been settled, in any way."""

    by_name: ClassVar[dict[str, HoldKind[Any]]] = {}

    def __post_init__(self) -> None:
        self.by_name[self.name] = self


def queue_full(call: Call, sender: Member, to: str) -> Decision | None:
    """Check this before `place`."""
    holds, limits = call[HOLDS], call.limits
    if len(holds.where("pair", (sender.root or sender.name, to))) >= limits.holds_per_pair:
        return passed("too_many_holds", "holds_per_pair", limits, f"Too much from you is already held for {to}")
    if len(holds.where("to", to)) >= limits.holds_per_recipient:
        return passed("too_many_holds", "holds_per_recipient", limits, f"Too much is already held for {to}")
    return None


def place[B: Struct](
    call: Call,
    kind: HoldKind[B],
    body: B,
    decision: Decision,
    *,
    id: str,
    to: str,
    preview: str,
    ref: str | None = None,
) -> Hold:
    """Queue something from the caller. `to` is the agent or scope that it is for."""
    stored = json.encode(body)
    held = Hold(
        hold=secrets.token_hex(8),
        kind=kind.name,
        id=id,
        sender=call.caller.name,
        root=call.caller.root,
        to=to,
        state=HoldState.HELD,
        reason=decision.reason,
        rule=decision.rule,
        detail=decision.detail,
        preview=neutralise(preview[:_PREVIEW]).text,
        size=len(stored),
        held_at=call.now,
        expires_at=call.now + timedelta(seconds=call.limits.hold_ttl_s),
        ref=ref,
        traceparent=call.traceparent,
    )
    call[HOLDS].put(held.hold, held)
    call[BODIES].put(held.hold, Body(Raw(stored)))
    return held


def rows_read(call: Call, held: Hold) -> Iterator[tuple[ColdTable[Any], str]]:
    """The cold rows that releasing a hold will read."""
    yield BODIES, held.hold
    if recipient := call.find_agent(held.to):
        yield RECEIVED, received_key(recipient, held.id)


def fetch(call: Call, waiting: Sequence[Hold]) -> None:
    """Get together what releasing these will read. A row that is missed later has them all decided again."""
    rows = [row for held in waiting for row in rows_read(call, held)]
    for wanted in dict.fromkeys(table for table, _ in rows):
        call[wanted].require(key for table, key in rows if table is wanted)


def release(call: Call, held: Hold) -> Decision:
    if refusal := _too_late(call, held, HoldState.RELEASED):
        return refusal
    if stop := next(filter(None, (check(call, held) for check in RELEASE_CHECKS)), None):
        decision = stays_held(stop)
    else:
        kind, body = HoldKind.by_name[held.kind], call[BODIES].get(held.hold)
        assert body
        decision = kind.release(call, held, json.decode(body.json, type=kind.body))
    if decision.held:
        _audit(call, held, decision, "hold.release")
    else:
        settle(call, held, HoldState.RELEASED if decision.accepted else HoldState.REFUSED, decision, op="hold.release")
    return decision


def stays_held(stop: Decision) -> Decision:
    """The answer to a release that something passing, such as a limit, has stopped."""
    return hold(stop.reason, stop.rule, f"{stop.detail} It stays held.")


def deny(call: Call, held: Hold, note: str | None) -> Decision:
    if refusal := _too_late(call, held, HoldState.DENIED):
        return refusal
    decision = accept("denied", "operator", f"{call.caller.name} denied it.")
    settle(call, held, HoldState.DENIED, decision, note=note and neutralise(note).text, op="hold.deny")
    return decision


def settle(
    call: Call, held: Hold, state: HoldState, decision: Decision, *, note: str | None = None, op: str | None = None
) -> None:
    """End a waiting hold, with its audit record and the sender's notice."""
    earlier = call[HOLDS].where("settled", held.root or held.sender)
    if len(earlier) >= _QUEUEFULS_KEPT * call.limits.holds_per_recipient:
        call[HOLDS].delete(next(iter(earlier)))
    held = replace(held, state=state, settled_at=call.now, settled_by=call.caller.name, note=note)
    call[HOLDS].put(held.hold, held)
    call[BODIES].delete(held.hold)
    _audit(call, held, decision, op)
    call.continue_trace(held.traceparent, f"hold {held.kind}", decision, since=held.held_at)
    if sender := call.find_agent(held.sender):
        detail = f"Your held {held.kind} for {held.to} is now {state}. {decision.detail} {note or ''}".rstrip()
        fields = {"id": held.id, "hold": held.hold, "to": held.to, "state": state, "reason": decision.reason}
        notify(call, sender, "hold", detail, ref=held.ref, **fields)
    if settled := HoldKind.by_name[held.kind].settled:
        settled(call, held)


def _too_late(call: Call, held: Hold, target: HoldState) -> Decision | None:
    if held.state is HoldState.HELD and held.expires_at <= call.now:
        _expire(call, held)
        held = call[HOLDS][held.hold]
    if refusal := already_settled(held, target):
        _audit(call, held, refusal, None)
    return refusal


def _audit(call: Call, held: Hold, decision: Decision, op: str | None) -> None:
    facts = {"state": held.state, "kind": held.kind}
    call.audit(
        decision,
        op=op,
        id=held.id,
        sender=held.sender,
        to=held.to,
        ref=held.hold,
        facts=facts,
        traceparent=held.traceparent,
    )


@when_due(HOLDS)
def _expire(call: Call, held: Hold) -> None:
    if held.settled_at:
        call[HOLDS].delete(held.hold)
    else:
        decision = refuse("expired", "limits.hold_ttl_s", "No operator settled it in time.")
        settle(call, held, HoldState.EXPIRED, decision, op="hold.expire")


@ON_LEAVING.add
def _cancel(call: Call, member: Member) -> Items:
    for index in ("to", "from"):
        for held in emptying(call[HOLDS], index, member.name):
            decision = refuse("revoked", "identity", f"{member.name} was revoked.")
            settle(call, held, HoldState.CANCELLED, decision, op="hold.cancel")
            yield
