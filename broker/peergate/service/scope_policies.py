"""Scope policies: finding the one that governs a scope, and recording what an observing one would have blocked."""

from msgspec.structs import replace

from peergate.service.call import Call
from peergate.service.freezes import frozen, scope_freeze
from peergate.service.members import Member
from peergate.store.tables import Table
from peergate.wire.decision import Decision, refuse
from peergate.wire.errors import Conflict
from peergate.wire.ops.attestation import Proof
from peergate.wire.ops.scope_policies import Observation, ScopeMode, ScopePolicy
from peergate.wire.scope_names import lineage, most_specific, unalias

POLICIES = Table(
    "scope_policies",
    ScopePolicy,
    indexes={
        "owner": lambda policy: policy.owner,
        "deputies": lambda policy: bool(policy.deputies),
        "frozen": lambda policy: policy.mode is ScopeMode.FROZEN,
        "observing": lambda policy: policy.mode is ScopeMode.OBSERVE or None,
    },
)
ALIASES = Table("scope_aliases", str)
OBSERVED = Table(
    "scope_observed", Observation, indexes={"scope": lambda seen: seen.scope, "agent": lambda seen: seen.agent}
)
PROOFS = Table("scope_proofs", Proof)
COUNTERS = Table("scope_counters", int)

_FROZEN_MODE = ScopeMode.FROZEN
_FROZEN = refuse("frozen", "freeze.scope", "An operator has frozen this scope.")


def resolve(call: Call, scope: str) -> str:
    aliases = call[ALIASES]
    return scope if aliases.empty else unalias(scope, aliases.get)


def spellings(call: Call, scope: str) -> list[str]:
    """A resolved scope, and the names that lead to it."""
    if call[ALIASES].empty:
        return [scope]
    policies = filter(None, map(call[POLICIES].get, lineage(scope)))
    return [scope, *(alias + scope[len(policy.scope) :] for policy in policies for alias in policy.aliases)]


def store_policy(call: Call, policy: ScopePolicy) -> ScopePolicy:
    policies, limit = call[POLICIES], call.limits.scope_policies
    if policy.scope not in policies and len(policies) >= limit:
        raise Conflict(f"too many scopes have a policy; the limit `scope_policies` is {limit:,}", code="limit")
    policy = replace(policy, set_at=call.now, set_by=call.caller.name)
    policies.put(policy.scope, policy)
    advance(call, "revision")
    return policy


def governing(call: Call, scope: str) -> ScopePolicy | None:
    return most_specific(scope, call[POLICIES].get)


def stopped(call: Call, agent: Member, scope: str, policy: ScopePolicy | None) -> Decision | None:
    """The refusal, if any freeze keeps this agent from the scope."""
    return frozen(call, agent) or (_FROZEN if is_frozen(call, scope, policy) else None)


def is_frozen(call: Call, scope: str, policy: ScopePolicy | None) -> bool:
    return bool(scope_freeze(call, scope) or (policy and policy.mode is _FROZEN_MODE))


def advance(call: Call, counter: str) -> int:
    """The clock is a floor, so a counter goes on rising even if Redis loses its data."""
    value = max((call[COUNTERS].get(counter) or 0) + 1, int(call.now.timestamp() * 1_000_000))
    call[COUNTERS].put(counter, value)
    return value


def observe(call: Call, policy: ScopePolicy, scope: str, blocked: Decision) -> None:
    agent = call.caller.root or call.caller.name
    key = f"{policy.scope} {agent} {blocked.reason}"
    seen = call[OBSERVED].get(key) or Observation(
        scope=policy.scope,
        agent=agent,
        reason=blocked.reason,
        count=0,
        first_at=call.now,
        last_at=call.now,
        last_scope=scope,
    )
    call[OBSERVED].put(key, replace(seen, count=seen.count + 1, last_at=call.now, last_scope=scope))


def forget_observed(call: Call, index: str, value: str) -> None:
    for key in list(call[OBSERVED].where(index, value)):
        call[OBSERVED].delete(key)
