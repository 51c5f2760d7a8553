"""How a scope stands: who owns it, which runtimes can publish into it, and when that was last proved."""

from collections.abc import Mapping
from functools import partial

from msgspec.structs import replace

from peergate.rules import scopes as rules
from peergate.service import leases
from peergate.service.attestation import ATTESTATIONS, as_it_stands
from peergate.service.call import Call
from peergate.service.freezes import FREEZES, freeze_key, scope_freeze
from peergate.service.outbound import judge
from peergate.service.registry import Later
from peergate.service.reservations import UNCERTAIN
from peergate.service.rounds import in_rounds
from peergate.service.scope_policies import OBSERVED, PROOFS, governing, is_frozen
from peergate.wire.ops.attestation import SEND_HOOK, Attestation, Proof
from peergate.wire.ops.scope_policies import Observation, Publisher, ScopePolicy, ScopeStatus
from peergate.wire.scope_names import TOPIC


def status(call: Call, scope: str) -> ScopeStatus:
    policy = governing(call, scope)
    lease = next(iter(leases.covering(call, scope)), None)
    freeze = call[FREEZES].get(freeze_key("tenant", call.tenant)) or scope_freeze(call, scope)
    frozen = bool(freeze) or is_frozen(call, scope, policy)
    owner = policy.owner if policy and rules.enforced(policy) and not policy.owner_revoked else None
    public = ScopeStatus(
        scope=scope,
        state="frozen" if frozen else policy.mode.value if policy else "leased" if lease else "unprotected",
        protected=frozen or rules.enforced(policy) or bool(lease),
        others=rules.fate_of_others(policy, leased=bool(lease), frozen=frozen),
        writer=None if frozen else lease.holder if lease else owner,
        policy=policy,
        lease=lease and replace(lease, fence=0),
        leases_inside=leases.count_inside(call, scope),
    )
    if not call.by_operator:
        return public
    proof = policy and _proof(call, policy)
    return replace(public, lease=lease, freeze=freeze, proof=proof, uncertain=call[UNCERTAIN][scope])


def in_full(call: Call, scope: str) -> ScopeStatus | Later[ScopeStatus]:
    brief = status(call, scope)
    waiting = tuple(waiter.agent for waiter in leases.queue(call, scope))
    brief = replace(brief, waiting=waiting, observed=observations(call, brief.policy))
    runtimes = sorted(key for rows in _reaching(call, scope) for key in rows)
    return in_rounds(call, runtimes, partial(_publisher, scope), lambda found: replace(brief, publishers=tuple(found)))


def observations(call: Call, policy: ScopePolicy | None) -> tuple[Observation, ...]:
    """The most frequent first."""
    observed = call[OBSERVED].where("scope", policy.scope).values() if policy else ()
    return tuple(sorted(observed, key=lambda seen: -seen.count))


def _reaching(call: Call, scope: str) -> list[Mapping[str, Attestation]]:
    """The runtimes that can publish into a scope, in groups. None posts to a topic but through the interceptor."""
    if scope.startswith(TOPIC):
        return []
    surface, groups = scope.partition(":")[0], call[ATTESTATIONS].groups("surfaces")
    return [rows for (surfaces,), rows in groups.items() if surfaces is None or surface in surfaces]


def _publisher(scope: str, call: Call, key: str) -> Publisher | None:
    if key not in call[ATTESTATIONS]:
        return None
    row = as_it_stands(call, call[ATTESTATIONS][key])
    own = (lease.fence for lease in leases.covering(call, scope) if lease.holder == row.agent and not lease.offered)
    decision = judge(call, call.agent(row.agent), scope, next(own, None), row.runtime).decision
    gated = row.fresh and SEND_HOOK in row.hooks
    return Publisher(adapter=row, gated=gated, outcome=decision.outcome, reason=decision.reason)


def _proof(call: Call, policy: ScopePolicy) -> Proof | None:
    proof = call[PROOFS].get(policy.scope)
    if proof is None:
        return None
    proved = {(each.agent, each.runtime) for each in proof.runtimes}
    runtimes = (row for rows in _reaching(call, policy.scope) for row in rows.values())
    unproved = any((row.agent, row.runtime) not in proved for row in runtimes)
    return replace(proof, outdated=unproved or proof.at < policy.set_at)
