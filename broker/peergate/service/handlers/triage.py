"""Counting unread mail by thread. It is read from the mailbox when asked for, so that delivery keeps no index."""

from bisect import bisect_right
from datetime import datetime
from itertools import accumulate

from msgspec import Struct, json

from peergate.service.call import Call
from peergate.service.conversations import seat_of
from peergate.service.registry import Later, handles
from peergate.store.mailboxes import MAILBOXES
from peergate.wire.ops.messages import TRIAGE, Thread, ThreadKind, Threads, Triage

_MESSAGES = 10_000
_BYTES = 32 << 20
_MESSAGES_A_TRIP = 500
_BYTES_A_TRIP = 1 << 20


class Heading(Struct, frozen=True):
    """The fields of an envelope that triage reads."""

    seq: int
    sender: str
    to: str
    sent_at: datetime
    mentioned: bool = False
    conversation: str | None = None

    @property
    def thread(self) -> tuple[ThreadKind, str]:
        if self.conversation:
            return "conversation", self.conversation
        return ("topic", self.to) if self.to[0] == "#" else ("direct", self.sender)


_heading = json.Decoder(Heading).decode


@handles(TRIAGE)
def triage(call: Call, request: Triage) -> Later[Threads]:
    mailboxes = call[MAILBOXES]
    box = mailboxes[call.caller.uid]
    unread = sorted(seq for seq in box.messages if seq > request.after)
    latest, notices = box.seq, len(box.notices)

    async def count() -> Threads:
        found: dict[tuple[ThreadKind, str], list[Heading]] = {}
        done = spent = 0
        while done < min(len(unread), _MESSAGES) and spent < _BYTES:
            seqs = unread[done : done + _MESSAGES_A_TRIP]
            totals = list(accumulate(await mailboxes.sizes(box, seqs)))
            fitting = max(bisect_right(totals, _BYTES_A_TRIP), 1)
            for body in filter(None, await mailboxes.bodies(box, seqs[:fitting])):
                heading = _heading(body)
                found.setdefault(heading.thread, []).append(heading)
            done, spent = done + fitting, spent + totals[fitting - 1]
        threads = [_thread(call, headings) for headings in found.values()]
        threads.sort(key=lambda thread: thread.urgency, reverse=True)
        more = done < len(unread)
        return Threads(threads=threads, notices=notices, through=unread[done - 1] if more else latest, more=more)

    return count


def _thread(call: Call, headings: list[Heading]) -> Thread:
    kind, name = headings[0].thread
    seat = seat_of(call, name, call.caller.name) if kind == "conversation" else None
    return Thread(
        kind=kind,
        name=name,
        unread=len(headings),
        mentions=sum(heading.mentioned for heading in headings),
        seqs=[heading.seq for heading in headings],
        senders=sorted({heading.sender for heading in headings}),
        latest_at=headings[-1].sent_at,
        muted=bool(seat and seat.muted),
    )
