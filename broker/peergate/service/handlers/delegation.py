"""Making a child, spending, and the ways in which a delegation ends."""

import secrets
from datetime import timedelta
from decimal import Decimal
from typing import Any

from msgspec import json
from msgspec.structs import replace

from peergate.rules import budget, recall
from peergate.rules.deeds import has_tool, label
from peergate.rules.delegation import Covers, Delegation, Patterns, covering_objects, intersect, listed
from peergate.rules.inert import neutralise
from peergate.rules.limits import check_size, passed
from peergate.rules.memory import Record
from peergate.rules.resources import pattern
from peergate.service import delegations, membership, memories, rights, runs
from peergate.service.call import Call
from peergate.service.delegations import DELEGATIONS, KEPT, RESULTS, SPENT, TASKS, Link
from peergate.service.departures import DEPARTURES, cut_off
from peergate.service.members import Member, creds_text
from peergate.service.registry import finishes, handles, when_due
from peergate.wire.decision import Decision, accept, refuse
from peergate.wire.errors import Forbidden
from peergate.wire.ops import delegation as ops
from peergate.wire.ops.actions import RunState
from peergate.wire.ops.delegation import Cancelled, CheckedClaim, Delegated, DelegationState, Finished, Spent, Task


@handles(ops.DELEGATE)
def delegate(call: Call, request: ops.Delegate) -> Delegated:
    task, parent = request.task, call.caller
    assert isinstance(task, Task)
    links = delegations.chain(call, parent)
    if refusal := _too_many(call, links) or _too_large(call, task.instructions, task.data):
        return Delegated.of(refusal)

    handed = list(memories.eligible(call, parent, request.memory or ()).values())
    if (size := sum(len(record.text.encode()) for record in handed)) > call.limits.text_bytes:
        what = f"The records to hand over come to {size:,} bytes"
        return Delegated.of(passed("text_too_large", "text_bytes", call.limits, what))

    row = _narrowed(call, request, links, handed)
    child = membership.admit(
        call,
        row.name,
        "agent",
        permission_mode=parent.permission_mode,
        host=parent.host,
        tools=row.tools,
        budget=row.budget,
        parent=parent.name,
        root=row.root,
        expires_at=row.deadline,
    )
    row = replace(row, uid=child.uid)
    call[DELEGATIONS].put(row.delegation, row)
    call[TASKS].put(row.delegation, task)

    withheld = _withheld(request, row)
    detail = f"It was not given all the {' and '.join(withheld)} asked for." if withheld else "It has what was asked."
    decision = accept("narrowed" if withheld else "delegated", "delegation", detail)
    facts = {"tools": len(row.tools), "depth": len(links), "budget": row.budget, "withheld": list(withheld)}
    call.audit(decision, sender=parent.name, to=row.name, ref=row.delegation, facts=facts | {"deadline": row.deadline})
    delegations.trace(call, row, "delegate", decision)
    return Delegated.of(
        decision,
        delegation=row.delegation,
        name=row.name,
        serial=child.serial,
        tools=row.tools,
        objects=row.objects,
        peers=row.peers,
        memory=row.memory,
        budget=budget.remaining(delegations.purses(call, [Link(child, row), *links])),
        deadline=row.deadline,
        withheld=withheld or None,
    )


@finishes(ops.DELEGATE)
async def _with_creds(call: Call, reply: Delegated) -> Delegated:
    creds = creds_text(call.broker.authority, call.tenant, reply.name, "agent", reply.serial, reply.deadline)
    return replace(reply, creds=creds)


def _too_many(call: Call, links: list[Link]) -> Decision | None:
    rows, limits = call[DELEGATIONS], call.limits
    if len(links) > limits.delegation_depth:
        return passed("too_deep", "delegation_depth", limits, f"The child would be {len(links)} below its root")
    if (live := len(rows.where("active_below", call.caller.uid))) >= limits.delegation_children:
        return passed("too_many_children", "delegation_children", limits, f"You have {live:,} live children")
    if (kept := len(rows.where("root", links[-1].member.uid))) >= limits.delegations_per_tree:
        return passed("too_many_delegations", "delegations_per_tree", limits, f"Your tree has lately made {kept:,}")
    return None


def _too_large(call: Call, text: str, data: Any) -> Decision | None:
    return check_size(len(text.encode()), data, 0 if data is None else len(json.encode(data)), call.limits)


def _narrowed(call: Call, request: ops.Delegate, links: list[Link], handed: list[Record]) -> Delegation:
    """The request, less whatever the parent does not have now."""
    parent, root, above = call.caller, links[-1].member, links[0].given
    for text in request.objects or ():
        pattern(text)
    purpose = memories.confined_to(links) or request.purpose
    memory = (record.memory for record in handed if purpose is None or record.purpose in (None, purpose))
    deadline = call.now + timedelta(seconds=min(request.ttl_s, call.limits.delegation_ttl_s))
    id = secrets.token_hex(8)
    return Delegation(
        delegation=id,
        name=f"{root.name[:50]}-{id[:10]}",
        uid="",
        parent=parent.name,
        root=root.name,
        above=tuple(link.member.uid for link in links),
        under=above.delegation if above else None,
        state=DelegationState.ACTIVE,
        created_at=call.now,
        deadline=min(deadline, above.deadline) if above else deadline,
        tools=rights.tools(call, links, request.tools),
        objects=intersect(request.objects, rights.objects(links), covering_objects()),
        peers=intersect(request.peers, rights.peers(links), listed),
        memory=None if request.memory is None else tuple(dict.fromkeys(memory)),
        purpose=purpose,
        budget=request.budget,
        # A whole tree shares the trace in which its first child was made.
        traceparent=(above and above.traceparent) or call.traceparent,
    )


