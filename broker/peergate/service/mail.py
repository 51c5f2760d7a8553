"""The only way into an inbox. Direct messages, topic fan-out, posts and releases all pass through here."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from peergate.bus import frames
from peergate.rules.limits import check_size, is_limit, passed, spend_token
from peergate.rules.loops import too_deep
from peergate.service import conversations, holds, withdrawals
from peergate.service.arrivals import RECEIVED, Arrival, received_key
from peergate.service.call import Call
from peergate.service.letters import Letter, Parcel, Release
from peergate.service.members import Member
from peergate.service.notices import notify
from peergate.service.registry import Hook
from peergate.service.repeats import REPEATS
from peergate.service.settings import inbound_decision, sending_refusal
from peergate.store.mailboxes import MAILBOXES
from peergate.store.state import Slot
from peergate.wire import subjects
from peergate.wire.decision import ACCEPTED, HELD, REFUSED, Decision, accept, refuse, strictness
from peergate.wire.ops.holds import Hold

# Room for the trace header, or for the page around an envelope that is read back.
_PAYLOAD_MARGIN = 1024
# Stands for the `seq` of a post that passed the gate and, being muted, entered no mailbox.
_IN_TRANSCRIPT = 0
_UNASKED = object()
_MUTED = accept(
    "muted", "conversation.mute", "It is in the transcript only, since its recipient muted the conversation."
)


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
ON_DELIVERED: Hook[Callable[[Call, Member, Letter, int], None]] = Hook()
"""Run with the recipient, the letter and its `seq` as it enters the mailbox."""
ON_ACKED: Hook[Callable[[Call, Member, list[int]], None]] = Hook()
"""Run with the recipient and the numbers of the messages that it has just acknowledged."""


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


def route(
    call: Call, parcel: Parcel, recipient: Member, count_repeat: bool = True
) -> tuple[Decision, int | None, str | None]:
    """Decide the caller's letter for one recipient, deliver it or hold it, and audit that. Gives its `seq` or hold."""
    outdated = seq = held = None
    if parcel.letter.supersedes:
        outdated, parcel = withdrawals.find_held(call, parcel, recipient)
    letter, sender, limits, now = parcel.letter, call.caller, call.limits, call.now.timestamp()
    repeats, sameness = call[REPEATS], parcel.sameness(sender.uid, recipient.uid)
    decision = judge(call, sender, recipient, letter)
    if decision.outcome is not REFUSED:
        repeated = repeats.check(sameness, now, limits) if count_repeat else None
        decision = repeated or _spend_token(call, sender, recipient, now) or decision
    if decision.outcome is ACCEPTED:
        delivered = _deliver(call, parcel, recipient, call.traceparent, None)
        if isinstance(delivered, Decision):
            decision = delivered
        elif delivered == _IN_TRANSCRIPT:
            decision = _MUTED
        else:
            seq = delivered
    elif decision.outcome is HELD:
        if full := holds.queue_full(call, sender, recipient.name):
            decision = full
        else:
            held = _hold(call, letter, recipient, decision)
    if decision.outcome is not REFUSED:
        if count_repeat:
            repeats.note(sameness, now, limits)
        if outdated:
            withdrawals.cancel_held(call, outdated)
    audit_letter(call, parcel, decision, to=recipient.name, seq=seq, held=held)
    return decision, seq, held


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
    for acked in ON_ACKED:
        acked(call, recipient, messages)
    return len(messages) + notices - len(box.notices)


def _spend_token(call: Call, sender: Member, recipient: Member, now: float) -> Decision | None:
    buckets, limits = call[BUCKETS], call.limits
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


