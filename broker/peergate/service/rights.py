"""What a chain of agents may do at this moment, and how a delegation is reported."""

from peergate.rules import budget
from peergate.rules.deeds import has_tool
from peergate.rules.delegation import Delegation, Patterns, covering_objects, intersect_all, listed
from peergate.service import delegations, gate, runs
from peergate.service.call import Call
from peergate.service.delegations import Link
from peergate.wire.errors import Forbidden
from peergate.wire.ops.actions import RunState
from peergate.wire.ops.delegation import DelegationInfo, Unsettled


def tools(call: Call, links: list[Link], asked: tuple[str, ...]) -> tuple[str, ...]:
    """Those of the tools that every agent of the chain has, and that the policy does not deny to it outright."""
    ceilings = (ceiling for member, given in links for ceiling in (member.tools, given.tools if given else None))
    left = intersect_all([asked, *ceilings], has_tool) or ()
    runnable = (tool for tool in left if tool.isprintable() and tool == tool.strip())
    return gate.not_denied_outright(call, links[0].member, runnable)


def objects(links: list[Link]) -> Patterns:
    return intersect_all((given.objects for _, given in links if given), covering_objects())


def peers(links: list[Link]) -> Patterns:
    return intersect_all((given.peers for _, given in links if given), listed)


def own_delegation(call: Call) -> Delegation:
    if row := delegations.given_to(call, call.caller):
        return row
    raise Forbidden(f"{call.op} is for a child agent, and nobody delegated to {call.caller.name}")


def unsettled(call: Call, row: Delegation) -> tuple[Unsettled, ...]:
    return tuple(
        Unsettled(
            run=run.run,
            agent=run.agent,
            tool=run.tool,
            state="uncertain" if run.state is RunState.UNCERTAIN else "pending",
        )
        for run in runs.in_flight(call, row.uid)
    )


def describe(call: Call, row: Delegation) -> DelegationInfo:
    links = None if row.ended_at else delegations.chain(call, call.agent(row.name))
    return DelegationInfo(
        delegation=row.delegation,
        name=row.name,
        parent=row.parent,
        root=row.root,
        under=row.under,
        depth=len(row.above),
        state=row.state,
        tools=tools(call, links, row.tools) if links else row.tools,
        objects=row.objects,
        peers=row.peers,
        purpose=row.purpose,
        budget=row.budget,
        spent=float(row.spent),
        remaining=budget.remaining(delegations.purses(call, links)) if links else None,
        created_at=row.created_at,
        deadline=row.deadline,
        ended_at=row.ended_at,
        ended_by=row.ended_by,
        unsettled=unsettled(call, row),
        trace_id=row.traceparent and row.traceparent[3:35],
    )
