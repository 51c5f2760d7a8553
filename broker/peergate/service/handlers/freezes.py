"""Freezing and unfreezing."""

from functools import partial

from msgspec.structs import replace

from peergate.service import leases
from peergate.service.call import Call
from peergate.service.freezes import FREEZES, freeze_key, frozen
from peergate.service.holds import RELEASE_CHECKS
from peergate.service.members import Member
from peergate.service.membership import ON_REMOVED
from peergate.service.registry import finishes, handles
from peergate.service.scope_policies import POLICIES, advance, resolve, store_policy
from peergate.wire.decision import Decision
from peergate.wire.errors import NotFound
from peergate.wire.operation import Query
from peergate.wire.ops import freezes as ops
from peergate.wire.ops.holds import Hold
from peergate.wire.ops.scope_policies import ScopeMode
from peergate.wire.ops.scopes import Lease

_PROMPTS_A_ROUND = 500


@handles(ops.FREEZE)
def freeze(call: Call, request: ops.SetFreeze) -> ops.Freezes:
    # No limit applies: a freeze must never be refused.
    kind, target = _target(call, request)
    row = ops.Freeze(kind=kind, target=target, at=call.now, by=call.caller.name, note=request.note)
    call[FREEZES].put(freeze_key(kind, target), row)
    return _changed(call, kind, target)


@finishes(ops.FREEZE)
async def _warn_holders(call: Call, reply: ops.Freezes) -> ops.Freezes:
    """The freeze binds already. These prompts only hurry the holders, so they go a few hundred to a round."""
    affected = [lease for row in reply.freezes if row.at == call.now for lease in _leases_under(call, row)]
    for start in range(0, len(affected), _PROMPTS_A_ROUND):
        await call.state.submit(
            call.op, partial(leases.warn_frozen, affected=affected[start : start + _PROMPTS_A_ROUND])
        )
    return reply


def _leases_under(call: Call, row: ops.Freeze) -> list[Lease]:
    if row.kind == "agent":
        agent = call.find_agent(row.target)
        return leases.held_by(call, agent) if agent else []
    return leases.within(call, row.target) if row.kind == "scope" else list(call[leases.LEASES].values())


@handles(ops.UNFREEZE)
def unfreeze(call: Call, request: ops.Unfreeze) -> ops.Freezes:
    kind, target = _target(call, request)
    policy = call[POLICIES].get(target) if kind == "scope" else None
    if policy and policy.mode is ScopeMode.FROZEN:
        store_policy(call, replace(policy, mode=ScopeMode.ENFORCE))
    elif freeze_key(kind, target) not in call[FREEZES]:
        hint = "`peergate freeze --list` shows what is frozen; a freeze is lifted where it was set."
        raise NotFound(f"the {kind} {target} has no freeze of its own", hint=hint)
    call[FREEZES].delete(freeze_key(kind, target))
    return _changed(call, kind, target)


@handles(ops.LIST_FREEZES)
def list_freezes(call: Call, _: Query) -> ops.Freezes:
    return _in_force(call)


def _in_force(call: Call) -> ops.Freezes:
    by_mode = (
        ops.Freeze(kind="scope", target=policy.scope, at=policy.set_at, by=policy.set_by)
        for policy in call[POLICIES].where("frozen", True).values()
        if freeze_key("scope", policy.scope) not in call[FREEZES]
    )
    return ops.Freezes(freezes=sorted([*call[FREEZES].values(), *by_mode], key=lambda row: row.at))


def _target(call: Call, request: ops.Unfreeze) -> tuple[ops.FreezeKind, str]:
    if request.scope:
        return "scope", resolve(call, request.scope)
    return ("agent", call.agent(request.agent).name) if request.agent else ("tenant", call.tenant)


def _changed(call: Call, kind: ops.FreezeKind, target: str) -> ops.Freezes:
    advance(call, "revision")
    call.audit(to=target if kind == "agent" else None, ref=target, facts={"kind": kind})
    return _in_force(call)


@RELEASE_CHECKS.add
def _stop_release(call: Call, held: Hold) -> Decision | None:
    return frozen(call, call.find_agent(held.sender) or call.caller)


@ON_REMOVED.add
def _forget(call: Call, member: Member) -> None:
    call[FREEZES].delete(freeze_key("agent", member.name))
