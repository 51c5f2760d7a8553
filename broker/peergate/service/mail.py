"""The only way into an inbox. Direct messages, topic fan-out, posts and releases all pass through here."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from peergate.rules.limits import check_size, is_limit, passed, spend_token
from peergate.rules.loops import too_deep
from peergate.service import conversations, holds, withdrawals
from peergate.service.call import Call
from peergate.service.delivery import Copy, deliver
from peergate.service.letters import Letter, Parcel, Release, wrap
from peergate.service.members import Member
from peergate.service.notices import notify
from peergate.service.registry import Hook
from peergate.service.repeats import REPEATS
from peergate.service.settings import inbound_decision, sending_refusal
from peergate.store.mailboxes import MAILBOXES
from peergate.store.state import Slot
from peergate.wire.decision import Decision, Outcome, accept, strictness
from peergate.wire.ops.holds import Hold

_UNASKED = object()


class Buckets(dict[tuple[str, str], float]):
    """When each pair's token bucket will be full again. A pair that is absent has a full one."""

    tidy_at = 1024


BUCKETS = Slot(lambda _: Buckets())

SEND_CHECKS: Hook[Callable[[Call, Member, str], Decision | None]] = Hook()
"""Asked with the sender and the address. A refusal stops a message, or its release, for every recipient.

The answers of these and of `PAIR_CHECKS` are kept in `State.derived`, so they may depend on tables alone.
"""
PAIR_CHECKS: Hook[Callable[[Call, Member, Member, str], Decision | None]] = Hook()
"""Asked with the sender, a recipient and the address. They can only tighten."""
TOPIC_REFUSALS: Hook[Callable[[Call, Member, Letter], Decision | None]] = Hook()
"""Like `SEND_CHECKS`, but asked afresh for each letter to a topic."""
TOPIC_HOLDS: Hook[Callable[[Call, Member, Letter], Decision | None]] = Hook()
"""Like `PAIR_CHECKS`, but asked afresh for each letter to a topic."""


def check_letter(call: Call, sender: Member, parcel: Parcel) -> Decision | None:
    """The refusals that do not depend on the recipient."""
    letter = parcel.letter
    refusal: Decision | None = call.state.derived.get((sender.uid, letter.to), _UNASKED)
    if refusal is _UNASKED:
        refusal = sending_refusal(call, sender)
        for check in SEND_CHECKS:
            refusal = refusal or check(call, sender, letter.to)
        call.state.derive((sender.uid, letter.to), refusal)
    refusal = refusal or check_size(parcel.text_bytes, letter.data, len(parcel.data_json), call.limits)
    if letter.to[0] == "#":
        for refuses in TOPIC_REFUSALS:
            refusal = refusal or refuses(call, sender, letter)
    return refusal


def judge(call: Call, sender: Member, recipient: Member, letter: Letter) -> Decision:
    """The inbound decision for one recipient, limits aside. It changes nothing."""
    decision: Decision | None = call.state.derived.get(key := (sender.uid, letter.to, recipient.uid))
    if decision is None:
        decision = _tighten(inbound_decision(call, sender, recipient), PAIR_CHECKS, call, sender, recipient, letter.to)
        call.state.derive(key, decision)
    if letter.depth and not decision.refused:
        decision = too_deep(letter.depth, call.limits) or decision
    if letter.to[0] == "#":
        decision = _tighten(decision, TOPIC_HOLDS, call, sender, letter)
    return decision


def _tighten(decision: Decision, checks: Iterable[Callable[..., Decision | None]], *facts: object) -> Decision:
    for check in checks:
        if other := check(*facts):
            decision = max(decision, other, key=strictness)
    return decision


def address(call: Call, parcel: Parcel, recipient: Member) -> Copy:
    """The caller's letter for one recipient, judged and ready to `route`."""
    return Copy(call, parcel, recipient, judge(call, call.caller, recipient, parcel.letter), call.traceparent)


def route(copies: list[Copy], *, count_repeat: bool = True) -> None:
    """Apply the limits to each copy, deliver it or hold it, and audit that. No two of them may be identical."""
    call = copies[0].call
    repeats, limits, now = call[REPEATS], call.limits, call.now.timestamp()
    outdated: dict[Copy, Hold | None] = {}
    passing: dict[Copy, int] = {}
    for copy in copies:
        if copy.parcel.letter.supersedes:
            outdated[copy], copy.parcel = withdrawals.find_held(copy.call, copy.parcel, copy.recipient)
        if copy.decision.outcome is not Outcome.REFUSED:
            sameness = passing[copy] = copy.parcel.sameness(copy.call.caller.uid, copy.recipient.uid)
            if count_repeat and (repeated := repeats.check(sameness, now, limits)):
                copy.decision = repeated
                del passing[copy]
    accepted = []
    for copy in passing:
        decision = copy.decision = _spend_token(copy.call, copy.recipient, now) or copy.decision
        if decision.outcome is Outcome.ACCEPTED:
            accepted.append(copy)
        elif decision.outcome is Outcome.HELD:
            # Its notice takes a `seq`, which must follow those of the earlier copies.
            deliver(accepted)
            accepted.clear()
            _hold(copy)
    deliver(accepted)
    for copy, sameness in passing.items():
        if copy.decision.outcome is not Outcome.REFUSED:
            if count_repeat:
                repeats.note(sameness, now, limits)
            if outdated and (held := outdated.get(copy)):
                withdrawals.cancel_held(copy.call, held)
    for copy in copies:
        audit_letter(copy.call, copy.parcel, copy.decision, to=copy.recipient.name, seq=copy.seq, held=copy.held)


