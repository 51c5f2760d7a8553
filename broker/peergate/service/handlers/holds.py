"""The operator's queue."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable

from peergate.service import holds
from peergate.service.call import Call
from peergate.service.holds import BODIES, HOLDS
from peergate.service.registry import handles
from peergate.wire.decision import Decision, refuse, strictness
from peergate.wire.errors import InvalidRequest, NotFound, quote
from peergate.wire.ops.holds import (
    DENY,
    LIST_HOLDS,
    LIST_SENT_HOLDS,
    RELEASE,
    SHOW_HOLD,
    Deny,
    Hold,
    HoldDetail,
    Holds,
    HoldState,
    ListHolds,
    Release,
    Settled,
    ShowHold,
)


@handles(LIST_HOLDS)
def list_holds(call: Call, request: ListHolds) -> Holds:
    table = call[HOLDS]
    return _page(call, request, (table.where("waiting", True) if request.state is HoldState.HELD else table).values())


@handles(LIST_SENT_HOLDS)
def list_sent(call: Call, request: ListHolds) -> Holds:
    sent = call[HOLDS].where("sender", call.caller.name).values()
    return _page(call, request, (held for held in sent if held.held_at >= call.caller.added_at))


def _page(call: Call, request: ListHolds, candidates: Iterable[Hold]) -> Holds:
    found = list(candidates)
    wanted = {
        "state": request.state,
        "kind": request.kind,
        "sender": request.sender,
        "to": request.to,
        "id": request.message,
    }
    for field, value in wanted.items():
        if value is not None:
            found = [held for held in found if getattr(held, field) == value]
    if prefix := request.prefix:
        found = [held for held in found if held.hold.startswith(prefix) or held.id.startswith(prefix)]
    total = len(found)
    if request.after:
        since = _find(call, request.after).held_at
        found = [held for held in found if (held.held_at, held.hold) > (since, request.after)]
    page = heapq.nsmallest(request.limit, found, key=lambda held: (held.held_at, held.hold))
    return Holds(holds=page, total=total, more=len(found) > len(page))


@handles(SHOW_HOLD)
def show(call: Call, request: ShowHold) -> HoldDetail:
    held = _find(call, request.hold)
    body = call[BODIES].get(held.hold)
    return HoldDetail(hold=held, body=body and body.json)


@handles(RELEASE)
def release(call: Call, request: Release) -> Settled:
    waiting = [held for key in request.holds if (held := call[HOLDS].get(key)) and held.state is HoldState.HELD]
    if (size := sum(held.size for held in waiting)) > call.limits.fanout_bytes:
        raise InvalidRequest(
            f"these holds come to {size:,} bytes; the limit `fanout_bytes` is {call.limits.fanout_bytes:,}",
            hint="Release fewer at a time.",
            code="limit",
        )
    call[BODIES].require(held.hold for held in waiting)
    return _settle_each(call, request, lambda held: holds.release(call, held))


@handles(DENY)
def deny(call: Call, request: Deny) -> Settled:
    return _settle_each(call, request, lambda held: holds.deny(call, held, request.note))


def _settle_each(call: Call, request: Release, settle: Callable[[Hold], Decision]) -> Settled:
    def one(key: str) -> Settled:
        if held := call[HOLDS].get(key):
            return Settled.of(settle(held), hold=key, state=call[HOLDS][key].state)
        return Settled.of(refuse("unknown_hold", "hold", f"There is no hold {quote(key)}."), hold=key)

    if request.hold:
        return one(request.hold)
    results = [one(key) for key in dict.fromkeys(request.holds)]
    worst = max(results, key=strictness)
    tally = ", ".join(f"{count:,} {reason}" for reason, count in Counter(each.reason for each in results).items())
    return Settled(outcome=worst.outcome, reason=worst.reason, rule=worst.rule, detail=f"{tally}.", results=results)


def _find(call: Call, key: str) -> Hold:
    if held := call[HOLDS].get(key):
        return held
    raise NotFound(f"there is no hold {quote(key)}", hint="A settled hold is forgotten after a day.")
