"""Scope locks."""

from datetime import timedelta

from msgspec.structs import replace

from peergate.rules.limits import passed
from peergate.service.call import Call
from peergate.service.members import Member
from peergate.service.membership import ON_REMOVED
from peergate.service.registry import handles, when_due
from peergate.store.tables import Table
from peergate.wire.decision import Decision, accept, refuse
from peergate.wire.operation import Query
from peergate.wire.ops.scopes import (
    CLAIM,
    LIST_SCOPES,
    RELEASE_SCOPE,
    RENEW,
    Claim,
    Fenced,
    Lease,
    LeaseDecision,
    Leases,
)

LEASES = Table("leases", Lease, indexes={"holder": lambda lease: lease.holder}, due=lambda lease: lease.expires_at)
FENCES = Table("fences", int)

_STALE = refuse("stale_fence", "scope.lease", "That lease has ended, or was never yours.")


@handles(CLAIM)
def claim(call: Call, request: Claim) -> LeaseDecision:
    # The holder's own name is no exception: a second process of the same agent is a second writer.
    if live := _live(call, request.scope):
        taken = refuse("scope_taken", "scope.lease", f"{live.holder} has the lease.")
        call.audit(taken, ref=request.scope)
        return LeaseDecision.of(taken, holder=live.holder, expires_at=live.expires_at)
    if len(call[LEASES].where("holder", call.caller.name)) >= call.limits.leases_per_agent:
        return LeaseDecision.of(passed("too_many_leases", "leases_per_agent", call.limits, "You hold too many leases"))
    # The clock is a floor, so fences go on rising even if Redis loses its data.
    fence = max((call[FENCES].get("last") or 0) + 1, int(call.now.timestamp() * 1_000_000))
    call[FENCES].put("last", fence)
    lease = Lease(scope=request.scope, holder=call.caller.name, fence=fence, ttl_ms=request.ttl_ms, expires_at=call.now)
    return _extend(call, lease, accept("claimed", "scope.lease", "You have the lease."))


@handles(RENEW)
def renew(call: Call, request: Fenced) -> LeaseDecision:
    if lease := _own(call, request):
        return _extend(call, lease, accept("renewed", "scope.lease", "The lease is extended."))
    call.audit(_STALE, ref=request.scope)
    return LeaseDecision.of(_STALE)


@handles(RELEASE_SCOPE)
def release(call: Call, request: Fenced) -> LeaseDecision:
    decision = _STALE
    if _own(call, request):
        call[LEASES].delete(request.scope)
        decision = accept("released", "scope.lease", "The scope is free.")
    call.audit(decision, ref=request.scope)
    return LeaseDecision.of(decision)


@handles(LIST_SCOPES)
def list_scopes(call: Call, _: Query) -> Leases:
    return Leases(leases=sorted(call[LEASES].values(), key=lambda lease: lease.scope))


@when_due(LEASES)
def _lapse(call: Call, lease: Lease) -> None:
    call[LEASES].delete(lease.scope)
    call.audit(op="scope.expire", to=lease.holder, ref=lease.scope, facts={"fence": lease.fence})


@ON_REMOVED.add
def _free(call: Call, member: Member) -> None:
    for lease in list(call[LEASES].where("holder", member.name).values()):
        _lapse(call, lease)


def _live(call: Call, scope: str) -> Lease | None:
    lease = call[LEASES].get(scope)
    return lease if lease and call.now < lease.expires_at else None


def _own(call: Call, request: Fenced) -> Lease | None:
    lease = _live(call, request.scope)
    return lease if lease and (lease.holder, lease.fence) == (call.caller.name, request.fence) else None


def _extend(call: Call, lease: Lease, decision: Decision) -> LeaseDecision:
    lease = replace(lease, expires_at=call.now + timedelta(milliseconds=lease.ttl_ms))
    call[LEASES].put(lease.scope, lease)
    call.audit(decision, ref=lease.scope, facts={"fence": lease.fence})
    return LeaseDecision.of(decision, fence=lease.fence, holder=lease.holder, expires_at=lease.expires_at)
