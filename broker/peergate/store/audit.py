"""The audit trail: a Redis stream of blocks of JSON lines, each block's id being its last record's number."""

from collections.abc import AsyncGenerator, Iterator

from peergate.store.database import Command
from peergate.store.state import Part, Slot, State
from peergate.wire.chain import GENESIS, Chain
from peergate.wire.ops.audit import AuditRecord

_BLOCK = 256
_BLOCKS_A_READ = 64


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

    def append(self, record: AuditRecord) -> None:
        self._pending.append(record)
        self._state.undo.append(self._unappend)
        self._state.changed[self] = None

    def drain(self) -> Iterator[Command]:
        chain = self._chain
        for start in range(0, len(self._pending), _BLOCK):
            lines = b"\n".join(map(chain.append, self._pending[start : start + _BLOCK]))
            yield ("XADD", self._key, f"{chain.seq}-0", "records", lines.decode())
        if self._pending:
            yield ("HSET", self._state.key("head"), "audit_seq", str(chain.seq), "audit_hash", chain.hash)
        self._pending.clear()

    def committed(self) -> None:
        self.head = (self._chain.seq, self._chain.hash)

    async def blocks_from(self, seq: int) -> AsyncGenerator[tuple[int, bytes], None]:
        """The block that holds record `seq` and all later ones, each with its last record's number."""
        while entries := await self._range("XRANGE", seq, "+"):
            for entry in entries:
                yield entry
            seq = entries[-1][0] + 1

    async def blocks_down_from(self, seq: int) -> AsyncGenerator[tuple[int, bytes], None]:
        """The block that holds record `seq` and all earlier ones, newest first."""
        holding = await self._range("XRANGE", seq, "+", count=1)
        seq = holding[0][0] if holding else seq
        while seq > 0 and (entries := await self._range("XREVRANGE", seq, "-")):
            for entry in entries:
                yield entry
            seq = entries[-1][0] - 1

    async def _range(self, verb: str, seq: int, end: str, count: int = _BLOCKS_A_READ) -> list[tuple[int, bytes]]:
        entries = await self._state.database.read(verb, self._key, f"{seq}-0", end, "COUNT", count)
        return [(int(entry_id.partition(b"-")[0]), fields[1]) for entry_id, fields in entries]


AUDIT = Slot(AuditTrail)
