"""The operator's queue."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import islice, takewhile
from typing import Any

from msgspec.structs import replace

from peergate.service import holds
from peergate.service.call import Call
from peergate.service.holds import BODIES, HOLDS, QUEUES
from peergate.service.members import Member
from peergate.service.registry import foresees, handles
from peergate.store.cold import ColdTable
from peergate.store.views import ordered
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

# The bodies of hundreds of releases are fetched at once.
_FORESEEN_BYTES = 1 << 14
_BY_MESSAGE = ordered(HOLDS, lambda held: (held.id, held.hold))


@handles(LIST_HOLDS)
def list_holds(call: Call, request: ListHolds) -> Holds:
    return _page(call, request, None)


@handles(LIST_SENT_HOLDS)
def list_sent(call: Call, request: ListHolds) -> Holds:
    return _page(call, request, call.caller)


def _among(call: Call, request: ListHolds, own: Member | None) -> Collection[Hold]:
    table = call[HOLDS]
    if start := request.prefix or request.message:
        later = call[_BY_MESSAGE].of("all", table.values(), lambda _: True).after((start, ""))
        by_message = takewhile(lambda held: held.id.startswith(start), later)
        return {held.hold: held for held in (*table.starting(start), *by_message)}.values()
    sender = own.name if own else request.sender
    if request.state is HoldState.HELD:
        return table.among(waiting=True, to=request.to, sender=sender)
    return table.among(sender=sender)


def _page(call: Call, request: ListHolds, own: Member | None) -> Holds:
    def wanted(held: Hold) -> bool:
        return (
            request.state in (None, held.state)
            and request.kind in (None, held.kind)
            and request.sender in (None, held.sender)
            and request.to in (None, held.to)
            and request.message in (None, held.id)
            and (not request.prefix or held.hold.startswith(request.prefix) or held.id.startswith(request.prefix))
            and (own is None or (held.sender == own.name and held.held_at >= own.added_at))
        )

    view = call[QUEUES].of((replace(request, after=None, limit=1), own and own.uid), _among(call, request, own), wanted)
    later = view.after(holds.place_of(_find(call, request.after)) if request.after else None)
    page = list(islice(later, request.limit))
    return Holds(holds=page, total=len(view), more=next(later, None) is not None)


@handles(SHOW_HOLD)
def show(call: Call, request: ShowHold) -> HoldDetail:
    held = _find(call, request.hold)
    body = call[BODIES].get(held.hold)
    return HoldDetail(hold=held, body=body and body.json)


@foresees(RELEASE)
def _small_holds_rows(call: Call, request: Release) -> Iterator[tuple[ColdTable[Any], str]]:
    if (held := call[HOLDS].get(request.hold or "")) and held.size <= _FORESEEN_BYTES:
        yield from holds.rows_read(call, held)


@handles(RELEASE)
def release(call: Call, request: Release) -> Settled:
    waiting = [held for key in request.holds if (held := call[HOLDS].get(key)) and held.state is HoldState.HELD]
    if (size := sum(held.size for held in waiting)) > call.limits.fanout_bytes:
        raise InvalidRequest(
            f"these holds come to {size:,} bytes; the limit `fanout_bytes` is {call.limits.fanout_bytes:,}",
            hint="Release fewer at a time.",
            code="limit",
        )
    holds.fetch(call, waiting)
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
