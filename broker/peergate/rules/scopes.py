"""Who may write in a scope. The first step that applies decides: a freeze, the owner, the lease, the attestation."""

from collections.abc import Sequence
from operator import attrgetter

from msgspec import Struct

from peergate.wire.decision import Decision, accept, hold, refuse
from peergate.wire.ops.reservations import ReservationState
from peergate.wire.ops.scope_policies import NonOwner, ScopeMode, ScopePolicy
from peergate.wire.ops.scopes import Lease
from peergate.wire.scope_names import TOPIC

STALE = refuse("stale_fence", "scope.lease", "That lease has ended, or was never yours.")
POLICY_REQUIRED = refuse(
    "policy_required", "scope.policy", "A lease on every topic needs an operator's enforced policy. Claim one topic."
)
_ALLOWED = accept("allowed", "scope.lease", "You may write here.")
_UNATTESTED = refuse(
    "unattested", "scope.attestation", "This scope needs a fresh attestation that your runtime's send hook is live."
)
_LEASE_REQUIRED = refuse("lease_required", "scope.lease", "This scope goes to its first claimant: claim it first.")
_SECOND_WRITER = refuse("scope_taken", "scope.lease", "Another process of yours has the lease.")
_holder = attrgetter("holder")
_BINDING = (ScopeMode.ENFORCE, ScopeMode.FROZEN)

TRANSITIONS: dict[ReservationState, frozenset[ReservationState]] = {
    ReservationState.RESERVED: frozenset(ReservationState) - {ReservationState.RESERVED},
    ReservationState.UNCERTAIN: frozenset({ReservationState.SENT, ReservationState.FAILED}),
    ReservationState.SENT: frozenset(),
    ReservationState.FAILED: frozenset(),
}


class Attempt(Struct, frozen=True):
    """An agent's attempt to write. `leases` are the live ones that cover the scope, innermost first."""

    agent: str
    ancestors: Sequence[str]
    policy: ScopePolicy | None
    leases: Sequence[Lease]
    fence: int | None = None
    by_name: bool = False
    """Whether any lease in the agent's name will do when no fence is given."""
    needs_lease: bool = False
    """Whether an ownerless scope must be claimed first."""
    attested: bool = False


class Verdict(Struct, frozen=True):
    decision: Decision
    would_block: Decision | None = None
    """What an observing policy would have decided instead."""


def enforced(policy: ScopePolicy | None) -> bool:
    return policy is not None and policy.mode in _BINDING


def observed(policy: ScopePolicy | None) -> bool:
    return policy is not None and policy.mode is ScopeMode.OBSERVE


def lacks_policy(scope: str, policy: ScopePolicy | None) -> bool:
    """A lease on `topic:*` silences everyone else in every topic, so only an operator can make one possible."""
    return scope == f"{TOPIC}*" and not enforced(policy)


def may_hold(policy: ScopePolicy, agent: str, ancestors: Sequence[str], *, handed: bool) -> bool:
    """A deputy, or an agent that the owner delegated to, may hold a lease only if it was handed one."""
    if policy.owner_revoked:
        return False
    return policy.owner in (None, agent) or (handed and (agent in policy.deputies or policy.owner in ancestors))


def not_owner(policy: ScopePolicy) -> Decision:
    if policy.owner_revoked:
        return refuse("not_owner", "scope.owner", "Its owner was revoked, and an operator must name a new one.")
    return refuse("not_owner", "scope.owner", f"{policy.owner} owns this scope.")


def taken(lease: Lease) -> Decision:
    detail = f"It is being handed to {lease.holder}." if lease.offered else f"{lease.holder} has the lease."
    return refuse("scope_taken", "scope.lease", detail)


def decide(attempt: Attempt) -> Verdict:
    """Freezes aside. Observing neither adds a refusal nor lifts one: a lease binds as it does with no policy."""
    policy = attempt.policy
    if policy and enforced(policy):
        return Verdict(_under(policy, attempt))
    decision = _by_lease(attempt) or _ALLOWED
    if policy and observed(policy) and decision.accepted and not (strict := _under(policy, attempt)).accepted:
        return Verdict(decision, strict)
    return Verdict(decision)


def _under(policy: ScopePolicy, attempt: Attempt) -> Decision:
    # Nobody but the owner comes by an owned scope's lease except by a handover, or while it is not enforced.
    handed = attempt.agent in map(_holder, attempt.leases)
    if not may_hold(policy, attempt.agent, attempt.ancestors, handed=handed):
        decision = _as_non_owner(policy, not_owner(policy))
    elif refusal := _by_lease(attempt):
        decision = _as_non_owner(policy, refusal) if refusal.reason == "scope_taken" else refusal
    elif attempt.needs_lease and not policy.owner and not attempt.leases:
        decision = _LEASE_REQUIRED
    else:
        decision = _ALLOWED
    return _UNATTESTED if policy.require_attestation and not attempt.attested and not decision.refused else decision


def _by_lease(attempt: Attempt) -> Decision | None:
    if attempt.fence is not None:
        for lease in attempt.leases:
            if lease.fence == attempt.fence and lease.holder == attempt.agent and not lease.offered:
                return None
        return STALE
    mine = [lease for lease in attempt.leases if lease.holder == attempt.agent]
    if len(mine) < len(attempt.leases):
        return taken(next(lease for lease in attempt.leases if lease.holder != attempt.agent))
    return None if attempt.by_name or all(lease.implicit or lease.offered for lease in mine) else _SECOND_WRITER


def _as_non_owner(policy: ScopePolicy, refusal: Decision) -> Decision:
    if policy.non_owner is NonOwner.HOLD:
        return hold(refusal.reason, "scope.non_owner", f"{refusal.detail} An operator must release this send.")
    if policy.non_owner is NonOwner.DROP:
        return refuse("dropped", "scope.non_owner", f"{refusal.detail} The send is dropped.")
    return refusal


def fate_of_others(policy: ScopePolicy | None, *, leased: bool, frozen: bool) -> str:
    if frozen:
        return "Every send is refused."
    if policy and enforced(policy):
        fates = {NonOwner.DENY: "refused", NonOwner.DROP: "dropped silently", NonOwner.HOLD: "held for an operator"}
        return f"Anyone else's send is {fates[policy.non_owner]}."
    if leased:
        return "Anyone else's send is refused while the lease lasts."
    return "Anyone may send. What would be blocked is recorded." if observed(policy) else "Anyone may send."
