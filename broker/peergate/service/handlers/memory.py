"""Saving, editing and revoking memory."""

from msgspec import UNSET
from msgspec.structs import replace

from peergate.rules.memory import Record
from peergate.service import influence, memories, shelves, sources
from peergate.service.arrivals import arrivals
from peergate.service.call import Call
from peergate.service.registry import handles
from peergate.wire.decision import Decision, accept, refuse
from peergate.wire.errors import Forbidden, InvalidRequest, NotFound, quote
from peergate.wire.operation import Reply
from peergate.wire.ops import memory as ops
from peergate.wire.ops.memory import Forgotten, Saved

_CANDIDATE = accept("candidate", "memory.tier", "It is saved as a candidate.")
_REVOKED = accept("revoked", "memory", "It is revoked, with all that was drawn from it.")


@handles(ops.SAVE_MEMORY)
def save(call: Call, request: ops.SaveMemory) -> Saved:
    memories.eligible(call, call.caller, request.derived_from)
    heard = _heard(call, request.message) if request.message else []
    record = memories.save(
        call,
        call.caller,
        request.text,
        source=heard[0] if heard else None,
        audience=None if request.audience is None else map(call.agent, request.audience),
        kind=request.kind,
        purpose=request.purpose,
        retention_s=request.retention_s,
        drawn_from=[memories.find(call, id) for id in request.derived_from],
        cites=[*heard, *request.references],
    )
    return Saved.of(record) if isinstance(record, Decision) else memories.saved(call, _CANDIDATE, record)


def _heard(call: Call, id: str) -> list[str]:
    """The sources that a received message stands for. Where several senders used the id, it rests on them all."""
    found = arrivals(call, call.caller, id)
    if not found:
        raise NotFound(f"you have received no message with the id {quote(id)}", hint="An id is remembered for a day.")
    return [source for each in found for source in (f"message:{each.sender}/{id}", f"agent:{each.sender}")]


@handles(ops.EDIT_MEMORY)
def edit(call: Call, request: ops.EditMemory) -> Saved:
    old = _own(call, request.memory)
    new = replace(
        old,
        text=old.text if request.text is UNSET else request.text,
        kind=old.kind if request.kind is UNSET else request.kind,
        purpose=old.purpose if request.purpose is UNSET else request.purpose,
    )
    if request.audience is not UNSET:
        audience = None if request.audience is None else map(call.agent, request.audience)
        new = replace(new, readers=memories.readers_of(audience))
    if new == old:
        return memories.saved(call, accept("unchanged", "memory", "It already says that."), old)
    if (
        refusal := memories.may_record(call, call.caller)
        or _widened(call, old, new)
        or memories.too_much(call, old, new)
    ):
        return memories.saved(call, refusal, old)
    new = replace(new, hearsay=old.hearsay or influence.exposed(call, call.caller))
    new = replace(new, promotion=None, version=old.version + 1, edited_by=call.caller.name, edited_at=call.now)
    shelves.store(call, old, new)
    return memories.saved(call, _CANDIDATE, new)


def _widened(call: Call, old: Record, new: Record) -> Decision | None:
    wider = old.readers is not None and (new.readers is None or not new.readers.keys() <= old.readers.keys())
    if old.confined and not call.by_operator and (wider or old.purpose not in (None, new.purpose)):
        detail = "Its audience or purpose came from a source or a delegation, so only an operator can widen it."
        return refuse("confined", "memory.audience", detail)
    return None


@handles(ops.REVOKE_MEMORY)
def revoke(call: Call, request: ops.RevokeMemory) -> Forgotten:
    source = request.source or f"memory:{request.memory}"
    if source.startswith("memory:"):
        record = _own(call, source.removeprefix("memory:"))
        source, refusal = f"memory:{record.memory}", memories.may_record(call, call.caller)
        if record.cited and not refusal:
            refusal = sources.revoke(call, source, since=record.number, standing=False)
        if not refusal:
            shelves.store(call, record, None)
        call.audit(refusal or _REVOKED, ref=record.memory, sender=record.author)
    elif call.by_operator:
        refusal = sources.revoke(call, source, standing=not source.startswith(ops.PASSING_SOURCES))
        call.audit(refusal or _REVOKED, facts={"source": source})
    else:
        raise Forbidden("only an operator revokes a source", hint="Give `memory` to revoke a record of your own.")
    return Forgotten.of(refusal or _REVOKED, source=source)


@handles(ops.RESTORE_SOURCE)
def restore(call: Call, request: ops.RestoreSource) -> Reply:
    if not sources.is_revoked(call, request.source):
        raise InvalidRequest(f"the source {quote(request.source)} is not barred from new records")
    sources.restore(call, request.source)
    call.audit(facts={"source": request.source})
    return Reply()


def _own(call: Call, id: str) -> Record:
    record = memories.find(call, id)
    if not call.by_operator and call.caller.uid not in record.owners:
        raise Forbidden(f"the memory {record.memory} is {record.author}'s", hint="Save a record of your own instead.")
    return record
