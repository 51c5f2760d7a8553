"""The stored delegations: each agent's chain up to its root, and how a delegation ends."""

from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from peergate.rules.budget import Purse
from peergate.rules.delegation import BELOW, Delegation
from peergate.service import membership
from peergate.service.call import Call
from peergate.service.chores import Items, emptying
from peergate.service.departures import DEPARTURES, Departure
from peergate.service.members import MEMBERS, Member
from peergate.service.notices import notify
from peergate.store.cold import ColdTable
from peergate.store.tables import Table
from peergate.store.views import ordered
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
        "under": lambda row: row.under,
        "root": lambda row: row.above[-1],
    },
    due=lambda row: row.kept_until or row.deadline,
)
OLDEST_FIRST = ordered(DELEGATIONS, lambda row: (row.created_at, row.delegation))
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
    found = [top]
    for row in found:
        found.extend(call[DELEGATIONS].where("under", row.delegation).values())
    return sorted(found, key=lambda row: row.created_at)


def dismiss(call: Call, member: Member, state: DelegationState, decision: Decision, op: str) -> None:
    """Cut off a member and all below it, and begin to remove them. Await `gone` before saying that it is done."""
    if not DEPARTURES.progress(call, member.name):
        DEPARTURES.start(call, member.name, Departure(state=state, decision=decision, op=op, by=call.caller.name))


async def gone(call: Call, name: str) -> None:
    await DEPARTURES.finish(call, name)
    await call.broker.revocations.push()


@DEPARTURES.steps
def _take_out(call: Call, name: str, departure: Departure) -> Items:
    """From the leaves up, so that whoever remains between two steps still has its whole chain."""
    member = call[MEMBERS][name]
    for row in emptying(call[DELEGATIONS], "active_below", member.uid):
        own = DEPARTURES.progress(call, row.name)
        yield from _take_out(call, row.name, own or replace(departure, state=BELOW[departure.state]))
        yield
    for clear_up in membership.ON_LEAVING:
        yield from clear_up(call, member)
    dropped = membership.remove(call, member)
    DEPARTURES.end(call, name)
    if given := given_to(call, member):
        _end(call, given, departure, dropped)


def _end(call: Call, row: Delegation, departure: Departure, dropped: int) -> None:
    state, decision = departure.state, departure.decision
    # Its credential's revocation is remembered until the deadline, so it counts against the tree's limit until then.
    ended = replace(row, state=state, ended_at=call.now, ended_by=departure.by, kept_until=row.deadline + KEPT)
    call[DELEGATIONS].put(row.delegation, ended)
    facts = {"state": state, "unread_dropped": dropped}
    call.audit(decision, op=departure.op, sender=row.parent, to=row.name, ref=row.delegation, facts=facts)
    trace(call, row, f"{state} delegation", decision)
    if (parent := call.find_agent(row.parent)) and parent.name != departure.by:
        detail = f"Your delegation to {row.name} is now {state}. {decision.detail}"
        fields = {"ref": row.delegation, "to": row.name, "state": state, "reason": decision.reason}
        notify(call, parent, "delegation", detail, wake=True, **fields)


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
