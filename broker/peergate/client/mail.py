"""Sending and receiving."""

from collections.abc import AsyncIterator, Callable, Sequence
from operator import attrgetter
from typing import Any

from msgspec import DecodeError, json

from peergate import tracing
from peergate.client.acks import Acks
from peergate.client.base import Client
from peergate.client.connection import Connection
from peergate.client.feed import Feed
from peergate.wire import subjects
from peergate.wire.envelope import Envelope, Notice
from peergate.wire.ops import messages, topics
from peergate.wire.ops.messages import Receipt

_envelope = json.Decoder(Envelope).decode
_notice = json.Decoder(Notice).decode


class Message:
    """An envelope with the means to answer it. Every field of `Envelope` is an attribute."""

    __slots__ = ("_mail", "envelope", "id", "prompt", "sender", "seq", "text", "traceparent")

    def __init__(self, envelope: Envelope, mail: "Mail") -> None:
        self.envelope = envelope
        self.id, self.seq, self.sender = envelope.id, envelope.seq, envelope.sender
        self.text, self.prompt, self.traceparent = envelope.text, envelope.prompt, envelope.traceparent
        self._mail = mail

    def __getattr__(self, name: str) -> Any:
        return getattr(self.envelope, name)

    def __repr__(self) -> str:
        return f"<Message {self.seq} from {self.sender}: {self.text[:60]!r}>"

    async def reply(self, text: str, *, data: Any = None, id: str | None = None) -> Receipt:
        """Answer the sender. A reply passes the same gate as any message."""
        request = messages.Send(to=self.sender, text=text, data=data, id=id, in_reply_to=self.id)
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
        self._messages = Feed(connection, lambda page: page.messages)
        self._notices: Feed[Notice] | None = None
        self._acks = Acks(connection)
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
    ) -> Receipt:
        """Send to an agent or a `#topic`. The receipt says whether it was accepted, held or refused."""
        request = messages.Send(
            to=to,
            text=text,
            data=data,
            id=id,
            in_reply_to=in_reply_to,
            type=type,
            evidence=tuple(evidence),
            requested_actions=tuple(requested_actions),
        )
        return await self.connection.call(messages.SEND, request)

    async def inbox(self, *, ack: bool = True) -> AsyncIterator[Message]:
        """Unread mail and then new mail, in order, each message once per connection.

        A message is acknowledged when the loop comes back for the next. One on which the loop raises or breaks
        stays in the mailbox for the next connection, unless `message.ack()` was awaited.
        """
        tracer = self.connection.tracer
        while True:
            message = Message(await self._messages.next(), self)
            if tracer:
                from opentelemetry.trace import SpanKind

                attributes = {"messaging.system": "peergate", "messaging.message.id": message.id}
                parent = tracing.parent(message.traceparent)
                span = tracer.start_span(f"process {message.envelope.to}", parent, SpanKind.CONSUMER, attributes)
                message.traceparent = tracing.traceparent(span)
                try:
                    yield message
                finally:
                    span.end()
            else:
                yield message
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

    async def unread(self, *, after: int = 0, limit: int = 100) -> list[Message]:
        """A page of what is unread now. This neither waits nor acknowledges."""
        page = await self.call(messages.READ_INBOX, messages.ReadInbox(after=after, limit=limit))
        return [Message(envelope, self) for envelope in page.messages]

    async def ack(self, *seqs: int) -> None:
        for seq in seqs:
            self._acks.add(seq)
        await self._acks.flush()

    async def join(self, topic: str) -> None:
        """Receive what is sent to a topic, such as `#builds.ci`, `#builds.*` or `#builds.>`."""
        await self.call(topics.JOIN, topics.TopicChange(topic=topic))

    async def leave(self, topic: str) -> None:
        await self.call(topics.LEAVE, topics.TopicChange(topic=topic))

    async def _leave(self) -> None:
        await self._acks.close()
        await super()._leave()

    def _arrived(self, subject: bytes, payload: bytes) -> None:
        try:
            item = _notice(payload) if subject == self._notice_subject else _envelope(payload)
        except DecodeError:
            # The gap that this leaves is read from the mailbox, where the error reaches the caller.
            return
        self._messages.arrived(item.seq, item if isinstance(item, Envelope) else None)
        if self._notices:
            self._notices.arrived(item.seq, item if isinstance(item, Notice) else None)
        for watch in self.watchers:
            watch(item)
