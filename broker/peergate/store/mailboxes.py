"""Mailboxes. Bodies live in Redis, one hash a mailbox; memory holds only which numbers are unacknowledged."""

from collections.abc import Iterable
from itertools import compress

from peergate.store.database import Command
from peergate.store.state import Part, Slot, State, variadic

_ORIGINAL_KEPT_S = "86400"


class Mailbox:
    """Messages and notices share one rising `seq`."""

    __slots__ = ("added", "key", "messages", "notices", "owner", "removed", "seq")

    def __init__(self, owner: str, key: str) -> None:
        self.owner = owner
        self.key = key
        self.seq = 0
        self.messages: dict[int, bool] = {}
        """Unacknowledged, each with whether an original may be stored for it."""
        self.notices: dict[int, bool] = {}
        self.added: list[str | bytes] = []
        self.removed: list[str] = []


class Mailboxes(Part):
    def __init__(self, state: State) -> None:
        self._state = state
        self._seqs_at = state.key("seqs")
        self._boxes: dict[str, Mailbox] = {}
        self._dirty: set[Mailbox] = set()
        self._commands: list[Command] = []

    def __getitem__(self, owner: str) -> Mailbox:
        box = self._boxes.get(owner)
        if box is None:
            box = self._boxes[owner] = Mailbox(owner, self._state.key(f"mail:{owner}"))
        return box

    def unread(self, owner: str) -> int:
        box = self._boxes.get(owner)
        return len(box.messages) if box else 0

    def total_unread(self) -> int:
        return sum(len(box.messages) for box in self._boxes.values())

    def append(self, box: Mailbox, body: bytes, *, notice: bool = False, original: str | None = None) -> None:
        """Store `body`, which must carry the number `box.seq + 1`."""
        seq = box.seq = box.seq + 1
        (box.notices if notice else box.messages)[seq] = original is not None
        box.added += (f"n{seq}" if notice else str(seq), body)
        if box not in self._dirty:
            self._changing(box)
        self._state.undo.append((self._unappend, (box,)))
        if original is not None:
            self._also(("SET", self._original_key(box, seq), original))

    def remove(self, box: Mailbox, seqs: Iterable[int]) -> list[int]:
        """Remove messages and notices, and return the numbers of the messages among them."""
        seqs = dict.fromkeys(seqs)
        messages = {seq: box.messages.pop(seq) for seq in seqs if seq in box.messages}
        notices = {seq: box.notices.pop(seq) for seq in seqs if seq in box.notices} if box.notices else {}
        self._changing(box)
        self._state.undo.append((self._unremove, (box, messages, notices, len(box.removed))))
        box.removed += map(str, messages)
        box.removed += map("n{}".format, notices)
        for seq in compress(messages, messages.values()):
            self._also(("EXPIRE", self._original_key(box, seq), _ORIGINAL_KEPT_S))
        return list(messages)

    def drop(self, owner: str) -> int:
        """Remove a mailbox, and return how many unread messages went with it."""
        box = self[owner]
        dropped = len(self.remove(box, [*box.messages, *box.notices]))
        self._also(("HDEL", self._seqs_at, owner))
        del self._boxes[owner]
        self._state.undo.append((self._boxes.__setitem__, (owner, box)))
        return dropped

    async def bodies(self, box: Mailbox, seqs: list[int], *, notices: bool = False) -> list[bytes | None]:
        """Committed bodies. None stands for one that has been removed."""
        fields = [f"n{seq}" if notices else str(seq) for seq in seqs]
        return await self._state.database.read("HMGET", box.key, *fields) if fields else []

    async def sizes(self, box: Mailbox, seqs: list[int]) -> list[int]:
        return await self._state.database.run("sizes", [box.key], *seqs) if seqs else []

    async def original(self, box: Mailbox, seq: int) -> str | None:
        stored: bytes | None = await self._state.database.read("GET", self._original_key(box, seq))
        return None if stored is None else stored.decode()

    async def load(self) -> None:
        database = self._state.database
        async for owner, seq in database.read_hash(self._seqs_at):
            self[owner.decode()].seq = int(seq)
        boxes = list(self._boxes.values())
        lengths = await database.read_many([("HLEN", box.key) for box in boxes]) if boxes else []
        for box, length in zip(boxes, lengths, strict=True):
            if length:
                fields = await database.read("HKEYS", box.key)
                box.messages = dict.fromkeys(sorted(int(field) for field in fields if field[:1] != b"n"), True)
                box.notices = dict.fromkeys(sorted(int(field[1:]) for field in fields if field[:1] == b"n"), False)

    def drain(self) -> list[Command]:
        commands: list[Command] = []
        seqs: list[str | int] = []
        for box in self._dirty:
            if box.added:
                seqs += (box.owner, box.seq)
                commands += variadic("HSET", box.key, box.added)
                box.added = []
            if box.removed:
                commands += variadic("HDEL", box.key, box.removed)
                box.removed = []
        commands += variadic("HSET", self._seqs_at, seqs)
        commands += self._commands
        self._dirty.clear()
        self._commands.clear()
        return commands

    def _original_key(self, box: Mailbox, seq: int) -> str:
        return self._state.key(f"original:{box.owner}:{seq}")

    def _changing(self, box: Mailbox) -> None:
        self._dirty.add(box)
        self._state.changed[self] = None

    def _also(self, command: Command) -> None:
        self._commands.append(command)
        self._state.undo.append((self._commands.pop, ()))

    def _unappend(self, box: Mailbox) -> None:
        box.messages.pop(box.seq, None)
        box.notices.pop(box.seq, None)
        box.seq -= 1
        del box.added[-2:]

    def _unremove(self, box: Mailbox, messages: dict[int, bool], notices: dict[int, bool], before: int) -> None:
        box.messages |= messages
        if notices:
            # The first is the one that a full mailbox drops.
            box.notices = dict(sorted((box.notices | notices).items()))
        del box.removed[before:]


MAILBOXES = Slot(Mailboxes)
