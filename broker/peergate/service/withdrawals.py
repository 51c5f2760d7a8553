"""Taking back mail that nobody has read: it has expired, or its sender has superseded it."""

from datetime import datetime
from typing import Any

from msgspec import Struct, json
from msgspec.structs import replace

from peergate.service import holds
from peergate.service.arrivals import arrivals
from peergate.service.call import Call
from peergate.service.chores import Items, emptying
from peergate.service.letters import Letter, Parcel, wrap
from peergate.service.members import Member
from peergate.service.membership import ON_LEAVING
from peergate.service.notices import notify
from peergate.service.registry import when_due
from peergate.store.mailboxes import MAILBOXES
from peergate.store.tables import Table
from peergate.wire.decision import refuse
from peergate.wire.ops.holds import Hold, HoldState


class Expiring(Struct, frozen=True, kw_only=True):
    """An unread message that has an expiry."""

    to: str
    seq: int
    id: str
    sender: str
    sent_at: datetime
    expires_at: datetime


EXPIRING = Table("expiring", Expiring, indexes={"to": lambda row: row.to}, due=lambda row: row.expires_at)

_SUPERSEDED = refuse("superseded", "sender", "A later message from its sender took its place.")


def schedule(call: Call, letter: Letter, recipient: Member, seq: int) -> None:
    assert letter.expires_at
    row = Expiring(
        to=recipient.name,
        seq=seq,
        id=letter.id,
        sender=letter.sender,
        sent_at=letter.sent_at,
        expires_at=letter.expires_at,
    )
    call[EXPIRING].put(f"{recipient.name} {seq}", row)


def forget(call: Call, recipient: Member, seqs: list[int]) -> None:
    """These have left the mailbox."""
    expiring = call[EXPIRING]
    if expiring.where("to", recipient.name):
        for seq in seqs:
            expiring.delete(f"{recipient.name} {seq}")


def find_unread(call: Call, letter: Letter, recipient: Member) -> int | None:
    """The `seq` of the message that this letter supersedes, if that is its sender's own and still unread."""
    assert letter.supersedes
    unread = call[MAILBOXES][recipient.uid].messages
    earlier = arrivals(call, recipient, letter.supersedes)
    return next((each.seq for each in earlier if each.sender == letter.sender and each.seq in unread), None)


def supersede(call: Call, letter: Letter, recipient: Member, seq: int) -> None:
    _withdraw(call, recipient, seq)
    where: dict[str, Any] = {"id": letter.supersedes, "sender": letter.sender, "to": recipient.name, "inbox_seq": seq}
    call.audit(
        op="message.supersede", outcome="superseded", detail=_SUPERSEDED.detail, facts={"by": letter.id}, **where
    )


def find_held(call: Call, parcel: Parcel, recipient: Member) -> tuple[Hold | None, Parcel]:
    """The waiting hold that the caller's letter supersedes, and the letter to route in its place.

    The held message will never arrive, so the letter inherits whatever that one was to supersede.
    """
    letter, sender = parcel.letter, call.caller
    for held in call[holds.HOLDS].where("pair", (sender.root or sender.name, recipient.name)).values():
        if (held.kind, held.sender, held.id) == ("message", sender.name, letter.supersedes):
            body = call[holds.BODIES].get(held.hold)
            inherited = body and json.decode(body.json, type=Letter).supersedes
            return held, wrap(replace(letter, supersedes=inherited), parcel.unseen) if inherited else parcel
    return None, parcel


def cancel_held(call: Call, held: Hold) -> None:
    holds.settle(call, held, HoldState.CANCELLED, _SUPERSEDED, op="hold.cancel")


def _withdraw(call: Call, recipient: Member, seq: int) -> None:
    mailboxes = call[MAILBOXES]
    forget(call, recipient, mailboxes.remove(mailboxes[recipient.uid], [seq]))


@when_due(EXPIRING)
def _expire(call: Call, row: Expiring) -> None:
    _withdraw(call, call.agent(row.to), row.seq)
    where: dict[str, Any] = {"id": row.id, "sender": row.sender, "to": row.to, "inbox_seq": row.seq}
    call.audit(op="message.expire", outcome="expired", detail="It was still unread when it expired.", **where)
    if (sender := call.find_agent(row.sender)) and sender.added_at <= row.sent_at:
        detail = f"Your message for {row.to} expired unread."
        notify(call, sender, "message", detail, id=row.id, to=row.to, state="expired", reason="expired")


@ON_LEAVING.add
def _clear_up(call: Call, member: Member) -> Items:
    for row in emptying(call[EXPIRING], "to", member.name):
        call[EXPIRING].delete(f"{row.to} {row.seq}")
        yield
