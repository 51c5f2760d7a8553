"""The audit trail: a Redis stream of blocks of JSON lines, each block's id being its last record's number.

Old blocks move to files, and readers pass from one to the other without noticing.
"""

from collections.abc import AsyncGenerator
from functools import partial
from itertools import batched
from operator import attrgetter

from anyio import to_thread

from peergate.store.archive import Archive, Block
from peergate.store.database import Command, Database, key
from peergate.store.state import Part, Slot, State
from peergate.wire.chain import GENESIS, Chain
from peergate.wire.ops.audit import AuditRecord

_BLOCK = 256
_BLOCKS_A_READ = 16
_MOST_BLOCKS_A_READ = 1024
_READ_BYTES = 1 << 20
_time = attrgetter("at")


def first_of(block: Block) -> int:
    return block[0] - block[1].count(b"\n")


async def first_in_redis(database: Database, tenant: str) -> int:
    """The number of the oldest record that has not moved to a file."""
    entries = await _range(database, key(tenant, "audit"), "XRANGE", 0, 1)
    return first_of(entries[0]) if entries else 1


async def _range(database: Database, stream: str, verb: str, seq: int, count: int) -> list[Block]:
    entries = await database.read(verb, stream, f"{seq}-0", "+" if verb == "XRANGE" else "-", "COUNT", count)
    return [(int(entry_id.partition(b"-")[0]), fields[1]) for entry_id, fields in entries]


class AuditTrail(Part):
    def __init__(self, state: State) -> None:
        self._state = state
        self._key = state.key("audit")
        head = state.lease.head
        self._chain = Chain(int(head.get("audit_seq", 0)), head.get("audit_hash", GENESIS))
        self._pending: list[AuditRecord] = []
        self._unappend = (self._pending.pop, ())
        self.head = (self._chain.seq, self._chain.hash)
        """The number and hash of the last committed record."""
        self.sealed: list[AuditRecord] = []
        """The records of the last drain, until someone takes them."""
        self.archive: Archive | None = None
        self._filed_through = 0

    def append(self, record: AuditRecord) -> None:
        self._pending.append(record)
        self._state.undo.append(self._unappend)
        self._state.changed[self] = None

    @property
    def pending(self) -> int:
        return len(self._pending)

    def order_from(self, place: int) -> None:
        """Put the pending records from that place on in the order of their times."""
        self._pending[place:] = sorted(self._pending[place:], key=_time)

    def drain(self) -> list[Command]:
        chain = self._chain
        records = self.sealed = self._pending.copy()
        self._pending.clear()
        commands: list[Command] = []
        for block in batched(records, _BLOCK, strict=False):
            lines = b"\n".join(map(chain.append, block))
            commands.append(("XADD", self._key, f"{chain.seq}-0", "records", lines))
        if records:
            self._state.lease.head_changes += ("audit_seq", chain.seq, "audit_hash", chain.hash)
        return commands

    def committed(self) -> None:
        self.head = (self._chain.seq, self._chain.hash)

    async def blocks_from(self, seq: int) -> AsyncGenerator[Block]:
        """The block that holds record `seq` and all later ones."""
        # Spares a reader who is far back in the files from fetching a page from Redis for each of its own.
        async for block in self._filed(seq, self._filed_through):
            yield block
            seq = block[0] + 1
        async for entries in self._pages("XRANGE", seq):
            # Asked after each read, because records may move to a file between two.
            if seq < first_of(entries[0]):
                self._filed_through = first_of(entries[0]) - 1
            async for block in self._filed(seq, first_of(entries[0]) - 1):
                yield block
            for entry in entries:
                yield entry
            seq = entries[-1][0] + 1

    async def blocks_down_from(self, seq: int) -> AsyncGenerator[Block]:
        """The block that holds record `seq` and all earlier ones, newest first."""
        holding = await _range(self._state.database, self._key, "XRANGE", seq, 1)
        async for entries in self._pages(
            "XREVRANGE", holding[0][0] if holding and first_of(holding[0]) <= seq else seq
        ):
            for entry in entries:
                yield entry
            seq = first_of(entries[-1]) - 1
        while seq and (blocks := await self._read_files(seq, forwards=False)):
            for block in blocks:
                yield block
            seq = first_of(blocks[-1]) - 1

    async def oldest(self, records: int, before: int) -> list[Block]:
        """The first blocks in Redis: about that many records, and only those numbered below `before`."""
        blocks: list[Block] = []
        async for entries in self._pages("XRANGE", 0):
            for entry in entries:
                if entry[0] >= before or (blocks and blocks[-1][0] - first_of(blocks[0]) + 1 >= records):
                    return blocks
                blocks.append(entry)
        return blocks

    async def drop_through(self, seq: int) -> None:
        await self._state.lease.trim(self._key, f"{seq + 1}-0")

    async def _filed(self, low: int, high: int) -> AsyncGenerator[Block]:
        low = max(low, 1)
        while low <= high and (blocks := await self._read_files(low, forwards=True)):
            for last, lines in blocks:
                # A file may hold records that are still in Redis too.
                if last > high:
                    if kept := lines.split(b"\n")[: high - last]:
                        yield high, b"\n".join(kept)
                    return
                yield last, lines
            low = blocks[-1][0] + 1

    async def _read_files(self, seq: int, *, forwards: bool) -> list[Block]:
        return await to_thread.run_sync(partial(self.archive.blocks, seq, forwards=forwards)) if self.archive else []

    async def _pages(self, verb: str, seq: int) -> AsyncGenerator[list[Block]]:
        """A quiet tenant's blocks hold one record and a busy one's hundreds, so the count follows their size."""
        count = _BLOCKS_A_READ
        while seq >= 0 and (entries := await _range(self._state.database, self._key, verb, seq, count)):
            yield entries
            seq = entries[-1][0] + (1 if verb == "XRANGE" else -1)
            size = sum(len(lines) for _, lines in entries) + 1
            count = max(min(count * _READ_BYTES // size, 2 * count, _MOST_BLOCKS_A_READ), 1)


AUDIT = Slot(AuditTrail)
