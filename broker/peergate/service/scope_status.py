"""How a scope stands: who owns it, which runtimes can publish into it, and when that was last proved."""

from msgspec.structs import replace

from peergate.rules import scopes as rules
from peergate.service import leases
from peergate.service.attestation import adapters
from peergate.service.call import Call
from peergate.service.freezes import FREEZES, freeze_key, scope_freeze
from peergate.service.outbound import judge
from peergate.service.reservations import UNCERTAIN
from peergate.service.scope_policies import OBSERVED, PROOFS, governing, is_frozen
from peergate.wire.ops.attestation import SEND_HOOK, Attestation, Proof
from peergate.wire.ops.scope_policies import Publisher, ScopePolicy, ScopeStatus
from peergate.wire.scope_names import TOPIC


def status(call: Call, scope: str, runtimes: list[Attestation] | None = None) -> ScopeStatus:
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
    proof = policy and _proof(call, policy, adapters(call) if runtimes is None else runtimes)
    return replace(public, lease=lease, freeze=freeze, proof=proof, uncertain=call[UNCERTAIN][scope])


def in_full(call: Call, scope: str) -> ScopeStatus:
    runtimes = adapters(call)
    brief = status(call, scope, runtimes)
    observed = call[OBSERVED].where("scope", brief.policy.scope).values() if brief.policy else ()
    return replace(
        brief,
        publishers=tuple(_publisher(call, scope, row) for row in runtimes if _reaches(row, scope)),
        waiting=tuple(waiter.agent for waiter in leases.queue(call, scope)),
        observed=tuple(sorted(observed, key=lambda seen: -seen.count)),
    )


def _reaches(row: Attestation, scope: str) -> bool:
    # No runtime posts to a topic but through the interceptor.
    return not scope.startswith(TOPIC) and (row.surfaces is None or scope.partition(":")[0] in row.surfaces)


def _publisher(call: Call, scope: str, row: Attestation) -> Publisher:
    own = (lease.fence for lease in leases.covering(call, scope) if lease.holder == row.agent and not lease.offered)
    decision = judge(call, call.agent(row.agent), scope, next(own, None), row.runtime).decision
    gated = row.fresh and SEND_HOOK in row.hooks
    return Publisher(adapter=row, gated=gated, outcome=decision.outcome, reason=decision.reason)


def _proof(call: Call, policy: ScopePolicy, runtimes: list[Attestation]) -> Proof | None:
    proof = call[PROOFS].get(policy.scope)
    if proof is None:
        return None
    proved = {(each.agent, each.runtime) for each in proof.runtimes}
    unproved = any(_reaches(row, policy.scope) and (row.agent, row.runtime) not in proved for row in runtimes)
    return replace(proof, outdated=unproved or proof.at < policy.set_at)
