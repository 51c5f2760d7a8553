"""Claiming, renewing, releasing, handing over and taking over a lease."""

from datetime import timedelta

from msgspec.structs import replace

from peergate.rules import scopes as rules
from peergate.rules.limits import passed
from peergate.service import evictions, leases
from peergate.service.call import Call
from peergate.service.capabilities import ancestors
from peergate.service.leases import LEASES, WAITERS, Waiter
from peergate.service.members import Member
from peergate.service.notices import notify
from peergate.service.registry import finishes, handles
from peergate.service.scope_policies import governing, observe, resolve, stopped, store_policy
from peergate.wire.decision import Decision, accept, refuse
from peergate.wire.ops import scopes as ops
from peergate.wire.ops.scope_policies import ScopePolicy
from peergate.wire.ops.scopes import Lease, LeaseDecision
from peergate.wire.scope_names import lineage

_CLAIMED = accept("claimed", "scope.lease", "You have the lease.")
_RENEWED = accept("renewed", "scope.lease", "The lease is extended.")
_RELEASED = accept("released", "scope.lease", "The scope is free.")


@handles(ops.CLAIM)
def claim(call: Call, request: ops.Claim) -> LeaseDecision:
    caller, scope = call.caller, resolve(call, request.scope)
    policy = governing(call, scope)
    if refusal := stopped(call, caller, scope, policy):
        return _answer(call, refusal, scope, policy)
    # The holder's own name is no exception: a second process of the same agent is a second writer.
    own, rival = [], None
    for lease in leases.overlapping(call, scope):
        if not _yields(call, lease, scope, request):
            rival = lease
            break
        if lease.scope in lineage(scope):
            own.append(lease)
    if not own and rules.lacks_policy(scope, policy):
        return _answer(call, rules.POLICY_REQUIRED, scope, policy)
    would_block = None
    if policy and not _may_hold(call, policy, caller, handed=bool(own)):
        if rules.enforced(policy):
            return _answer(call, rules.not_owner(policy), scope, policy, rival)
        would_block = rules.not_owner(policy) if rules.observed(policy) else None

    waiter = call[WAITERS].get(f"{scope} {caller.name} {request.ticket}") if request.ticket else None
    line = [] if own else leases.queue(call, scope)
    ahead = [other for other in line if not waiter or other.since < waiter.since]
    if rival or ahead:
        return _wait(call, request, scope, policy, rival, waiter, ahead)
    if not (own and own[0].scope == scope) and (refusal := leases.too_many(call, caller)):
        return _answer(call, refusal, scope, policy)
    if waiter:
        call[WAITERS].delete(waiter.key)
    if policy and would_block:
        observe(call, policy, scope, would_block)
    lease = leases.grant(call, scope, caller, request.ttl_ms)
    return _answer(call, _CLAIMED, scope, policy, lease, told=True, would_block=would_block)


def _yields(call: Call, lease: Lease, scope: str, request: ops.Claim) -> bool:
    """Whether a lease is the claimant's own: kept for its name, or held by this very process on another scope."""
    if lease.holder != call.caller.name or evictions.is_doomed(call, lease):
        return False
    if lease.scope == scope:
        return lease.offered or lease.implicit
    return lease.implicit or (lease.fence in request.holding and not lease.offered)


def _wait(
    call: Call,
    request: ops.Claim,
    scope: str,
    policy: ScopePolicy | None,
    rival: Lease | None,
    waiter: Waiter | None,
    ahead: list[Waiter],
) -> LeaseDecision:
    name = call.caller.name
    refusal = rules.taken(rival) if rival else refuse("scope_taken", "scope.queue", f"It is {ahead[0].agent}'s turn.")
    if not request.ticket:
        return _answer(call, refusal, scope, policy, rival)
    if not waiter and len(call[WAITERS].where("agent", name)) >= call.limits.waiters_per_agent:
        refusal = passed("too_many_waiters", "waiters_per_agent", call.limits, "You wait for too many leases")
        return _answer(call, refusal, scope, policy, rival)
    until = call.now + timedelta(seconds=ops.TICKET_S)
    since = waiter.since if waiter else call.now
    place = Waiter(scope=scope, agent=name, ticket=request.ticket, since=since, expires_at=until)
    call[WAITERS].put(place.key, place)
    queued = refuse("queued", "scope.queue", f"{refusal.detail} You are number {len(ahead) + 1} in the queue.")
    return _answer(call, queued, scope, policy, rival, audit=not waiter)


@handles(ops.LEAVE_QUEUE)
def leave_queue(call: Call, request: ops.LeaveQueue) -> Decision:
    scope = resolve(call, request.scope)
    if waiter := call[WAITERS].get(f"{scope} {call.caller.name} {request.ticket}"):
        leases.leave(call, waiter)
    decision = accept("left", "scope.queue", "You are not in the queue.")
    call.audit(decision, ref=scope)
    return decision


@handles(ops.RENEW)
def renew(call: Call, request: ops.Renew) -> LeaseDecision:
    scope = resolve(call, request.scope)
    policy, lease = governing(call, scope), _own(call, scope, request.fence)
    if refusal := stopped(call, call.caller, scope, policy):
        return _answer(call, refusal, scope, policy)
    if lease is None:
        return _stale(call, scope, policy)
    lease = leases.extend(call, lease, request.ttl_ms or lease.ttl_ms)
    return _answer(call, _RENEWED, scope, policy, lease, told=True)