def audit_letter(
    call: Call, parcel: Parcel, decision: Decision, *, to: str, seq: int | None = None, held: str | None = None
) -> None:
    letter = parcel.letter
    facts: dict[str, object] = {"bytes": parcel.text_bytes}
    if letter.to != to:
        facts["via"] = letter.to
    if letter.in_reply_to:
        facts["in_reply_to"] = letter.in_reply_to
    if letter.depth:
        facts["depth"] = letter.depth
    if seq and (kinds := parcel.inert.kinds):
        facts["neutralised"] = kinds
    call.audit(decision, id=letter.id, to=to, ref=held, inbox_seq=seq, digest=parcel.digest, facts=facts)


def acknowledge(call: Call, recipient: Member, seqs: Iterable[int]) -> int:
    """Return how many messages and notices that removed."""
    box = call[MAILBOXES][recipient.uid]
    notices = len(box.notices)
    messages = call[MAILBOXES].remove(box, seqs)
    withdrawals.forget(call, recipient, messages)
    return len(messages) + notices - len(box.notices)


def _spend_token(call: Call, recipient: Member, now: float) -> Decision | None:
    buckets, limits, sender = call[BUCKETS], call.limits, call.caller
    pair = (sender.root or sender.name, recipient.name)
    before = buckets.get(pair, 0)
    full_at = spend_token(before, now, limits)
    if full_at is None:
        what = f"You have sent {recipient.name} a burst of {limits.pair_burst:,} and must slow down"
        return passed("rate_limited", "pair_rate_per_s", limits, what)
    buckets[pair] = full_at
    call.state.undo.append((buckets.__setitem__, (pair, before)))
    if len(buckets) > buckets.tidy_at:
        for full in [key for key, when in buckets.items() if when <= now]:
            del buckets[full]
        buckets.tidy_at = 2 * len(buckets) + Buckets.tidy_at
    return None


def _hold(copy: Copy) -> None:
    call, letter, recipient, decision = copy.call, copy.parcel.letter, copy.recipient, copy.decision
    if full := holds.queue_full(call, call.caller, recipient.name):
        copy.decision = full
        return
    held = holds.place(call, MESSAGE, letter, decision, id=letter.id, to=recipient.name, preview=letter.text)
    if letter.expires_at and letter.expires_at < held.expires_at:
        call[holds.HOLDS].put(held.hold, replace(held, expires_at=letter.expires_at))
    detail = f"A message from {letter.sender} is held until an operator releases it."
    notify(call, recipient, "hold", detail, hold=held.hold, sender=letter.sender, state=held.state, reason=held.reason)
    copy.held = held.hold


def _release(call: Call, held: Hold, letter: Letter) -> Decision:
    # An operator who lets a long exchange go on is asked again after as many replies, and not at each one.
    looping = too_deep(letter.depth, call.limits)
    letter = replace(letter, depth=0) if looping else letter
    sender, recipient, parcel = call.agent(held.sender), call.agent(held.to), wrap(letter)
    verdict = check_letter(call, sender, parcel) or judge(call, sender, recipient, letter)
    if not verdict.refused:
        released = accept("released", "operator", f"{call.caller.name} released it, which approves nothing.")
        traceparent = call.continue_trace(held.traceparent, f"release {held.to}", released)
        deliver([copy := Copy(call, parcel, recipient, released, traceparent, Release(call.caller.name, call.now))])
        if copy.decision.accepted:
            if looping and letter.turn:
                conversations.count_afresh(call, letter.turn.conversation, sender, recipient)
            call.audit(
                released,
                op="message.deliver",
                id=letter.id,
                sender=sender.name,
                to=recipient.name,
                ref=held.hold,
                inbox_seq=copy.seq,
                facts={"neutralised": parcel.inert.kinds} if parcel.inert.kinds else None,
                traceparent=traceparent,
            )
            return released
        verdict = copy.decision
    # A limit or a topic's freeze will pass, so the message goes on waiting.
    if is_limit(verdict) or verdict.reason == "frozen":
        return holds.stays_held(verdict)
    return verdict


MESSAGE = holds.HoldKind(name="message", body=Letter, release=_release)
