"""Applying and questioning the policy."""

from collections.abc import Iterator

from msgspec.structs import replace

from peergate.rules import gate as rules
from peergate.rules import review
from peergate.rules.policy import ReadyPolicy, difference
from peergate.service import denials, freezes, gate, influence
from peergate.service.call import Call
from peergate.service.capabilities import CAPABILITIES, lacks
from peergate.service.grants import ALLOWANCES
from peergate.service.members import MEMBERS, Member
from peergate.service.policies import POLICY, live_policy, stored_policy
from peergate.service.registry import handles
from peergate.service.runs import OPEN
from peergate.wire.errors import Conflict
from peergate.wire.operation import Query
from peergate.wire.ops import policy as ops
from peergate.wire.ops.actions import RunState
from peergate.wire.ops.policy import Applied, Explained, LivePolicy, WhatIf

_AUDITED_CHANGES = 200


@handles(ops.GET_POLICY)
def get(call: Call, _: Query) -> LivePolicy:
    return stored_policy(call)


@handles(ops.APPLY_POLICY)
def apply(call: Call, request: ops.ApplyPolicy) -> Applied:
    live, ready = stored_policy(call), ReadyPolicy(request.policy)
    if request.replaces not in (None, live.version):
        raise Conflict(f"the live policy is version {live.version}, not {request.replaces}", hint="Compare them again.")
    changes = difference(live.policy, request.policy)
    if not request.dry_run and request.policy != live.policy:
        version = live.version + 1
        live = LivePolicy(policy=request.policy, version=version, applied_by=call.caller.name, applied_at=call.now)
        call[POLICY].put("tenant", live)
        call.audit(facts={"version": version, "changed": len(changes), "changes": changes[:_AUDITED_CHANGES]})
    else:
        call.audit(outcome="unchanged")
    return Applied(version=live.version, changes=changes, warnings=list(_unknown_agents(call, ready)))


def _unknown_agents(call: Call, policy: ReadyPolicy) -> Iterator[str]:
    for rule in policy.rules:
        for name in (*rule.agents, *rule.askers):
            if "*" not in name and not call.find_agent(name):
                yield f"{rule.name} names {name}, and there is no such agent yet."


@handles(ops.EXPLAIN_POLICY)
def explain(call: Call, request: WhatIf) -> Explained:
    if refusal := gate.oversized(call, request.action):
        return Explained.of(refusal)
    policy = live_policy(call) if request.policy is None else ReadyPolicy(request.policy)
    agent, deed = call.agent(request.agent), policy.describe(request.action)
    matches = policy.match(deed)
    senders = tuple(call.agent(name).name for name in request.askers)
    cause = gate.Cause(senders=senders, claimed=bool(senders or request.peer_caused))
    facts = gate.facts(call, policy, agent, deed, matches, cause)
    if request.peer_caused is False and not senders:
        own: influence.Routes = {name: (name,) for name in influence.names_above(call, agent.name)}
        found = denials.behind(call, policy, deed, matches, lambda: own)
        facts = replace(facts, peer_caused=False, askers=(), denials=found)
    decision = freezes.frozen(call, agent) or gate.barred(call, policy, agent, deed, matches)
    decision = decision or rules.decide(policy, facts)
    if decision.held:
        decision = lacks(call, agent, "propose") or decision
    applying = [rule for rule, _ in matches.deny + matches.ask if any(map(rule.binds, facts.line))]
    applying += [rule for rule in matches.allow if rule.binds(facts.line[-1])]
    return Explained.of(
        decision,
        classes=deed.classes,
        risk=policy.risk(deed.classes),
        resources=tuple(f"{found.kind.value}: {found.text}" for found in deed.resources),
        peer_caused=facts.peer_caused,
        matched=tuple(f"{rule.effect} {rule.name}" for rule in applying),
    )


@handles(ops.REVIEW_POLICY)
def review_policy(call: Call, _: Query) -> ops.Review:
    agents: list[Member] = list(call[MEMBERS].where("role", "agent").values())
    facts = review.Facts(
        policy=live_policy(call),
        agents=len(agents),
        cannot_execute=sorted(each.name for each in agents if each.tools == () or lacks(call, each, "execute")),
        gatekeepers={row.agent: row.gate for row in call[CAPABILITIES].values() if row.gate},
        allowances=[each for each in call[ALLOWANCES].values() if each.until > call.now],
        uncertain=len(call[OPEN].where("state", RunState.UNCERTAIN)),
    )
    return ops.Review(answers=review.answers(facts))