@handles(ops.RELEASE_SCOPE)
def release(call: Call, request: ops.Fenced) -> LeaseDecision:
    scope = resolve(call, request.scope)
    policy, lease = governing(call, scope), _own(call, scope, request.fence)
    if lease is None:
        return _stale(call, scope, policy)
    leases.free(call, lease)
    call.audit(_RELEASED, ref=scope, facts={"fence": lease.fence})
    return _answer(call, _RELEASED, scope, policy, audit=False)


@handles(ops.HANDOVER)
def handover(call: Call, request: ops.Handover) -> LeaseDecision:
    scope, heir = resolve(call, request.scope), call.agent(request.to)
    policy, lease = governing(call, scope), _own(call, scope, request.fence)
    if lease is None or evictions.is_doomed(call, lease):
        return _stale(call, scope, policy)
    refusal = stopped(call, heir, scope, policy) or leases.too_many(call, heir)
    if policy and rules.enforced(policy) and not _may_hold(call, policy, heir, handed=True):
        detail = f"{policy.owner} owns this scope, and no operator has made {heir.name} a deputy in it."
        refusal = refusal or refuse("not_deputy", "scope.owner", detail)
    if any(other is not lease for other in leases.overlapping(call, scope)):
        refusal = refusal or refuse("overlapping", "scope.lease", "Release your leases around and inside it first.")
    if refusal:
        return _answer(call, refusal, scope, policy, lease)
    offer = _offer(call, scope, heir, request.ttl_ms)
    return _answer(call, accept("handed_over", "scope.lease", f"It is kept for {heir.name}."), scope, policy, offer)


@handles(ops.TAKEOVER)
def takeover(call: Call, request: ops.Takeover) -> LeaseDecision:
    scope = resolve(call, request.scope)
    policy, heir = governing(call, scope), call.agent(request.to) if request.to else None
    if heir and policy and policy.owner and (policy.owner != heir.name or policy.owner_revoked):
        outer = [lease for lease in leases.covering(call, scope) if lease.scope != scope]
        aliases = policy.aliases if policy.scope == scope else ()
        policy = store_policy(call, replace(policy, scope=scope, owner=heir.name, owner_revoked=False, aliases=aliases))
        # With a policy of its own the scope is apart, so the leases around it go on without it.
        for holder in {lease.holder for lease in outer}:
            detail = f"The operator {call.caller.name} took over a scope inside your lease."
            notify(call, call.agent(holder), "scope", detail, ref=scope, state="lost", reason="taken_over")
        call.audit(op="scope.protect", to=heir.name, ref=scope, facts={"owner": heir.name})
    losers = ", ".join(sorted({lease.holder for lease in leases.overlapping(call, scope)})[:10])
    evictions.take_over(call, scope)
    detail = (f"{losers} lost the lease." if losers else "No lease was ended.") + (
        f" It is kept for {heir.name}." if heir else ""
    )
    offer = _offer(call, scope, heir, request.ttl_ms) if heir else None
    return _answer(call, accept("taken_over", "operator", detail), scope, policy, offer)


@finishes(ops.TAKEOVER)
async def _taken_over(call: Call, reply: LeaseDecision) -> LeaseDecision:
    assert reply.scope
    await evictions.finish(call, reply.scope)
    return reply


def _offer(call: Call, scope: str, heir: Member, ttl_ms: int) -> Lease:
    offer = leases.grant(call, scope, heir, ttl_ms, offered=True)
    detail = f"{call.caller.name} has handed you a scope. Claim it within {ttl_ms // 1000} s."
    notify(call, heir, "scope", detail, ref=scope, state="offered", sender=call.caller.name)
    return offer


def _may_hold(call: Call, policy: ScopePolicy, agent: Member, *, handed: bool) -> bool:
    return rules.may_hold(policy, agent.name, ancestors(call, agent), handed=handed)


def _own(call: Call, scope: str, fence: int) -> Lease | None:
    lease = call[LEASES].get(scope)
    if lease and (lease.holder, lease.fence) == (call.caller.name, fence) and call.now < lease.expires_at:
        return None if lease.offered else lease
    return None


def _stale(call: Call, scope: str, policy: ScopePolicy | None) -> LeaseDecision:
    return _answer(call, rules.STALE, scope, policy, next(iter(leases.covering(call, scope)), None))


def _answer(
    call: Call,
    decision: Decision,
    scope: str,
    policy: ScopePolicy | None,
    lease: Lease | None = None,
    *,
    told: bool = False,
    would_block: Decision | None = None,
    audit: bool = True,
) -> LeaseDecision:
    """`told` means that the lease is the caller's, so that it may know the fence."""
    if audit:
        facts: dict[str, object] = {"fence": lease.fence} if lease and decision.accepted else {}
        if would_block:
            facts["would_block"] = would_block.reason
        call.audit(decision, ref=scope, to=lease.holder if lease and not told else None, facts=facts or None)
    call.audited = True
    return LeaseDecision(
        outcome=decision.outcome,
        reason=decision.reason,
        rule=decision.rule,
        detail=decision.detail,
        scope=scope,
        fence=lease.fence if lease and told else None,
        holder=lease.holder if lease else None,
        owner=policy.owner if policy else None,
        expires_at=lease.expires_at if lease else None,
        would_block=would_block.reason if would_block else None,
    )
