"""Notices: the broker's own news, kept in the mailbox until acknowledged."""

from typing import Any

from msgspec import json

from peergate.bus import frames
from peergate.service.call import Call
from peergate.service.departures import cut_off
from peergate.service.members import Member
from peergate.store.mailboxes import MAILBOXES
from peergate.wire import subjects
from peergate.wire.envelope import Notice


def notify(call: Call, member: Member, kind: str, detail: str, **fields: Any) -> None:
    """Tell a member something. Neither `detail` nor a field may hold text that another agent wrote."""
    if cut_off(call, member):
        return None
    subject, ack = subjects.delivery(call.tenant, member.name, subjects.NOTICE)
    if member.role == "operator":
        # An operator has no mailbox: it hears only what it is listening for.
        notice = Notice(seq=0, origin="broker", kind=kind, detail=detail, sent_at=call.now, **fields)
        return call.publish(frames.encode(subject, json.encode(notice)))
    mailboxes = call[MAILBOXES]
    box = mailboxes[member.uid]
    if len(box.notices) >= call.limits.notice_depth:
        oldest = next(iter(box.notices))
        mailboxes.remove(box, [oldest])
        call.audit(
            op="notice.drop", outcome="dropped", rule="limits.notice_depth", id=None, to=member.name, inbox_seq=oldest
        )
    body = json.encode(Notice(seq=box.seq + 1, origin="broker", kind=kind, detail=detail, sent_at=call.now, **fields))
    mailboxes.append(box, body, notice=True)
    call.publish(frames.encode(subject, body, ack % box.seq))
