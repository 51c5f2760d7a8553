"""Adding, listing, rotating and revoking agents, operators and tenants."""

from functools import partial

from msgspec import UNSET
from msgspec.structs import replace

from peergate.service import delegations, membership
from peergate.service.call import Call
from peergate.service.listing import page_of_agents
from peergate.service.members import MEMBERS, TENANTS, Founding, Kind, Member, creds_text, new_serial
from peergate.service.registry import finishes, handles
from peergate.store.mailboxes import MAILBOXES
from peergate.wire.decision import refuse
from peergate.wire.errors import Conflict, NotFound
from peergate.wire.names import FIRST_OPERATOR
from peergate.wire.operation import Query
from peergate.wire.ops import identity as ops
from peergate.wire.ops.delegation import DelegationState
from peergate.wire.ops.identity import AgentInfo, Issued, Named, Removed

_PROFILE = ("permission_mode", "host", "tools", "budget")


@handles(ops.ADD_AGENT)
def add_agent(call: Call, request: ops.AddAgent) -> Issued:
    profile = {name: getattr(request, name) for name in _PROFILE}
    call.audit(to=request.name, facts=profile)
    return _issued(call, membership.admit(call, request.name, "agent", **profile))


@handles(ops.ADD_OPERATOR)
def add_operator(call: Call, request: Named) -> Issued:
    call.audit(to=request.name)
    return _issued(call, membership.admit(call, request.name, "operator"))


@handles(ops.UPDATE_AGENT)
def update_agent(call: Call, request: ops.UpdateAgent) -> AgentInfo:
    changes = {name: value for name in _PROFILE if (value := getattr(request, name)) is not UNSET}
    agent = replace(call.agent(request.name), **changes)
    call[MEMBERS].put(agent.name, agent)
    call.audit(to=agent.name, facts=changes)
    return _info(call, agent)


@handles(ops.LIST_AGENTS)
def list_agents(call: Call, request: ops.ListNames) -> ops.Agents:
    agents, more = page_of_agents(call, request)
    return ops.Agents(agents=[_info(call, agent) for agent in agents], more=more)


@handles(ops.LIST_OPERATORS)
def list_operators(call: Call, _: Query) -> ops.Operators:
    operators = sorted(call[MEMBERS].where("role", "operator").items())
    return ops.Operators(operators=[ops.OperatorInfo(name=name, added_at=each.added_at) for name, each in operators])


def _rotate(role: Kind, call: Call, request: Named) -> Issued:
    call.audit(to=request.name)
    return _issued(call, membership.rotate(call, _member(call, request.name, role)))


def _revoke(role: Kind, call: Call, request: Named) -> Removed:
    if request.name == call.caller.name and role == "operator":
        raise Conflict("an operator cannot revoke itself", hint="Another operator can, so a tenant always has one.")
    member = _member(call, request.name, role)
    dropped, decision = membership.unread(call, member), refuse("revoked", "identity", f"{member.name} was revoked.")
    delegations.dismiss(call, member, DelegationState.REVOKED, decision, "delegation.revoke")
    call.audit(to=request.name, facts={"unread_dropped": dropped})
    return Removed(name=request.name, unread_dropped=dropped)


async def _with_creds(role: Kind, call: Call, reply: Issued) -> Issued:
    member = call[MEMBERS].get(reply.name) if reply.tenant == call.tenant else None
    expires_at = member.expires_at if member else None
    return replace(
        reply, creds=creds_text(call.broker.authority, reply.tenant, reply.name, role, reply.serial, expires_at)
    )


async def _rotated(role: Kind, call: Call, reply: Issued) -> Issued:
    # The push closes the old credential's connections. Were that the caller's, it would never get the new one.
    if reply.name != call.caller.name:
        await call.broker.revocations.push()
    return await _with_creds(role, call, reply)


async def _revoked(call: Call, reply: Removed) -> Removed:
    await delegations.gone(call, reply.name)
    return reply


handles(ops.ROTATE_AGENT)(partial(_rotate, "agent"))
handles(ops.ROTATE_OPERATOR)(partial(_rotate, "operator"))
handles(ops.REVOKE_AGENT)(partial(_revoke, "agent"))
handles(ops.REVOKE_OPERATOR)(partial(_revoke, "operator"))
finishes(ops.ADD_AGENT)(partial(_with_creds, "agent"))
finishes(ops.ADD_OPERATOR)(partial(_with_creds, "operator"))
finishes(ops.ROTATE_AGENT)(partial(_rotated, "agent"))
finishes(ops.ROTATE_OPERATOR)(partial(_rotated, "operator"))
finishes(ops.REVOKE_AGENT)(_revoked)
finishes(ops.REVOKE_OPERATOR)(_revoked)


@handles(ops.ADD_TENANT)
def add_tenant(call: Call, request: Named) -> Issued:
    if request.name in call[TENANTS]:
        raise Conflict(f"the tenant {request.name} already exists")
    founding = Founding(name=request.name, serial=new_serial(call.now))
    call[TENANTS].put(request.name, founding)
    call.audit(ref=request.name)
    return Issued(name=FIRST_OPERATOR, tenant=request.name, serial=founding.serial)


@finishes(ops.ADD_TENANT)
async def _founded(call: Call, reply: Issued) -> Issued:
    await call.broker.serve(reply.tenant)
    return await _with_creds("operator", call, reply)


@handles(ops.LIST_TENANTS)
def list_tenants(call: Call, _: Query) -> ops.Tenants:
    return ops.Tenants(tenants=sorted(founding.name for founding in call[TENANTS].values()))


@handles(ops.WHOAMI)
def whoami(call: Call, _: Query) -> ops.Caller:
    return ops.Caller(tenant=call.tenant, name=call.caller.name, role=call.caller.role)


def _member(call: Call, name: str, role: Kind) -> Member:
    member = call[MEMBERS].get(name)
    if member is None or member.role != role:
        raise NotFound(f"there is no {role} named {name}", hint=f"`peergate {role} list` shows them.")
    return member


def _issued(call: Call, member: Member) -> Issued:
    return Issued(name=member.name, tenant=call.tenant, serial=member.serial)


def _info(call: Call, agent: Member) -> AgentInfo:
    if not call.by_operator:
        return AgentInfo(name=agent.name, added_at=agent.added_at)
    return AgentInfo(
        name=agent.name,
        added_at=agent.added_at,
        reported_mode=agent.reported_mode,
        parent=agent.parent,
        unread=call[MAILBOXES].unread(agent.uid),
        **{name: getattr(agent, name) for name in _PROFILE},
    )
