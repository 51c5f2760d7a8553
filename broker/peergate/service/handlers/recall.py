"""Recalling memory."""

from datetime import UTC, datetime
from functools import partial

from anyio import to_thread

from peergate.rules.memory import Record, entry
from peergate.rules.recall import recollection
from peergate.service import memories, shelves
from peergate.service.call import Call
from peergate.service.finder import FINDER
from peergate.service.members import MEMBERS, Member
from peergate.service.registry import Later, handles
from peergate.wire.errors import Revoked, Unavailable
from peergate.wire.ops import memory as ops
from peergate.wire.ops.memory import Recalled, Recollection
from peergate.wire.sieve import Sieve

# More text than this is made inert on a worker thread.
_QUICK_CHARACTERS = 32_000


@handles(ops.SHOW_MEMORY)
def show(call: Call, request: ops.ShowMemory) -> Recollection:
    record = memories.find(call, request.memory)
    memories.note_recall(call, call.caller, [record])
    return recollection(record, call.tenant, call.now)


@handles(ops.SEARCH_MEMORY)
def search(call: Call, request: ops.SearchMemory) -> Later[Recalled]:
    if not shelves.stock(call).records:
        return _nothing
    return partial(_search, call, request, _sieve(call, call.caller, request, call.now))


async def _nothing() -> Recalled:
    return Recalled(records=[])


def _sieve(
    call: Call, member: Member, request: ops.SearchMemory, now: datetime, among: list[Record] | None = None
) -> Sieve:
    purposes = [request.purpose] if request.purpose else None if member.role == "operator" else []
    return memories.sieve(
        call, member, now, purposes, among=among, min_tier=request.min_tier, kind=request.kind, source=request.source
    )


async def _search(call: Call, request: ops.SearchMemory, asked: Sieve) -> Recalled:
    found = await call[FINDER].search(request.query, asked, request.limit + 1, request.offset)

    # The index may have been slow to build. What is returned must be eligible now, as well as when it was asked for.
    member, now = call[MEMBERS].get(call.caller.name), datetime.now(UTC)
    if member is None or member.uid != call.caller.uid:
        raise Revoked("this credential was revoked during the search")
    current = _sieve(call, member, request, now, found)
    records = [each for each in found[: request.limit] if asked.passes(tags := entry(each)) and current.passes(tags)]

    if memories.unnoted(call, member, records):
        await call.state.submit("memory.recall", lambda job: memories.note_recall(job, member, records))
        if memories.unnoted(call, member, records):
            raise Unavailable("the broker could not record whose text was recalled")
    else:
        # This writes nothing: it only moves on the time at which each author was last heard.
        memories.note_recall(call, member, records)
    shown = partial(_shown, records, call.tenant, now)
    quick = sum(len(record.text) for record in records) <= _QUICK_CHARACTERS
    return Recalled(records=shown() if quick else await to_thread.run_sync(shown), more=len(found) > request.limit)


def _shown(records: list[Record], tenant: str, now: datetime) -> list[Recollection]:
    return [recollection(record, tenant, now) for record in records]