def _withheld(request: ops.Delegate, row: Delegation) -> dict[str, tuple[str, ...]]:
    def lacking(asked: Patterns, given: Patterns, covers: Covers) -> tuple[str, ...]:
        return tuple(each for each in dict.fromkeys(asked or ()) if not covers(given or (), each))

    withheld = {
        "tools": lacking(request.tools, row.tools, has_tool),
        "objects": lacking(request.objects, row.objects, covering_objects()),
        "peers": lacking(request.peers, row.peers, listed),
        "memory": lacking(request.memory, row.memory, lambda ids, start: any(id.startswith(start) for id in ids)),
        "purpose": (request.purpose,) if request.purpose and request.purpose != row.purpose else (),
    }
    return {name: items for name, items in withheld.items() if items}


@handles(ops.SPEND)
def spend(call: Call, request: ops.Spend) -> Spent:
    links = delegations.chain(call, call.caller)
    decision = budget.decide(delegations.purses(call, links), request.amount)
    if decision.accepted:
        for member, given in links:
            if given:
                call[DELEGATIONS].put(given.delegation, replace(given, spent=budget.plus(given.spent, request.amount)))
            else:
                call[SPENT].put(member.uid, budget.plus(call[SPENT].get(member.uid, Decimal(0)), request.amount))
        links = delegations.chain(call, call.caller)
    purses, given = delegations.purses(call, links), links[0].given
    facts = {"amount": request.amount, "root": purses[-1].agent}
    call.audit(decision, ref=given.delegation if given else None, facts=facts)
    return Spent.of(decision, spent=float(purses[0].spent), remaining=budget.remaining(purses))


@handles(ops.FINISH_DELEGATION)
def finish(call: Call, request: ops.Finish) -> Finished:
    row = rights.own_delegation(call)
    if refusal := _too_large(call, request.summary, request.data):
        return Finished.of(refusal, delegation=row.delegation)
    workers = {each.name for each in delegations.subtree(call, row)}
    claims = tuple(_checked(call, claim, workers) for claim in request.claims)
    call[RESULTS].put(row.delegation, recall.result(row.name, request, claims))
    supported = sum(claim.supported for claim in claims)
    detail = f"The gate's records support {supported} of its {len(claims)} claims." if claims else "It has a result."
    decision = accept("finished", "delegation", detail)
    delegations.dismiss(call, call.caller, DelegationState(request.status.value), decision, call.op)
    return Finished.of(decision, delegation=row.delegation, claims=claims)


@finishes(ops.FINISH_DELEGATION)
async def _ended(call: Call, reply: Finished) -> Finished:
    # No push is awaited, since that closes the connection which this answer needs.
    await DEPARTURES.finish(call, call.caller.name)
    return reply


def _checked(call: Call, claim: ops.Claim, workers: set[str]) -> CheckedClaim:
    """Only a run of that very tool, by the child or one below it, supports a claim."""
    run = runs.find(call, claim.run) if claim.run else None
    recorded = run.state if run and run.agent in workers and run.tool == label(claim.tool) else None
    return CheckedClaim(
        tool=neutralise(claim.tool).text,
        supported=recorded is RunState.SUCCEEDED,
        run=claim.run if recorded else None,
        recorded=recorded,
    )


@handles(ops.CANCEL_DELEGATION)
def cancel(call: Call, request: ops.Cancel) -> Cancelled:
    row = delegations.find(call, request.delegation)
    if row.name == call.caller.name:
        raise Forbidden("a child cannot cancel its own delegation", hint="End it with `delegation.finish`.")
    below, leaving = delegations.subtree(call, row), DEPARTURES.progress(call, row.name)
    state = leaving.state if leaving else row.state
    ended: tuple[str, ...] = ()
    if state is DelegationState.ACTIVE:
        state, ended = DelegationState.CANCELLED, tuple(each.name for each in below if not each.ended_at)
        decision = accept("cancelled", "delegation", f"{call.caller.name} cancelled it.")
        delegations.dismiss(call, call.agent(row.name), state, decision, call.op)
    else:
        decision = accept("already_ended", "delegation", f"It was already {state}.")
        call.audit(decision, sender=row.parent, to=row.name, ref=row.delegation)
    unsettled = tuple(replace(run, state="uncertain") for each in below for run in rights.unsettled(call, each))
    return Cancelled.of(decision, delegation=row.delegation, state=state, ended=ended, unsettled=unsettled)


@finishes(ops.CANCEL_DELEGATION)
async def _cut_off(call: Call, reply: Cancelled) -> Cancelled:
    row = call[DELEGATIONS].get(reply.delegation)
    await delegations.gone(call, row.name if row else "")
    return reply


@when_due(DELEGATIONS)
def _due(call: Call, row: Delegation) -> None:
    if row.ended_at is None:
        if not cut_off(call, child := call.agent(row.name)):
            # Children often share their parent's deadline, and then go with it.
            late = [each for each, given in delegations.chain(call, child) if given and given.deadline <= call.now]
            decision = refuse("deadline_passed", "delegation.deadline", "Its deadline passed.")
            delegations.dismiss(call, late[-1], DelegationState.EXPIRED, decision, "delegation.expire")
    elif rights.unsettled(call, row):
        call[DELEGATIONS].put(row.delegation, replace(row, kept_until=call.now + KEPT))
    else:
        call[DELEGATIONS].delete(row.delegation)
        call[TASKS].delete(row.delegation)
        call[RESULTS].delete(row.delegation)


@membership.ON_REMOVED.add
def _forget(call: Call, member: Member) -> None:
    call[SPENT].delete(member.uid)
