"""Putting messages that have passed the gate into their mailboxes."""

from collections.abc import Callable

from msgspec import Struct

from peergate.bus import frames
from peergate.rules.limits import passed
from peergate.service import conversations, withdrawals
from peergate.service.arrivals import RECEIVED, Arrival, received_key
from peergate.service.call import Call
from peergate.service.letters import Parcel, Release, Standing
from peergate.service.members import Member
from peergate.service.registry import Hook
from peergate.store.mailboxes import MAILBOXES
from peergate.wire import subjects
from peergate.wire.decision import Decision, accept, refuse

# Room for the trace header, or for the page around an envelope that is read back.
_PAYLOAD_MARGIN = 1024
_MUTED = accept(
    "muted", "conversation.mute", "It is in the transcript only, since its recipient muted the conversation."
)


class Copy(Struct, eq=False):
    """A letter on its way to one recipient."""

    call: Call
    parcel: Parcel
    recipient: Member
    decision: Decision
    """So far. A later step may only refuse it, or find it muted."""
    traceparent: str | None
    release: Release | None = None
    seq: int | None = None
    unread: int = 0
    """In the mailbox, once this is there."""
    held: str | None = None
    standing: Standing | None = None
    superseded: int | None = None
    body: bytes = b""


ON_DELIVERED: Hook[Callable[[list[Copy]], None]] = Hook()
"""Run with the copies that have just entered mailboxes."""


def deliver(copies: list[Copy]) -> None:
    """Give each copy its `seq`, or else a decision that says why it has none."""
    if copies := [copy for copy in copies if not (copy.parcel.letter.turn and _is_muted(copy))]:
        # Making the texts inert is a step of its own, so that its loop stays short.
        for copy in copies:
            copy.parcel.inert  # noqa: B018
        prompts = [copy.parcel.prompt(copy.release, copy.standing) for copy in copies]
        if stored := [copy for copy, prompt in zip(copies, prompts, strict=True) if _store(copy, prompt)]:
            _note_arrivals(stored)
            for copy in stored:
                _hand_over(copy)
            for delivered in ON_DELIVERED:
                delivered(stored)


def _is_muted(copy: Copy) -> bool:
    call, letter, recipient = copy.call, copy.parcel.letter, copy.recipient
    copy.standing = conversations.standing(call, letter, recipient)
    if copy.standing and copy.standing.muted and recipient.name not in copy.parcel.inert.mentions:
        conversations.reveal(call, letter, recipient)
        copy.decision = _MUTED
    return copy.decision is _MUTED


def _store(copy: Copy, prompt: str) -> bool:
    call, parcel, recipient = copy.call, copy.parcel, copy.recipient
    letter, limits, mailboxes = parcel.letter, call.limits, call[MAILBOXES]
    box = mailboxes[recipient.uid]
    if letter.supersedes:
        copy.superseded = withdrawals.find_unread(call, letter, recipient)
    if len(box.messages) >= limits.inbox_depth and not copy.superseded:
        unread = f"{recipient.name} has {len(box.messages):,} unread"
        copy.decision = passed("inbox_full", "inbox_depth", limits, unread)
        return False
    seq = box.seq + 1
    body = parcel.envelope(seq, prompt, copy.traceparent, copy.release, recipient.name, copy.standing, copy.superseded)
    if len(body) > (room := call.broker.link.max_payload - _PAYLOAD_MARGIN):
        detail = f"The envelope would be {len(body):,} bytes; NATS's max_payload leaves room for {room:,}."
        copy.decision = refuse("envelope_too_large", "limits.max_payload", detail)
        return False
    mailboxes.append(box, body, original=letter.text if parcel.inert.text != letter.text else None)
    copy.seq, copy.body = seq, body
    copy.unread = len(box.messages) - bool(copy.superseded)
    return True


def _note_arrivals(copies: list[Copy]) -> None:
    received, limits = copies[0].call[RECEIVED], copies[0].call.limits
    for copy in copies:
        assert copy.seq
        letter = copy.parcel.letter
        key = received_key(copy.recipient, letter.id)
        if earlier := () if copy.parcel.unseen else received.get(key) or ():
            earlier = tuple(arrival for arrival in earlier if arrival.sender != letter.sender)
        # A reply is remembered for longer, so that a slow loop is counted too.
        ttl_s = max(limits.id_ttl_s, limits.loop_memory_s) if letter.depth or earlier else limits.id_ttl_s
        received.put(key, (*earlier, Arrival(letter.sender, copy.seq, letter.depth, copy.traceparent)), ttl_s=ttl_s)


def _hand_over(copy: Copy) -> None:
    call, letter, recipient = copy.call, copy.parcel.letter, copy.recipient
    assert copy.seq
    subject, ack = subjects.delivery(call.state.tenant, recipient.name, letter.channel)
    call.publish(frames.encode(subject, copy.body, ack % copy.seq, copy.traceparent))
    if copy.superseded:
        withdrawals.supersede(call, letter, recipient, copy.superseded)
    if letter.expires_at:
        withdrawals.schedule(call, letter, recipient, copy.seq)
    if copy.standing:
        conversations.reveal(call, letter, recipient)
