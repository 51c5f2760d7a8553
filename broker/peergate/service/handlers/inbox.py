"""Reading and acknowledging mail."""

import heapq
from bisect import bisect_right
from collections.abc import Collection
from itertools import accumulate, islice
from typing import Any

from msgspec import Raw, json

from peergate.service.call import Call
from peergate.service.mail import acknowledge
from peergate.service.registry import Later, handles
from peergate.store.mailboxes import MAILBOXES
from peergate.wire.envelope import Envelope
from peergate.wire.errors import NotFound
from peergate.wire.ops.audit import CHECK_UNREAD, CheckUnread, Unread
from peergate.wire.ops.messages import (
    ACK,
    FETCH_ORIGINAL,
    READ_INBOX,
    Ack,
    Acked,
    FetchOriginal,
    InboxPage,
    Original,
    ReadInbox,
)

_PAGE = 1000
_PAGE_BYTES = 2 << 20


@handles(READ_INBOX)
def read(call: Call, request: ReadInbox) -> InboxPage | Later[InboxPage]:
    mailboxes = call[MAILBOXES]
    box = mailboxes[call.caller.uid]
    latest, limit = box.seq, min(request.limit, _PAGE)
    if request.after >= latest or not (box.messages or box.notices):
        return InboxPage(messages=[], notices=[], through=latest, more=False)
    messages = _first(limit + 1, box.messages, after=request.after)
    notices = sorted(seq for seq in box.notices if seq > request.after)

    async def page() -> InboxPage:
        # Messages are fitted first, so that a page is never empty of them while some are unread.
        room = min(_PAGE_BYTES, call.broker.link.max_payload - 1024)
        totals = list(accumulate(size + 1 for size in await mailboxes.sizes(box, messages[:limit])))
        count = max(bisect_right(totals, room // 2), 1) if totals else 0
        through = messages[count - 1] if count < len(messages) else latest
        bodies = await mailboxes.bodies(box, messages[:count])
        news = await mailboxes.bodies(box, notices[: bisect_right(notices, through)], notices=True)
        room = call.broker.link.max_payload - 512 - (totals[count - 1] if count else 0)
        fitting = bisect_right(list(accumulate(len(body or b"") + 1 for body in news)), room)
        if fitting < len(news):
            through = notices[fitting] - 1
            bodies = bodies[: bisect_right(messages, through)]
        return InboxPage(messages=_raw(bodies), notices=_raw(news[:fitting]), through=through, more=through < latest)

    return page


def _first(count: int, unread: Collection[int], *, after: int) -> list[int]:
    """A backlog's numbers lie close together, so a page of it is found without a walk over the rest."""
    near = range(after + 1, after + 1 + min(len(unread), 4 * count))
    found = list(islice((seq for seq in near if seq in unread), count))
    return found if len(found) == count else heapq.nsmallest(count, (seq for seq in unread if seq > after))


def _raw(bodies: list[bytes | None]) -> list[Any]:
    return [Raw(body) for body in bodies if body]


@handles(ACK)
def ack(call: Call, request: Ack) -> Acked:
    return Acked(acked=acknowledge(call, call.caller, request.seqs))


@handles(FETCH_ORIGINAL)
def original(call: Call, request: FetchOriginal) -> Later[Original]:
    mailboxes = call[MAILBOXES]
    box = mailboxes[call.caller.uid]

    async def fetch() -> Original:
        if (text := await mailboxes.original(box, request.seq)) is not None:
            return Original(text=text)
        if body := (await mailboxes.bodies(box, [request.seq]))[0]:
            return Original(text=json.decode(body, type=Envelope).text)
        raise NotFound(
            f"no original is kept for message {request.seq}",
            hint="One is kept while the message is unread, and for a day more if its text was changed.",
        )

    return fetch


@handles(CHECK_UNREAD)
def check_unread(call: Call, request: CheckUnread) -> Unread:
    box = call[MAILBOXES][call.agent(request.agent).uid]
    return Unread(unread=[seq for seq in request.seqs if seq in box.messages])
