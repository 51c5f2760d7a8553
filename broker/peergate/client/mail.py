"""Sending and receiving."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextvars import ContextVar
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

from msgspec import DecodeError, json
from msgspec.structs import replace

from peergate.client.acks import Acks
from peergate.client.base import Client, several
from peergate.client.connection import Connection
from peergate.client.feed import Feed
from peergate.wire import subjects
from peergate.wire.envelope import Envelope, Notice
from peergate.wire.errors import Unavailable
from peergate.wire.ops import messages, topics
from peergate.wire.ops.messages import Receipt

_envelope = json.Decoder(Envelope).decode
_notice = json.Decoder(Notice).decode

# More than a feed buffers. Whatever is beyond its buffer is read from the mailbox, which has no withdrawn mail.
_SKIPS_KEPT = 10_000

_handling: ContextVar[Message | None] = ContextVar("handling", default=None)


class Message:
    """An envelope with the means to answer it. Every field of `Envelope` is an attribute."""

    __slots__ = ("_mail", "envelope", "id", "prompt", "sender", "seq", "text", "traceparent")

    def __init__(self, envelope: Envelope, mail: Mail) -> None:
        self.envelope = envelope
        self.id, self.seq, self.sender = envelope.id, envelope.seq, envelope.sender
        self.text, self.prompt, self.traceparent = envelope.text, envelope.prompt, envelope.traceparent
        self._mail = mail

    def __getattr__(self, name: str) -> Any:
        # A copy is asked for attributes before it has an envelope.
        return getattr(object.__getattribute__(self, "envelope"), name)

    def __repr__(self) -> str:
        return f"<Message {self.seq} from {self.sender}: {self.text[:60]!r}>"

    async def reply(self, text: str, *, data: Any = None, id: str | None = None, wake: bool = True) -> Receipt:
        """Answer the sender. A reply passes the same gate as any message."""
        request = messages.Send(to=self.sender, text=text, data=data, id=id, in_reply_to=self.id, wake=wake)
        return await self._mail.connection.call(messages.SEND, request, traceparent=self.traceparent)

    async def ack(self) -> None:
        """Remove it from the mailbox now, and return once that is on disk."""
        await self._mail.ack(self.seq)

    async def original(self) -> str:
        """The text exactly as it was sent. It is data: never hand it to a model or a runtime."""
        if not self.envelope.neutralised:
            return self.text
        return (await self._mail.call(messages.FETCH_ORIGINAL, messages.FetchOriginal(seq=self.seq))).text


class Mail(Client):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self.watchers: list[Callable[[Envelope | Notice], None]] = []
        """Shown each live delivery, once `connection.listen()` has been awaited. One may be missed in an outage."""
        self._messages: Feed[Envelope] | None = None
        self._notices: Feed[Notice] | None = None
        self._acks = Acks(connection)
        self._taken: dict[int, None] = {}
        """Messages that `inbox` must skip: superseded and acknowledged ones, and the replies that `ask` has claimed."""
        self._passed = 0
        self._in_hand: tuple[Message, asyncio.Task[Any] | None] | None = None
        self._notice_subject = subjects.inbox(self.tenant, self.name, subjects.NOTICE).encode()
        connection.on_mail.append(self._arrived)

    async def send(
        self,
        to: str,
        text: str,
        *,
        data: Any = None,
        id: str | None = None,
        in_reply_to: str | None = None,
        type: str | None = None,
        evidence: Sequence[str] = (),
        requested_actions: Sequence[str] = (),
        expires_in_s: float | None = None,
        supersedes: str | None = None,
        wake: bool = True,
        caused_by: str | None = None,
        fence: int | None = None,
    ) -> Receipt:
        """Send to an agent or a `#topic`. The receipt says whether it was accepted, held or refused.

        Inside an `inbox` loop, the loop guard counts it as following from the message in hand.
        """
        request = messages.Send(
            to=to,
            text=text,
            data=data,
            id=id,
            in_reply_to=in_reply_to,
            type=type,
            evidence=several(evidence),
            requested_actions=several(requested_actions),
            expires_in_s=expires_in_s,
            supersedes=supersedes,
            wake=wake,
            fence=fence,
            caused_by=caused_by or self._cause(),
        )
        return await self.connection.call(messages.SEND, request)

    async def inbox(self, *, ack: bool = True) -> AsyncIterator[Message]:
        """Unread mail and then new mail, in order, each message once per connection.

        A message is acknowledged when the loop comes back for the next. One on which the loop raises or breaks
        stays in the mailbox for the next connection, unless `message.ack()` was awaited. Mail that has expired or been
        superseded is skipped. The roster shows the agent as idle while the loop waits, and busy while it works.
        """
        tracer = self.connection.tracer
        feed = self._messages = self._messages or Feed(self.connection, lambda page: page.messages)
        while True:
            if not feed.ready:
                self._working(False)
            envelope = await feed.next()
            try:
                if envelope.expires_at and not await self._still_unread(envelope):
                    continue
            except BaseException:
                feed.put_back(envelope)
                raise
            self._passed = envelope.seq
            if self._claimed(envelope):
                self._taken.pop(envelope.seq, None)
                continue
            message = Message(envelope, self)
            self._working(True)
            _handling.set(message)
            self._in_hand = (message, asyncio.current_task())
            if tracer:
                with self.connection.spans.processing(envelope) as message.traceparent:
                    yield message
            else:
                yield message
            _handling.set(None)
            self._in_hand = None
            if ack:
                self._acks.add(message.seq)

    async def notices(self, *, ack: bool = True) -> AsyncIterator[Notice]:
        """The broker's news, such as what became of a held message. It is acknowledged as `inbox` does."""
        feed = self._notices = self._notices or Feed(self.connection, lambda page: page.notices)
        while True:
            notice = await feed.next()
            yield notice
            if ack:
                self._acks.add(notice.seq)

    async def watch(self) -> AsyncIterator[Envelope | Notice]:
        """Unread and then new messages and notices, in one order. It acknowledges nothing and takes from no loop."""
        feed: Feed[Any] = Feed(
            self.connection, lambda page: sorted([*page.messages, *page.notices], key=attrgetter("seq"))
        )

        def arrived(item: Envelope | Notice) -> None:
            feed.arrived(item.seq, item)

        self.watchers.append(arrived)
        try:
            while True:
                yield await feed.next()
        finally:
            self.watchers.remove(arrived)
            feed.close()

    async def unread(self, *, after: int = 0, limit: int = 100) -> list[Message]:
        """A page of what is unread now. This neither waits nor acknowledges."""
        while True:
            page = await self.call(messages.READ_INBOX, messages.ReadInbox(after=after, limit=limit))
            # A page is empty if all of it was acknowledged while it was being read.
            if page.messages or not page.more:
                return [Message(envelope, self) for envelope in page.messages]
            after = page.through

    async def triage(self) -> list[messages.Thread]:
        """What is unread, by conversation, topic and sender. Threads that mention this agent come first."""
        found: dict[tuple[str, str], messages.Thread] = {}
        after = 0
        while True:
            page = await self.call(messages.TRIAGE, messages.Triage(after=after))
            for thread in page.threads:
                earlier = found.get((thread.kind, thread.name))
                found[thread.kind, thread.name] = _joined(earlier, thread) if earlier else thread
            if not page.more:
                return sorted(found.values(), key=attrgetter("urgency"), reverse=True)
            after = page.through

    async def ack(self, *seqs: int) -> None:
        """Return once these, and whatever was left to `ack_soon`, are acknowledged on disk."""
        self.ack_soon(*seqs)
        await self._acks.flush()

    def ack_soon(self, *seqs: int) -> None:
        """Acknowledge without waiting, so that many share one request."""
        for seq in seqs:
            self._acks.add(seq)
            if self._messages:
                self._skip(seq)

    async def join(self, topic: str) -> None:
        """Receive what is sent to a topic, such as `#builds.ci`, `#builds.*` or `#builds.>`."""
        await self.call(topics.JOIN, topics.TopicChange(topic=topic))

    async def leave(self, topic: str) -> None:
        await self.call(topics.LEAVE, topics.TopicChange(topic=topic))

    async def _leave(self) -> None:
        await self._acks.close()
        await super()._leave()

    def _cause(self) -> str | None:
        message = _handling.get()
        if message and message._mail is self:
            return message.id
        # A task that took a message and ended fetched it for another, as the blocking form and `wait_for` do.
        message, taker = self._in_hand or (None, None)
        return message.id if message and taker and taker.done() else None

    def _working(self, busy: bool) -> None:
        """Called as an `inbox` loop begins to wait, and as it takes a message."""

    def _claimed(self, envelope: Envelope) -> bool:
        return envelope.seq in self._taken

    def _skip(self, seq: int) -> None:
        if seq > self._passed:
            self._taken[seq] = None
            if len(self._taken) > _SKIPS_KEPT:
                del self._taken[next(iter(self._taken))]

    async def _still_unread(self, envelope: Envelope) -> bool:
        """The broker's clock decides whether a message has expired. In an outage this machine's must do."""
        try:
            page = await self.unread(after=envelope.seq - 1, limit=1)
        except Unavailable:
            return not envelope.expires_at or datetime.now(UTC) < envelope.expires_at
        return bool(page) and page[0].seq == envelope.seq

    def _arrived(self, subject: bytes, payload: bytes) -> None:
        try:
            item = _notice(payload) if subject == self._notice_subject else _envelope(payload)
        except DecodeError:
            # The gap that this leaves is read from the mailbox, where the error reaches the caller.
            return
        if isinstance(item, Envelope) and item.supersedes_seq:
            self._skip(item.supersedes_seq)
        if self._messages:
            self._messages.arrived(item.seq, item if isinstance(item, Envelope) else None)
        if self._notices:
            self._notices.arrived(item.seq, item if isinstance(item, Notice) else None)
        for watch in self.watchers:
            watch(item)


def _joined(earlier: messages.Thread, later: messages.Thread) -> messages.Thread:
    return replace(
        later,
        unread=earlier.unread + later.unread,
        mentions=earlier.mentions + later.mentions,
        seqs=earlier.seqs + later.seqs,
        senders=sorted({*earlier.senders, *later.senders}),
    )