def _deliver(
    call: Call, parcel: Parcel, recipient: Member, traceparent: str | None, release: Release | None
) -> int | Decision:
    """The message's `seq`, or the limit that stops it."""
    letter, limits, mailboxes = parcel.letter, call.limits, call[MAILBOXES]
    box = mailboxes[recipient.uid]
    standing = conversations.standing(call, letter, recipient) if letter.turn else None
    if standing and standing.muted and recipient.name not in parcel.inert.mentions:
        conversations.reveal(call, letter, recipient)
        return _IN_TRANSCRIPT
    superseded = withdrawals.find_unread(call, letter, recipient) if letter.supersedes else None
    if len(box.messages) >= limits.inbox_depth and not superseded:
        return passed("inbox_full", "inbox_depth", limits, f"{recipient.name} has {len(box.messages):,} unread")
    seq = box.seq + 1
    body = parcel.envelope(seq, traceparent, release, recipient.name, standing, superseded)
    if len(body) > (room := call.broker.link.max_payload - _PAYLOAD_MARGIN):
        detail = f"The envelope would be {len(body):,} bytes; NATS's max_payload leaves room for {room:,}."
        return refuse("envelope_too_large", "limits.max_payload", detail)

    received, key = call[RECEIVED], received_key(recipient, letter.id)
    if earlier := () if parcel.unseen else received.get(key) or ():
        earlier = tuple(arrival for arrival in earlier if arrival.sender != letter.sender)
    # A reply is remembered for longer, so that a slow loop is counted too.
    ttl_s = max(limits.id_ttl_s, limits.loop_memory_s) if letter.depth or earlier else limits.id_ttl_s
    received.put(key, (*earlier, Arrival(letter.sender, seq, letter.depth, traceparent)), ttl_s=ttl_s)
    mailboxes.append(box, body, original=None if parcel.inert.text == letter.text else letter.text)
    subject, ack = subjects.delivery(call.state.tenant, recipient.name, letter.channel)
    call.publish(frames.encode(subject, body, ack % seq, traceparent))
    if superseded:
        withdrawals.supersede(call, letter, recipient, superseded)
    if letter.expires_at:
        withdrawals.schedule(call, letter, recipient, seq)
    if standing:
        conversations.reveal(call, letter, recipient)
    for delivered in ON_DELIVERED:
        delivered(call, recipient, letter, seq)
    return seq


def _hold(call: Call, letter: Letter, recipient: Member, decision: Decision) -> str:
    held = holds.place(call, MESSAGE, letter, decision, id=letter.id, to=recipient.name, preview=letter.text)
    if letter.expires_at and letter.expires_at < held.expires_at:
        call[holds.HOLDS].put(held.hold, replace(held, expires_at=letter.expires_at))
    detail = f"A message from {letter.sender} is held until an operator releases it."
    notify(call, recipient, "hold", detail, hold=held.hold, sender=letter.sender, state=held.state, reason=held.reason)
    return held.hold


def _release(call: Call, held: Hold, letter: Letter) -> Decision:
    # An operator who lets a long exchange go on is asked again after as many replies, and not at each one.
    looping = too_deep(letter.depth, call.limits)
    letter = replace(letter, depth=0) if looping else letter
    sender, recipient, parcel = call.agent(held.sender), call.agent(held.to), Parcel(letter)
    verdict = check_letter(call, sender, parcel) or judge(call, sender, recipient, letter)
    if not verdict.refused:
        released = accept("released", "operator", f"{call.caller.name} released it, which approves nothing.")
        traceparent = call.continue_trace(held.traceparent, f"release {held.to}", released)
        delivered = _deliver(call, parcel, recipient, traceparent, Release(call.caller.name, call.now))
        if isinstance(delivered, int):
            if looping and letter.turn:
                conversations.count_afresh(call, letter.turn.conversation, sender, recipient)
            call.audit(
                released,
                op="message.deliver",
                id=letter.id,
                sender=sender.name,
                to=recipient.name,
                ref=held.hold,
                inbox_seq=delivered or None,
                facts={"neutralised": parcel.inert.kinds} if parcel.inert.kinds else None,
                traceparent=traceparent,
            )
            return released
        verdict = delivered
    # A limit or a topic's freeze will pass, so the message goes on waiting.
    if is_limit(verdict) or verdict.reason == "frozen":
        return holds.stays_held(verdict)
    return verdict


MESSAGE = holds.HoldKind(name="message", body=Letter, release=_release)
