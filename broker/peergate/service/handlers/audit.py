"""Reading the audit trail, and the tenant's status."""

import time
from contextlib import aclosing
from datetime import UTC, datetime

from anyio import lowlevel, to_thread
from msgspec import DecodeError, json

from peergate.service.archiver import checkpoint
from peergate.service.backlog import BACKLOG
from peergate.service.call import Call
from peergate.service.members import MEMBERS
from peergate.service.registry import Later, handles
from peergate.store.audit import AUDIT
from peergate.store.mailboxes import MAILBOXES
from peergate.store.state import Slot
from peergate.version import VERSION
from peergate.wire.chain import BrokenChain
from peergate.wire.operation import Query
from peergate.wire.ops.audit import (
    CHECKPOINTS,
    READ_AUDIT,
    STATUS,
    AuditPage,
    AuditRecord,
    Checkpoint,
    Checkpoints,
    ListCheckpoints,
    ReadAudit,
    Status,
)

_SEARCH_S = 0.25
_SLICE_S = 0.001
_PAGE_BYTES = 768 * 1024
_LOADED_AT = Slot(lambda _: datetime.now(UTC))
_decode = json.Decoder(AuditRecord).decode


@handles(READ_AUDIT)
def read(call: Call, request: ReadAudit) -> Later[AuditPage]:
    trail = call[AUDIT]
    forwards = request.after is not None
    # A line that lacks any of these cannot match, which is far cheaper to see than to decode it.
    needles = [json.encode(text)[:-1] for text in (request.about, request.agent, request.op, request.outcome) if text]

    async def page() -> AuditPage:
        head_seq, head_hash = trail.head
        low = request.after or 0
        high = head_seq if request.before is None else min(request.before - 1, head_seq)
        found: list[AuditRecord] = []
        size, cursor, deadline = 0, None, time.monotonic() + _SEARCH_S
        pause_at = time.monotonic() + _SLICE_S
        async with aclosing(trail.blocks_from(low + 1) if forwards else trail.blocks_down_from(max(high, 0))) as blocks:
            async for last, block in blocks:
                if time.monotonic() > pause_at:
                    await lowlevel.checkpoint()
                    pause_at = time.monotonic() + _SLICE_S
                lines = block.split(b"\n") if all(needle in block for needle in needles) else []
                for line in lines if forwards else reversed(lines):
                    if not needles or all(needle in line for needle in needles):
                        record = _record(line, last)
                        if low < record.seq <= high and (not needles or _matches(record, request)):
                            found.append(record)
                            size += len(line)
                            if len(found) == request.limit or size > _PAGE_BYTES:
                                cursor = record.seq
                                break
                if cursor is None and time.monotonic() > deadline:
                    cursor = last if forwards else last - block.count(b"\n")
                if cursor is not None or (forwards and last >= high):
                    break
        if cursor is not None and (cursor >= high if forwards else cursor <= 1):
            cursor = None
        return AuditPage(
            records=found if forwards else found[::-1], head_seq=head_seq, head_hash=head_hash, cursor=cursor
        )

    return page


@handles(CHECKPOINTS)
def checkpoints(call: Call, request: ListCheckpoints) -> Later[Checkpoints]:
    archive = call[AUDIT].archive

    async def page() -> Checkpoints:
        stored: tuple[list[Checkpoint], int | None] = ([], None)
        if archive and request.cursor is not None:
            stored = await to_thread.run_sync(archive.checkpoints, request.cursor, _PAGE_BYTES // 2)
        return Checkpoints(head=checkpoint(call.broker.authority, call.state), checkpoints=stored[0], cursor=stored[1])

    return page


def _record(line: bytes, block: int) -> AuditRecord:
    try:
        return _decode(line)
    except DecodeError, UnicodeError:
        raise BrokenChain(f"an audit record at or just before {block} is unreadable") from None


def _matches(record: AuditRecord, request: ReadAudit) -> bool:
    return (
        (not request.about or any(each and each.startswith(request.about) for each in (record.id, record.ref)))
        and (not request.agent or request.agent in (record.actor, record.sender, record.to))
        and (not request.op or record.op.startswith(request.op))
        and (not request.outcome or record.outcome == request.outcome)
    )


@handles(STATUS)
def status(call: Call, _: Query) -> Status:
    return Status(
        tenant=call.tenant,
        version=VERSION,
        serving_since=call[_LOADED_AT],
        agents=len(call[MEMBERS].where("role", "agent")),
        operators=len(call[MEMBERS].where("role", "operator")),
        unread=call[MAILBOXES].total_unread(),
        holds=call[BACKLOG].by_kind.total(),
        audit_records=call[AUDIT].head[0],
        oldest_hold_at=call[BACKLOG].oldest(),
    )
