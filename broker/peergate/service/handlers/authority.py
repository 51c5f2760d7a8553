"""An operator's control of capabilities, allowances and grants."""

from peergate.rules.policy import known_class
from peergate.service import denials, grants, influence
from peergate.service.call import Call
from peergate.service.capabilities import CAPABILITIES, Changed, gates, lacks
from peergate.service.grants import ALLOWANCES, GRANTS
from peergate.service.members import Member
from peergate.service.policies import live_policy
from peergate.service.registry import Later, finishes, handles
from peergate.service.rounds import in_rounds
from peergate.store.mailboxes import MAILBOXES
from peergate.store.views import ordered
from peergate.wire.decision import accept, refuse
from peergate.wire.errors import Conflict, NotFound, quote
from peergate.wire.operation import Query, Reply
from peergate.wire.ops import actions as ops
from peergate.wire.ops.proposals import (
    LIST_GRANTS,
    REVOKE_GRANT,
    Grant,
    Grants,
    GrantsRevoked,
    GrantState,
    ListGrants,
    RevokeGrant,
)

_OLDEST_FIRST = ordered(GRANTS, lambda grant: (grant.approved_at, grant.grant))


@handles(ops.SET_CAPABILITIES)
def set_capabilities(call: Call, request: ops.SetCapabilities) -> ops.Capabilities:
    agent = call.agent(request.agent)
    old = call[CAPABILITIES].get(agent.name) or Changed(agent=agent.name)
    given = {name: value for name in ops.CAPABILITIES if (value := getattr(request, name)) is not None}
    without = tuple(name for name in ops.CAPABILITIES if not given.get(name, name not in old.without))
    gate = old.gate
    if request.gate is not None:
        gate = tuple(sorted({known_class(kind, live_policy(call).risks) for kind in request.gate}))
    call[CAPABILITIES].put(
        agent.name, Changed(agent=agent.name, without=without, gate=gate) if without or gate else None
    )
    call.audit(to=agent.name, facts={"without": without, "gate": gate})
    return _capabilities(call, agent)


@handles(ops.LIST_CAPABILITIES)
def list_capabilities(call: Call, _: Query) -> ops.CapabilityList | Later[ops.CapabilityList]:
    def held_by(step: Call, name: str) -> ops.Capabilities | None:
        agent = step.find_agent(name)
        return _capabilities(step, agent) if agent else None

    names = [row.agent for row in call[CAPABILITIES].after("")] if call.by_operator else [call.caller.name]
    return in_rounds(call, names, held_by, lambda found: ops.CapabilityList(agents=found))


def _capabilities(call: Call, agent: Member) -> ops.Capabilities:
    held: dict[str, bool] = {name: lacks(call, agent, name) is None for name in ops.CAPABILITIES}
    return ops.Capabilities(agent=agent.name, gate=gates(call, agent), **held)


@handles(ops.ALLOW_CLASS)
def allow(call: Call, request: ops.AllowClass) -> ops.Allowance:
    kind = known_class(request.class_, live_policy(call).risks)
    return grants.allow(call, call.agent(request.agent).name, call.agent(request.asker).name, kind, request.for_s)


@handles(ops.LIST_ALLOWANCES)
def list_allowances(call: Call, _: Query) -> ops.Allowances:
    return ops.Allowances(allowances=sorted(call[ALLOWANCES].values(), key=lambda allowance: allowance.until))


@handles(ops.RESET)
def reset(call: Call, request: ops.OneAgent) -> Reply:
    agent = call.agent(request.agent)
    if unread := call[MAILBOXES].unread(agent.uid):
        raise Conflict(f"{agent.name} has {unread:,} unread", hint="Reset it once its mail is acknowledged.")
    influence.reset(call, agent)
    denials.forget(call, agent.name)
    call.audit(to=agent.name)
    return Reply()


@handles(LIST_GRANTS)
def list_grants(call: Call, request: ListGrants) -> Grants:
    state, prefix, own = request.state, request.prefix or "", None if call.by_operator else call.caller

    def wanted(grant: Grant) -> bool:
        visible = own is None or (grant.executor == own.name and grant.approved_at >= own.added_at)
        return visible and state in (None, grant.state) and grant.grant.startswith(prefix)

    among = call[GRANTS].among(prefix, executor=own and own.name, state=state)
    view = call[_OLDEST_FIRST].of((own and own.uid, state, prefix), among, wanted)
    return Grants(grants=view.last(request.limit), total=len(view))


@handles(REVOKE_GRANT)
def revoke(call: Call, request: RevokeGrant) -> GrantsRevoked:
    if request.grant is None:
        count = len(call[GRANTS].where("state", GrantState.UNSPENT))
        grants.VOIDING.start(call, grants.ALL, call.now)
        return GrantsRevoked.of(accept("revoked", "operator", f"Unspent grants revoked: {count:,}."), revoked=count)
    grant = call[GRANTS].get(request.grant)
    if grant is None:
        raise NotFound(f"there is no grant {quote(request.grant)}", hint="`peergate grant list` shows them.")
    if grant.state is not GrantState.UNSPENT:
        return GrantsRevoked.of(refuse(f"grant_{grant.state}", "grant", f"This grant is already {grant.state}."))
    grants.void(call, grant)
    return GrantsRevoked.of(accept("revoked", "operator", "The grant is revoked."), revoked=1)


@finishes(REVOKE_GRANT)
async def _all_void(call: Call, reply: GrantsRevoked) -> GrantsRevoked:
    await grants.VOIDING.finish(call, grants.ALL)
    return reply
