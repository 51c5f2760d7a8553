"""The audit trail's hash chain: each record's hash covers the record and the hash before it."""

from collections.abc import Iterable
from datetime import datetime
from hashlib import sha256

from msgspec import json
from msgspec.structs import replace
from nacl.exceptions import BadSignatureError
from nacl.signing import SigningKey, VerifyKey

from peergate.wire.errors import PeergateError
from peergate.wire.ops.audit import AuditRecord, Checkpoint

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


class Verifier(Chain):
    """Checks records against the chain and against signed checkpoints, which a rewritten or shortened chain fails.

    `key` is the broker's public key. Without it, the checkpoints need only agree on one.
    """

    def __init__(self, checkpoints: Iterable[Checkpoint], key: str | None = None, tenant: str | None = None) -> None:
        super().__init__()
        self._signed: dict[int, list[Checkpoint]] = {}
        for each in checkpoints:
            key, tenant = key or each.key, tenant or each.tenant
            if each.tenant != tenant:
                raise BrokenChain(f"the checkpoint of record {each.seq} belongs to another tenant")
            try:
                VerifyKey(bytes.fromhex(key)).verify(_claim(each), bytes.fromhex(each.signature))
            except BadSignatureError, ValueError:
                raise BrokenChain(f"the checkpoint of record {each.seq} is not signed by this broker's key") from None
            self._signed.setdefault(each.seq, []).append(each)

    def verify(self, record: AuditRecord) -> None:
        super().verify(record)
        for each in self._signed.get(self.seq, ()):
            if each.hash != self.hash:
                raise BrokenChain(f"the trail was rewritten at or before record {self.seq}: its checkpoint differs")

    def finish(self) -> None:
        """Call after the last record."""
        if (last := max(self._signed, default=0)) > self.seq:
            raise BrokenChain(f"the trail is cut off: it ends at record {self.seq}, and a checkpoint covers {last}")


def sign(seed: bytes, tenant: str, seq: int, hash: str, at: datetime) -> Checkpoint:
    key = SigningKey(seed)
    public = bytes(key.verify_key).hex()
    unsigned = Checkpoint(tenant=tenant, seq=seq, hash=hash, at=at.replace(microsecond=0), key=public, signature="")
    return replace(unsigned, signature=key.sign(_claim(unsigned)).signature.hex())


def _claim(signed: Checkpoint) -> bytes:
    return f"peergate checkpoint {signed.tenant} {signed.seq} {signed.hash} {signed.at.timestamp():.0f}".encode()
