"""Gathers what the broker knows about an action, for `rules.gate` to decide."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from msgspec import Struct, json

from peergate.rules import gate
from peergate.rules.deeds import Deed, has_tool
from peergate.rules.limits import deeper_than, passed
from peergate.rules.policy import Matches, ReadyPolicy
from peergate.service import denials, grants, influence
from peergate.service.arrivals import RECEIVED, arrivals, received_key
from peergate.service.call import Call
from peergate.service.capabilities import lacks, lineage
from peergate.service.members import Member
from peergate.service.policies import live_policy
from peergate.service.registry import Hook
from peergate.wire.decision import Decision, refuse
from peergate.wire.ops.actions import Action
from peergate.wire.ops.proposals import Source

BOUNDS: Hook[Callable[[Call, Member, Deed], Decision | None]] = Hook()
"""Asked with the executor before any action begins, with or without a grant. They can only refuse."""


class Cause(Struct, frozen=True, kw_only=True):
    """What an agent says led to an action. Unless `complete`, some of it cannot be traced to a sender."""

    sources: tuple[Source, ...] = ()
    senders: tuple[str, ...] = ()
    claimed: bool = False
    complete: bool = True


def cause_of(call: Call, agent: Member, ids: Sequence[str] | None) -> Cause:
    if not ids:
        return Cause()
    call[RECEIVED].require([received_key(agent, id) for id in ids])
    found = {id: arrivals(call, agent, id) for id in ids}
    sources = tuple(Source(sender=arrival.sender, id=id) for id, each in found.items() for arrival in each)
    senders = tuple(dict.fromkeys(source.sender for source in sources))
    return Cause(sources=sources, senders=senders, claimed=True, complete=all(found.values()))


def oversized(call: Call, action: Action) -> Decision | None:
    # Arguments that are only looked at may be larger than those that a proposal stores.
    if (size := len(json.encode(action.args))) > 4 * call.limits.data_bytes:
        what = f"The arguments are {size:,} bytes, which is over four times the limit"
        return passed("data_too_large", "data_bytes", call.limits, what)
    if deeper_than(action.args, call.limits.data_depth):
        return passed("data_too_deep", "data_depth", call.limits, "The arguments are nested too deeply")
    return None


def barred(call: Call, policy: ReadyPolicy, executor: Member, deed: Deed, matches: Matches) -> Decision | None:
    """What stops this agent from running this action, whoever asked and whoever approved."""
    line = lineage(call, executor)
    refusal = lacks(call, executor, "execute") or gate.own_denial(policy, deed, matches, [each.name for each in line])
    for each in line:
        if not refusal and not has_tool(each.tools, deed.tool):
            refusal = refuse("tool_not_allowed", "agent.tools", f"This tool is not among those of {each.name}.")
    for bound in BOUNDS:
        refusal = refusal or bound(call, executor, deed)
    return refusal


def facts(
    call: Call,
    policy: ReadyPolicy,
    executor: Member,
    deed: Deed,
    matches: Matches,
    cause: Cause,
    *,
    user_turn: bool = False,
    can_prompt: bool = False,
) -> gate.Facts:
    line = lineage(call, executor)
    names = [each.name for each in line]
    if user_turn:
        return gate.Facts(deed=deed, matches=matches, line=names, peer_caused=False, user_turn=True)
    routes = partial(influence.routes, call, names, cause.senders)
    return gate.Facts(
        deed=deed,
        matches=matches,
        line=names,
        peer_caused=cause.claimed or influence.exposed(call, executor),
        askers=(cause.senders or influence.heard_from(call, line)) if cause.complete else (),
        named={name for sender in cause.senders for name in influence.names_above(call, sender)},
        can_prompt=can_prompt,
        denials=denials.behind(call, policy, deed, matches, routes),
        has_allowance=lambda asker, kind: any(grants.is_allowed(call, name, asker, kind) for name in names),
        line_of=partial(influence.names_above, call),
    )


def not_denied_outright(call: Call, member: Member, tools: Iterable[str]) -> tuple[str, ...]:
    """The tools that no deny rule keeps from this agent whatever their arguments."""
    policy, names = live_policy(call), influence.names_above(call, member.name)

    def denied(tool: str) -> bool:
        rules = policy.outright.intersection(policy.concerning(tool, policy.classes_of(tool)))
        return any(rule.binds(name) for rule in rules for name in names)

    return tuple(tool for tool in tools if not (policy.outright and denied(tool)))
