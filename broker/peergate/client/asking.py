"""Sending a question and waiting for its reply."""

import asyncio
import contextlib
from dataclasses import dataclass
from typing import Any

import anyio

from peergate.client.connection import Connection
from peergate.client.mail import Mail, Message
from peergate.wire.envelope import Envelope, Notice
from peergate.wire.errors import Unavailable
from peergate.wire.names import new_id, parse_address
from peergate.wire.ops.messages import READ_INBOX, ReadInbox, Receipt

# A live delivery can be lost in an outage, so the mailbox is read this often as well.
_POLL_S = 2.0


@dataclass(frozen=True)
class Answer:
    """`reply` is None if the question was refused or never arrived (see `notice`), or if the time ran out."""

    receipt: Receipt
    reply: Message | None = None
    notice: Notice | None = None


class _Question:
    def __init__(self, to: str, id: str) -> None:
        self.to, self.id = to, id
        self.reply: Envelope | None = None
        self.notice: Notice | None = None
        self.settled = asyncio.Event()

    def offer(self, item: Envelope | Notice) -> None:
        if self.settled.is_set():
            return
        if isinstance(item, Envelope):
            if item.in_reply_to == self.id and (self.to[0] == "#" or item.sender == self.to):
                self.reply = item
                self.settled.set()
        elif item.kind in ("hold", "message") and (item.id, item.to) == (self.id, self.to) and item.state != "released":
            self.notice = item
            self.settled.set()


class Asking(Mail):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._questions: list[_Question] = []

    async def ask(
        self, to: str, text: str, *, timeout: float = 60, id: str | None = None, ack: bool = True, **options: Any
    ) -> Answer:
        """Send as `send` does, and wait for the first message from `to` that names this one in `in_reply_to`.

        Only that reply is taken and acknowledged: other mail, and a reply that comes too late, go to `inbox`.
        """
        fresh, id = id is None, new_id() if id is None else id
        question = _Question(parse_address(to), id)
        await self.connection.listen()
        self._questions.append(question)
        self.watchers.append(question.offer)
        try:
            receipt = await self.send(to, text, id=id, **options)
            if not receipt.refused and receipt.recipients != []:
                with anyio.move_on_after(timeout):
                    await self._wait(question, fresh)
        finally:
            self._questions.remove(question)
            self.watchers.remove(question.offer)
        if question.reply is None:
            return Answer(receipt, notice=question.notice)
        self._skip(question.reply.seq)
        if ack:
            await self.ack(question.reply.seq)
        return Answer(receipt, Message(question.reply, self))

    async def _wait(self, question: _Question, fresh: bool) -> None:
        if fresh:
            # No reply can be in the mailbox yet, and it may hold a long backlog.
            with anyio.move_on_after(_POLL_S):
                await question.settled.wait()
        after = 0
        while not question.settled.is_set():
            with contextlib.suppress(Unavailable):
                page = await self.call(READ_INBOX, ReadInbox(after=after, limit=1000))
                for envelope in page.messages:
                    question.offer(envelope)
                for notice in page.notices:
                    question.offer(notice)
                after = page.through
                if page.more:
                    continue
            with anyio.move_on_after(_POLL_S):
                await question.settled.wait()

    def _claimed(self, envelope: Envelope) -> bool:
        for question in self._questions:
            question.offer(envelope)
            if question.reply and question.reply.seq == envelope.seq:
                return True
        return super()._claimed(envelope)
