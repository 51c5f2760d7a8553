"""The stored delegations: each agent's chain up to its root, and how a delegation ends."""

from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from peergate.rules.budget import Purse
from peergate.rules.delegation import BELOW, Delegation
from peergate.service import membership
from peergate.service.call import Call
from peergate.service.members import MEMBERS, Member
from peergate.service.notices import notify
from peergate.store.cold import ColdTable
from peergate.store.tables import Table
from peergate.wire.decision import Decision
from peergate.wire.errors import NotFound, quote
from peergate.wire.ops.delegation import DelegationState, Result, Task

KEPT = timedelta(days=1)

DELEGATIONS = Table(
    "delegations",
    Delegation,
    indexes={
        "name": lambda row: row.name,
        "active_below": lambda row: None if row.ended_at else row.above[0],
        "root": lambda row: row.above[-1],
    },
    due=lambda row: row.kept_until or row.deadline,
)
SPENT = Table("spent", Decimal)
"""What each root's whole tree has spent, by the root's uid."""
TASKS = ColdTable("task", Task)
RESULTS = ColdTable("result", Result)


class Link(NamedTuple):
    """One agent of a chain, with what it was given. The root was given nothing."""

    member: Member
    given: Delegation | None


def given_to(call: Call, member: Member) -> Delegation | None:
    if member.parent is None:
        return None
    return next(iter(call[DELEGATIONS].where("name", member.name).values()))


def chain(call: Call, member: Member) -> list[Link]:
    """The agent, its parent, and so on up to the root, as they are now."""
    links = [Link(member, given_to(call, member))]
    # A parent is missing only while the request that removes it is still cutting off its children.
    while (parent := links[-1].member.parent) and (above := call.find_agent(parent)):
        links.append(Link(above, given_to(call, above)))
    return links


def purses(call: Call, links: list[Link]) -> list[Purse]:
    found = []
    for member, given in links:
        spent = given.spent if given else call[SPENT].get(member.uid, Decimal(0))
        # An operator can lower a child's budget like any agent's, but not raise it past what its parent gave.
        found += [Purse(member.name, cap, spent) for cap in (member.budget, given.budget if given else None)]
    return found


def find(call: Call, key: str) -> Delegation:
    """A delegation, by its id or its child's name, if the caller is an operator, that child, or above it."""
    rows = call[DELEGATIONS]
    row = rows.get(key) or next(iter(rows.where("name", key).values()), None)
    if row and (call.by_operator or call.caller.uid in row.above or row is given_to(call, call.caller)):
        return row
    whose = "" if call.by_operator else " of yours"
    raise NotFound(f"there is no delegation {quote(key)}{whose}", hint="`peergate delegation tree` shows them.")


def subtree(call: Call, top: Delegation) -> list[Delegation]:
    """A delegation and all that were made below it, oldest first."""
    found = {top.delegation: top}
    for row in sorted(call[DELEGATIONS].where("root", top.above[-1]).values(), key=lambda row: row.created_at):
        if row.under in found:
            found[row.delegation] = row
    return list(found.values())


def end(call: Call, row: Delegation, state: DelegationState, decision: Decision, op: str) -> list[str]:
    """End an active delegation and all below it, and return their children's names."""
    # Its credential's revocation is remembered until the deadline, so it counts against the tree's limit until then.
    ended = replace(row, state=state, ended_at=call.now, ended_by=call.caller.name, kept_until=row.deadline + KEPT)
    call[DELEGATIONS].put(row.delegation, ended)
    names = [row.name]
    dropped = None
    if child := call[MEMBERS].get(row.name):
        names += end_below(call, child, BELOW[state], decision, op)
        dropped = membership.remove(call, child)
    facts = {"state": state, "unread_dropped": dropped}
    call.audit(decision, op=op, sender=row.parent, to=row.name, ref=row.delegation, facts=facts)
    trace(call, row, f"{state} delegation", decision)
    if (parent := call.find_agent(row.parent)) and parent.uid != call.caller.uid:
        detail = f"Your delegation to {row.name} is now {state}. {decision.detail}"
        fields = {"ref": row.delegation, "to": row.name, "state": state, "reason": decision.reason}
        notify(call, parent, "delegation", detail, wake=True, **fields)
    return names


def end_below(call: Call, parent: Member, state: DelegationState, decision: Decision, op: str) -> list[str]:
    active = list(call[DELEGATIONS].where("active_below", parent.uid).values())
    return [name for row in active for name in end(call, row, state, decision, op)]


def trace(call: Call, row: Delegation, name: str, decision: Decision | None = None) -> None:
    """Add a span to the trace in which the child was made. It holds names and ids, and nobody's text."""
    if call.broker.tracer:
        call.continue_trace(row.traceparent, name, decision)
        span = call.batch.spans[-1]
        span.set_attributes(
            {"peergate.delegation": row.delegation, "peergate.parent": row.parent, "peergate.child": row.name}
        )
        if call.traceparent:
            span.set_attribute("peergate.request_trace_id", call.traceparent[3:35])
