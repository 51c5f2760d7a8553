"""The audit trail's hash chain: each record's hash covers the record and the hash before it."""

from hashlib import sha256

from msgspec import json
from msgspec.structs import replace

from peergate.wire.errors import PeergateError
from peergate.wire.ops.audit import AuditRecord

GENESIS = "0" * 64

_encode = json.Encoder().encode


class BrokenChain(PeergateError):
    """An audit record was changed, removed or inserted."""

    code = "broken_chain"


class Chain:
    """The head of a chain, which moves as records are appended or verified."""

    def __init__(self, seq: int = 0, hash: str = GENESIS) -> None:
        self.seq = seq
        self.hash = hash

    def append(self, record: AuditRecord) -> bytes:
        """Number a record that has no hash yet, and return its line of JSON."""
        self.seq = record.seq = self.seq + 1
        unhashed = _encode(record)
        self.hash = sha256(self.hash.encode() + unhashed).hexdigest()
        return b'%s,"hash":"%s"}' % (unhashed[:-1], self.hash.encode())

    def verify(self, record: AuditRecord) -> None:
        if record.seq != self.seq + 1:
            raise BrokenChain(f"audit record {self.seq + 1} is missing: record {record.seq} stands in its place")
        self.append(replace(record, hash=""))
        if record.hash != self.hash:
            raise BrokenChain(f"audit record {record.seq} was altered: its hash does not match")
