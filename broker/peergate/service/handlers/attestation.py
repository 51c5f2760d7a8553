"""The adapters' heartbeat, and the operator's list of runtimes."""

from datetime import timedelta

from peergate.service.attestation import ATTESTATIONS, as_it_stands
from peergate.service.call import Call
from peergate.service.freezes import frozen
from peergate.service.members import Member
from peergate.service.membership import ON_REMOVED
from peergate.service.registry import Later, handles
from peergate.service.rounds import in_rounds
from peergate.service.scope_policies import COUNTERS
from peergate.wire.errors import Conflict, NotFound
from peergate.wire.operation import Query
from peergate.wire.ops import attestation as ops
from peergate.wire.ops.attestation import Attestation

_RUNTIMES_PER_AGENT = 16
_AUDITED_HOOKS = (ops.SEND_HOOK, ops.TOOL_HOOK, ops.INBOUND_HOOK)
_REPORTED = ("runtime", "hooks", "surfaces", "open_paths", "version")


@handles(ops.ATTEST)
def attest(call: Call, request: ops.Attest) -> ops.Attested:
    reported = {name: getattr(request, name) for name in _REPORTED}
    expires_at = call.now + timedelta(milliseconds=request.ttl_ms)
    last = _store(call, Attestation(agent=call.caller.name, attested_at=call.now, expires_at=expires_at, **reported))
    unbroken = last and last.expires_at and call.now < last.expires_at
    if not unbroken or any(getattr(last, name) != value for name, value in reported.items()):
        hooks = [hook for hook in _AUDITED_HOOKS if hook in request.hooks]
        call.audit(facts={"runtime": request.runtime, "hooks": hooks, "open_paths": len(request.open_paths)})
    # A heartbeat that says nothing new is not recorded.
    call.audited = True
    revision = call[COUNTERS].get("revision") or 0
    return ops.Attested(expires_at=expires_at, revision=revision, frozen=bool(frozen(call, call.caller)))


@handles(ops.DECLARE_ADAPTER)
def declare(call: Call, request: ops.Declare) -> Attestation:
    agent = call.agent(request.agent).name
    row = call[ATTESTATIONS].get(f"{agent} {request.runtime}")
    if row is None:
        _store(call, row := Attestation(agent=agent, runtime=request.runtime, hooks=(), surfaces=request.surfaces))
    call.audit(to=agent, facts={"runtime": request.runtime})
    return row


@handles(ops.FORGET_ADAPTER)
def forget(call: Call, request: ops.AdapterName) -> Attestation:
    key = f"{request.agent} {request.runtime}"
    row = call[ATTESTATIONS].get(key)
    if row is None:
        raise NotFound(
            f"{request.agent} has no runtime {request.runtime}", hint="`peergate scope runtimes` lists them."
        )
    call[ATTESTATIONS].delete(key)
    call.audit(to=row.agent, facts={"runtime": row.runtime})
    return row


@handles(ops.LIST_ADAPTERS)
def list_adapters(call: Call, _: Query) -> ops.Attestations | Later[ops.Attestations]:
    rows = list(call[ATTESTATIONS].after(""))
    return in_rounds(call, rows, as_it_stands, lambda found: ops.Attestations(adapters=found))


def _store(call: Call, row: Attestation) -> Attestation | None:
    """Return the row that this replaces."""
    rows, key = call[ATTESTATIONS], f"{row.agent} {row.runtime}"
    last = rows.get(key)
    if last is None and len(rows.where("agent", row.agent)) >= _RUNTIMES_PER_AGENT:
        raise Conflict(f"{row.agent} already has {_RUNTIMES_PER_AGENT} runtimes, which is the limit", code="limit")
    rows.put(key, row)
    return last


@ON_REMOVED.add
def _forget_all(call: Call, member: Member) -> None:
    for key in list(call[ATTESTATIONS].where("agent", member.name)):
        call[ATTESTATIONS].delete(key)
