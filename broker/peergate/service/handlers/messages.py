"""Sending a message."""

import secrets
from collections import Counter
from collections.abc import Iterator
from typing import Any

from peergate.rules.limits import passed
from peergate.service.call import Call
from peergate.service.letters import Letter, Parcel
from peergate.service.mail import RECEIVED, audit_letter, check_letter, received_key, route
from peergate.service.members import MEMBERS, Member
from peergate.service.registry import foresees, handles
from peergate.service.settings import may_list
from peergate.service.topics import audience
from peergate.store.cold import ColdTable
from peergate.wire import subjects
from peergate.wire.decision import Decision, Outcome, accept, refuse, strictness
from peergate.wire.ops.messages import SEND, Receipt, Routed, Send


@foresees(SEND)
def _earlier_arrivals(call: Call, request: Send) -> Iterator[tuple[ColdTable[Any], str]]:
    if request.id and (recipient := call.find_agent(request.to)):
        yield RECEIVED, received_key(recipient, request.id)


@handles(SEND)
def send(call: Call, request: Send) -> Receipt:
    to_topic = request.to[0] == "#"
    letter = Letter(
        id=request.id or secrets.token_hex(12),
        sender=call.caller.name,
        to=request.to,
        text=request.text,
        sent_at=call.now,
        channel=f"topic.{request.to[1:]}" if to_topic else subjects.DIRECT,
        data=request.data,
        in_reply_to=request.in_reply_to,
        type=request.type,
        evidence=request.evidence,
        requested_actions=request.requested_actions,
    )
    parcel = Parcel(letter)
    if refusal := check_letter(call, call.caller, parcel):
        return _unrouted(call, parcel, refusal)
    if to_topic:
        return _fan_out(call, parcel, audience(call, letter.to))
    recipient = call.find_agent(letter.to)
    if recipient is None:
        return _unrouted(call, parcel, _unknown(call, letter.to))
    _ready(call, letter, [recipient])
    routed = route(call, parcel, recipient)
    return Receipt(
        outcome=routed.outcome,
        reason=routed.reason,
        rule=routed.rule,
        detail=routed.detail,
        id=letter.id,
        seq=routed.seq,
        hold=routed.hold,
        neutralised=parcel.inert.kinds if routed.seq else (),
    )


def _fan_out(call: Call, parcel: Parcel, recipients: list[Member]) -> Receipt:
    letter = parcel.letter
    if not recipients:
        nobody = accept("no_members", "topic", f"Nobody else has joined {letter.to}, so nobody received it.")
        return _unrouted(call, parcel, nobody, [])
    if (total := (parcel.text_bytes + len(parcel.data_json)) * len(recipients)) > call.limits.fanout_bytes:
        what = f"Copies for {len(recipients):,} members come to {total:,} bytes"
        return _unrouted(call, parcel, passed("fanout_too_large", "fanout_bytes", call.limits, what))
    _ready(call, letter, recipients)
    routed = [route(call, parcel, recipient) for recipient in recipients]
    best, counts = min(routed, key=strictness), Counter(each.outcome for each in routed)
    tally = ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in Outcome if counts[outcome])
    return Receipt(
        outcome=best.outcome,
        reason=best.reason if len(counts) == 1 else "mixed",
        rule=best.rule,
        detail=f"Of the members of {letter.to}: {tally}.",
        id=letter.id,
        neutralised=parcel.inert.kinds if best.accepted else (),
        recipients=routed if may_list(call, call.caller) else [_unnamed(each) for each in routed],
    )


def _unnamed(routed: Routed) -> Routed:
    """A topic's receipt is no way round the listing switch."""
    return Routed(outcome=routed.outcome, reason=routed.reason, rule=routed.rule, detail="")


def _ready(call: Call, letter: Letter, recipients: list[Member]) -> None:
    received = call[RECEIVED]
    if call.id:
        received.require([received_key(recipient, letter.id) for recipient in recipients])
    else:
        for recipient in recipients:
            received.assume_absent(received_key(recipient, letter.id))


def _unrouted(call: Call, parcel: Parcel, decision: Decision, recipients: list[Routed] | None = None) -> Receipt:
    audit_letter(call, parcel, decision, to=parcel.letter.to)
    return Receipt.of(decision, id=parcel.letter.id, recipients=recipients)


def _unknown(call: Call, name: str) -> Decision:
    detail = f"There is no agent named {name}."
    if may_list(call, call.caller):
        from rapidfuzz import fuzz, process

        names = call[MEMBERS].where("role", "agent").keys() - {call.caller.name}
        if close := process.extractOne(name, names, scorer=fuzz.ratio, score_cutoff=60):
            detail += f" Did you mean {close[0]}?"
    return refuse("unknown_recipient", "recipient", detail)
