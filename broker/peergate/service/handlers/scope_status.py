"""Showing and listing scopes, and recording their proofs."""

import heapq
from itertools import islice, takewhile

from msgspec.structs import replace

from peergate.service import leased_scopes
from peergate.service.call import Call
from peergate.service.freezes import FREEZES, freeze_key, frozen
from peergate.service.leases import LEASES
from peergate.service.registry import Later, handles
from peergate.service.scope_policies import COUNTERS, POLICIES, PROOFS, governing, resolve
from peergate.service.scope_status import in_full, observations, status
from peergate.wire.errors import NotFound
from peergate.wire.ops import scope_policies as ops
from peergate.wire.ops.attestation import PROVE, Proof, Prove


@handles(ops.SHOW_SCOPE)
def show(call: Call, request: ops.ShowScope) -> ops.ScopeStatus | Later[ops.ScopeStatus]:
    return (in_full if call.by_operator else status)(call, resolve(call, request.scope))


@handles(ops.LIST_SCOPES)
def list_scopes(call: Call, request: ops.ListScopes) -> ops.ScopeList:
    names = _observed(call, request) if request.observed else _known(call, request)
    page = heapq.nsmallest(request.limit + 1, names)
    scopes = [status(call, name) for name in page[: request.limit]]
    if request.observed:
        scopes = [replace(each, observed=observations(call, each.policy)) for each in scopes]
    return ops.ScopeList(scopes=scopes, more=len(page) > len(scopes))


def _observed(call: Call, request: ops.ListScopes) -> set[str]:
    return {name for name in call[POLICIES].where("observing", True) if name > request.after}


def _known(call: Call, request: ops.ListScopes) -> set[str]:
    """Enough names to fill a page, and to tell whether more follow."""
    freezes = takewhile(lambda row: row.kind == "scope", call[FREEZES].after(freeze_key("scope", request.after)))
    sources = (
        (policy.scope for policy in call[POLICIES].after(request.after)),
        (lease.scope for lease in call[LEASES].after(request.after) if call.now < lease.expires_at),
        (freeze.target for freeze in freezes),
    )
    return {name for names in sources for name in islice(names, request.limit + 1)}


@handles(ops.LIST_PROTECTED)
def list_protected(call: Call, request: ops.ListProtected) -> ops.Protected:
    revision = call[COUNTERS].get("revision") or 0
    changed = revision != request.revision
    policies = call[POLICIES].values() if changed else ()
    freezes = call[FREEZES].where("kind", "scope").values() if changed else ()
    leased, crowded = leased_scopes.listing(call)
    return ops.Protected(
        revision=revision,
        modes={policy.scope: policy.mode for policy in policies},
        aliases={alias: policy.scope for policy in policies for alias in policy.aliases},
        frozen=[freeze.target for freeze in freezes],
        all_frozen=bool(frozen(call, call.caller)),
        leased=leased,
        crowded=crowded,
    )


@handles(PROVE)
def prove(call: Call, request: Prove) -> Proof:
    policy = governing(call, resolve(call, request.scope))
    if policy is None:
        raise NotFound(f"{request.scope} has no policy to prove", hint="`peergate scope protect` sets one.")
    passed = bool(request.runtimes) and all(each.passed for each in request.runtimes)
    proof = Proof(scope=policy.scope, at=call.now, by=call.caller.name, passed=passed, runtimes=request.runtimes)
    call[PROOFS].put(policy.scope, proof)
    call.audit(ref=policy.scope, facts={"passed": passed, "runtimes": len(request.runtimes)})
    return proof
