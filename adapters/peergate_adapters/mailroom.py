"""Knows what is unread, and makes it into text for a model. Nothing is acknowledged until someone says it was read."""

import asyncio
import contextlib
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol

import anyio
from msgspec import Struct

from peergate.rules.inert import neutralise
from peergate.wire.envelope import Envelope, Notice
from peergate.wire.errors import PeergateError
from peergate.wire.operation import Operation, Query
from peergate.wire.ops.messages import ACK, READ_INBOX, Ack, ReadInbox
from peergate_adapters.sidecar.turns import Cause

_QUIET_S = 2
_COUNT_ROOM = 16


class Caller(Protocol):
    async def call[Q: Query, R: Struct](self, operation: Operation[Q, R], request: Q) -> R: ...


@dataclass
class Item:
    """An unread message, without its text, or a notice, which has no `sender`."""

    seq: int
    sender: str | None
    wake: bool
    about: str | None
    """The id that a message answers, or the hold or agent that a notice is about."""
    verdict: bool = False
    words: str | None = None
    """What a notice says."""
    seen_at: float = field(default_factory=time.monotonic)
    taken: bool = False
    wakes: int = 0
    quiet_until: float = 0


@dataclass
class Reading:
    """Text for a model. `heard` says that a peer wrote some of it, and `seqs` are owed once the model has it."""

    text: str
    heard: bool = False
    causes: list[Cause] = field(default_factory=list)
    seqs: list[int] = field(default_factory=list)
    error: bool = False
    facts: dict[str, Any] = field(default_factory=dict)
    """The broker's reply, where the text shows one."""


class Mailroom:
    def __init__(self, broker: Caller, on_notice: Callable[[Notice], Awaitable[bool]] | None = None) -> None:
        """`on_notice` is shown each notice, and returns True for one that it has dealt with and no model needs."""
        self._broker, self._on_notice = broker, on_notice
        self.items: dict[int, Item] = {}
        self.awaited: set[str] = set()
        """The ids of questions whose answers go to the one who asked, and wake nobody."""
        self._through = 0
        self._owed: set[int] = set()
        self._arrived = asyncio.Event()
        self._scanning = asyncio.Lock()
        self.changed = asyncio.Event()

    def stir(self, *_: Any) -> None:
        self._arrived.set()

    def start_over(self) -> None:
        """Forget every number. Whatever is still unread is found again."""
        self.items, self._owed, self._through = {}, set(), 0

    def tell(self) -> None:
        """Wake whoever waits on `changed`."""
        self.changed, waited_on = asyncio.Event(), self.changed
        waited_on.set()

    async def run(self, listen: Callable[[], Awaitable[None]]) -> None:
        while True:
            self._arrived.clear()
            with contextlib.suppress(PeergateError):
                await listen()
                await self.scan()
                await self.ack(())
            with anyio.move_on_after(_QUIET_S):
                await self._arrived.wait()

    async def scan(self) -> None:
        async with self._scanning:
            more = True
            while more:
                page = await self._broker.call(READ_INBOX, ReadInbox(after=self._through))
                for message in page.messages:
                    self.items[message.seq] = Item(message.seq, message.sender, message.wake, message.in_reply_to)
                for notice in page.notices:
                    if self._on_notice and await self._on_notice(notice):
                        self._owed.add(notice.seq)
                    else:
                        self.items[notice.seq] = _notice_item(notice)
                self._through, more = page.through, page.more
                if page.messages or page.notices:
                    self.tell()

    def unread(self) -> list[Item]:
        free = (item for item in self.items.values() if not item.taken)
        return sorted((item for item in free if not (item.sender and item.about in self.awaited)), key=lambda i: i.seq)

    async def fetch(self, item: Item) -> Envelope | Notice | None:
        """It is read afresh, since it may have expired or been superseded."""
        page = await self._broker.call(READ_INBOX, ReadInbox(after=item.seq - 1, limit=1))
        found: list[Envelope | Notice] = [*page.messages, *page.notices]
        if not (letter := next((letter for letter in found if letter.seq == item.seq), None)):
            self.items.pop(item.seq, None)
        return letter

    async def take(self, items: Iterable[Item], room: int, *, stretch: bool = False) -> Reading:
        """As many as fit in `room` characters. With `stretch` the first always fits. None is ever cut.

        Notices in the same words are shown once, so that the many which a flood leaves do not bury the mail.
        """
        reading, parts, left = Reading(""), list[str](), deque(items)
        said: dict[str | None, int] = {}
        repeats = Counter[int]()
        try:
            while left:
                item = left[0]
                if not item.taken and item.words in said:
                    item.taken = True
                    reading.seqs.append(item.seq)
                    repeats[said[item.words]] += 1
                elif not item.taken and (letter := await self.fetch(item)) and not item.taken:
                    text = _shown(letter)
                    if len(text) > room and (parts or not stretch):
                        break
                    room, item.taken = room - len(text) - 2, True
                    parts.append(text)
                    reading.seqs.append(item.seq)
                    if isinstance(letter, Envelope):
                        reading.heard = True
                        reading.causes.append(Cause(letter.sender, letter.id, letter.sent_at.timestamp()))
                    else:
                        said[letter.detail], room = len(parts) - 1, room - _COUNT_ROOM
                left.popleft()
        except BaseException:
            self.give_back(reading.seqs)
            raise
        for place, more in repeats.items():
            parts[place] += f" ({more + 1} times)"
        if left:
            if not parts:
                left[0].wake = False
            parts.append(f"{len(left)} more unread. Call the peergate inbox tool to read on.")
        reading.text = "\n\n".join(parts)
        return reading

    def give_back(self, seqs: Iterable[int]) -> None:
        for seq in seqs:
            if item := self.items.get(seq):
                item.taken = False

    async def ack(self, seqs: Iterable[int]) -> None:
        """What the broker cannot be told now, it is told later."""
        for seq in seqs:
            self.items.pop(seq, None)
            self._owed.add(seq)
        if owed := list(self._owed):
            with contextlib.suppress(PeergateError):
                await self._broker.call(ACK, Ack(seqs=owed))
                self._owed.difference_update(owed)


def _notice_item(notice: Notice) -> Item:
    verdict = notice.state in ("released", "approved", "denied")
    return Item(notice.seq, None, notice.wake, notice.hold or notice.ref or notice.sender, verdict, notice.detail)


def _shown(letter: Envelope | Notice) -> str:
    if isinstance(letter, Notice):
        return f"Notice from the peergate broker: {neutralise(letter.detail).text}"
    # The sender chose the id, so it is shown only if it can be no more than one word.
    plain = letter.id.isascii() and letter.id.replace("-", "").replace("_", "").isalnum()
    return f"{letter.prompt}\n(Its id is {letter.id}.)" if plain else letter.prompt
