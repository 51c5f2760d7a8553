"""Setting and removing a scope's policy."""

from msgspec import UNSET
from msgspec.structs import replace

from peergate.service import evictions, leases
from peergate.service.call import Call
from peergate.service.chores import Items
from peergate.service.freezes import FREEZES, freeze_key
from peergate.service.members import Member
from peergate.service.membership import ON_LEAVING
from peergate.service.registry import finishes, handles
from peergate.service.scope_policies import (
    ALIASES,
    POLICIES,
    PROOFS,
    advance,
    forget_observed,
    governing,
    resolve,
    store_policy,
)
from peergate.service.scope_status import status
from peergate.wire.errors import Conflict, InvalidRequest, NotFound
from peergate.wire.ops import scope_policies as ops
from peergate.wire.ops.scope_policies import ScopeMode, ScopePolicy
from peergate.wire.ops.scopes import Scoped
from peergate.wire.scope_names import TOPIC, nested

_SETTINGS = ("mode", "non_owner", "require_attestation", "deputies", "aliases")
_NOT_ABOUT_LEASES = ("non_owner", "require_attestation", "aliases", "set_at", "set_by")


@handles(ops.PROTECT)
def protect(call: Call, request: ops.Protect) -> ScopePolicy:
    scope = resolve(call, request.scope)
    old = call[POLICIES].get(scope)
    changes = {name: value for name in _SETTINGS if (value := getattr(request, name)) is not None}
    if request.owner is not UNSET:
        changes |= {"owner": request.owner and call.agent(request.owner).name, "owner_revoked": False}
    if old and old.mode is ScopeMode.DISABLED:
        changes.setdefault("mode", ScopeMode.ENFORCE)
    for deputy in request.deputies or ():
        call.agent(deputy)
    base = old or ScopePolicy(scope=scope, set_at=call.now, set_by=call.caller.name)
    policy = replace(base, **changes)
    if policy != old:
        _set_aliases(call, scope, base.aliases, policy.aliases)
        policy = store_policy(call, policy)
        if policy.mode is ScopeMode.OBSERVE:
            forget_observed(call, "scope", scope)
        if not (old and _same_holders(old, policy)):
            evictions.apply_policy(call, scope)
        if policy.mode is ScopeMode.FROZEN:
            leases.warn_frozen(call, leases.within(call, scope))
    call.audit(ref=scope, to=policy.owner, facts={name: getattr(policy, name) for name in ("owner", *_SETTINGS)})
    return policy


@finishes(ops.PROTECT)
async def _applied(call: Call, policy: ScopePolicy) -> ScopePolicy:
    await evictions.finish(call, policy.scope)
    return policy


def _same_holders(old: ScopePolicy, new: ScopePolicy) -> bool:
    """Whether they differ only in what has no bearing on who may hold a lease."""
    return replace(old, **{name: getattr(new, name) for name in _NOT_ABOUT_LEASES}) == new


@handles(ops.UNPROTECT)
def unprotect(call: Call, request: Scoped) -> ops.ScopeStatus:
    scope = resolve(call, request.scope)
    policy = call[POLICIES].get(scope)
    if policy is None:
        outer = governing(call, scope)
        hint = f"The policy of {outer.scope} covers it. To exempt it, protect it as disabled." if outer else None
        raise NotFound(f"{scope} has no policy of its own", hint=hint)
    _set_aliases(call, scope, policy.aliases, ())
    call[POLICIES].delete(scope)
    call[PROOFS].delete(scope)
    forget_observed(call, "scope", scope)
    advance(call, "revision")
    evictions.reconcile(call, scope)
    call.audit(ref=scope)
    return status(call, scope)


def _set_aliases(call: Call, scope: str, old: tuple[str, ...], new: tuple[str, ...]) -> None:
    aliases = call[ALIASES]
    for alias in set(old) - set(new):
        aliases.delete(alias)
    for alias in sorted(set(new) - set(old)):
        if nested(alias, scope) or any(name.endswith("*") or name.startswith(TOPIC) for name in (alias, scope)):
            raise InvalidRequest(
                f"{alias} cannot be an alias of {scope}: both must be single places, apart, and not topics"
            )
        # Whatever is already filed under the alias would be out of reach once it leads elsewhere.
        filed = ((call[POLICIES], alias), (aliases, alias), (call[FREEZES], freeze_key("scope", alias)))
        used = any(key in rows or rows.starting(f"{key}/") for rows, key in filed) or leases.within(call, alias)
        if used or resolve(call, alias) != alias:
            raise Conflict(f"{alias} already has a policy, a lease, a freeze or an alias of its own")
        aliases.put(alias, scope)


@ON_LEAVING.add
def _close_its_scopes(call: Call, member: Member) -> Items:
    forget_observed(call, "agent", member.name)
    policies = call[POLICIES]
    for policy in [policy for policy in policies.where("owner", member.name).values() if not policy.owner_revoked]:
        store_policy(call, replace(policy, owner_revoked=True))
        evictions.reconcile(call, policy.scope)
        yield
    for policy in [policy for policy in policies.where("deputies", True).values() if member.name in policy.deputies]:
        store_policy(call, replace(policy, deputies=tuple(name for name in policy.deputies if name != member.name)))
        yield
