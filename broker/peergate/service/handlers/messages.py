"""Sending a message."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from operator import itemgetter
from typing import Any

from peergate.service.arrivals import RECEIVED, depth_after, received_key
from peergate.service.call import Call
from peergate.service.delivery import Copy
from peergate.service.fanout import check_copies, overall, route_to_all, unknown_recipient
from peergate.service.letters import Letter, Parcel, wrap
from peergate.service.mail import address, audit_letter, check_letter, route
from peergate.service.members import Member
from peergate.service.presence import is_busy
from peergate.service.registry import Entangled, foresees, handles_runs
from peergate.service.settings import may_list
from peergate.service.topics import audience
from peergate.store.cold import ColdTable
from peergate.wire import subjects
from peergate.wire.decision import Decision, accept
from peergate.wire.names import new_id
from peergate.wire.ops.messages import SEND, Receipt, Routed, Send


@foresees(SEND)
def _earlier_arrivals(call: Call, request: Send) -> Iterator[tuple[ColdTable[Any], str]]:
    if (request.id or request.supersedes) and (recipient := call.find_agent(request.to)):
        if request.id:
            yield RECEIVED, received_key(recipient, request.id)
        if request.supersedes:
            yield RECEIVED, received_key(recipient, request.supersedes)
    if request.in_reply_to:
        yield RECEIVED, received_key(call.caller, request.in_reply_to)
    if request.caused_by:
        yield RECEIVED, received_key(call.caller, request.caused_by)


@handles_runs(SEND, joins=lambda request: request.to[0] != "#" and not request.supersedes)
def send(calls: Sequence[Call], requests: Sequence[Send]) -> list[Receipt]:
    parcels = list(map(_parcel, calls, requests, strict=True))
    if len(calls) > 1:
        distinct = {(it.letter.to, it.letter.sender, it.digest) for it in parcels}
        # A misspelt name costs a search of the roster, and nothing watches the clock during a run.
        if len(distinct) < len(calls) or not all(map(calls[0].find_agent, set(map(itemgetter(0), distinct)))):
            raise Entangled
    sent = list(map(_dispatch, calls, parcels, strict=True))
    if copies := [each for each in sent if type(each) is Copy]:
        route(copies)
    return [_receipt(each) if isinstance(each, Copy) else each for each in sent]


def _parcel(call: Call, request: Send) -> Parcel:
    caused = request.in_reply_to or request.caused_by
    letter = Letter(
        request.id or new_id(),
        call.caller.name,
        request.to,
        request.text,
        call.now,
        f"topic.{request.to[1:]}" if request.to[0] == "#" else subjects.DIRECT,
        request.data,
        request.in_reply_to,
        request.type,
        request.evidence,
        request.requested_actions,
        depth=depth_after(call, request.in_reply_to, request.caused_by) if caused else 0,
        wake=request.wake,
        expires_at=call.now + timedelta(seconds=request.expires_in_s) if request.expires_in_s else None,
        supersedes=request.supersedes,
        fence=request.fence,
    )
    return wrap(letter, not request.id)


def _dispatch(call: Call, parcel: Parcel) -> Copy | Receipt:
    """The copy for a direct recipient, or the receipt if there is nothing left to route."""
    to = parcel.letter.to
    if refusal := check_letter(call, call.caller, parcel):
        return _unrouted(call, parcel, refusal)
    if to[0] == "#":
        return _fan_out(call, parcel, audience(call, to))
    if recipient := call.find_agent(to):
        return address(call, parcel, recipient)
    return _unrouted(call, parcel, unknown_recipient(call, to))


def _receipt(copy: Copy) -> Receipt:
    call, parcel, recipient, decision, seq = copy.call, copy.parcel, copy.recipient, copy.decision, copy.seq
    busy = seq is not None and is_busy(call, recipient) and may_list(call, call.caller)
    return Receipt(
        outcome=decision.outcome,
        reason=decision.reason,
        rule=decision.rule,
        detail=decision.detail,
        id=parcel.letter.id,
        seq=seq,
        hold=copy.held,
        neutralised=parcel.inert.kinds if seq else (),
        busy=busy,
        unread=copy.unread if busy else None,
    )


def _fan_out(call: Call, parcel: Parcel, recipients: list[Member]) -> Receipt:
    letter = parcel.letter
    if not recipients:
        nobody = accept("no_members", "topic", f"Nobody else has joined {letter.to}, so nobody received it.")
        return _unrouted(call, parcel, nobody, [])
    if refusal := check_copies(call, parcel, len(recipients)):
        return _unrouted(call, parcel, refusal)
    routed = route_to_all(call, parcel, recipients)
    best = overall(routed, f"the members of {letter.to}")
    return Receipt.of(
        best,
        id=letter.id,
        neutralised=parcel.inert.kinds if best.accepted else (),
        recipients=routed if may_list(call, call.caller) else [_unnamed(each) for each in routed],
    )


def _unnamed(routed: Routed) -> Routed:
    """A topic's receipt is no way round the listing switch."""
    return Routed(outcome=routed.outcome, reason=routed.reason, rule=routed.rule, detail="")


def _unrouted(call: Call, parcel: Parcel, decision: Decision, recipients: list[Routed] | None = None) -> Receipt:
    audit_letter(call, parcel, decision, to=parcel.letter.to)
    return Receipt.of(decision, id=parcel.letter.id, recipients=recipients)
