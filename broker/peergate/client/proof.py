"""Proving that a live broker's audit trail is whole."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from peergate.client.operator import Operator
from peergate.wire.chain import Verifier
from peergate.wire.ops.audit import CHECKPOINTS, AuditRecord, Checkpoint, ListCheckpoints


class Verified(NamedTuple):
    records: int
    hash: str
    checkpoints: int


async def checkpoint(operator: Operator) -> Checkpoint:
    """The trail's head, signed now. Kept where the broker cannot write, it exposes any later change before it."""
    return (await operator.call(CHECKPOINTS, ListCheckpoints())).head


async def verify(
    operator: Operator, extra: Iterable[Checkpoint] = (), *, on_record: Callable[[AuditRecord], object] | None = None
) -> Verified:
    """Check every record against the chain, the broker's checkpoints and `extra`. Raises `BrokenChain`."""
    page = await operator.call(CHECKPOINTS, ListCheckpoints(cursor=0))
    signed = [*extra, *page.checkpoints]
    while page.cursor is not None:
        page = await operator.call(CHECKPOINTS, ListCheckpoints(cursor=page.cursor))
        signed += page.checkpoints
    verifier = Verifier([*signed, page.head], key=page.head.key, tenant=operator.tenant)
    async for record in operator.audit():
        verifier.verify(record)
        if on_record:
            on_record(record)
    verifier.finish()
    return Verified(verifier.seq, verifier.hash, len(signed))
