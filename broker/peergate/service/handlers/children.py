"""What binds a child at every use: its own delegation, and all that binds each agent above it."""

from typing import Any

from peergate.rules import inbound
from peergate.rules.deeds import Deed, has_tool, within
from peergate.rules.delegation import apart
from peergate.service import delegations, gate, mail
from peergate.service.call import Call
from peergate.service.delegations import Link
from peergate.service.members import Member
from peergate.service.registry import GUARDS
from peergate.service.settings import inbound_decision, settings_of
from peergate.wire.decision import Decision, refuse, strictness
from peergate.wire.names import EVERYONE
from peergate.wire.operation import Change, Operation, Query

_TOO_LATE = refuse("deadline_passed", "delegation.deadline", "This delegation's deadline has passed.")


@GUARDS.add
def _in_time(call: Call, operation: Operation[Any, Any], request: Query) -> Decision | None:
    """A timer ends a late child, but timers can queue. No child's deadline is later than its parent's."""
    child = call.caller
    if child.parent is None:
        return None
    if child.expires_at and child.expires_at <= call.now:
        return _TOO_LATE
    if call.broker.tracer and operation.needs_id and isinstance(request, Change):
        row = delegations.given_to(call, child)
        assert row
        delegations.trace(call, row, f"delegated {operation.name}")
    return None


@gate.BOUNDS.add
def _given(call: Call, executor: Member, deed: Deed) -> Decision | None:
    if executor.parent is None:
        return None
    for member, given in delegations.chain(call, executor):
        if given and not has_tool(given.tools, deed.tool):
            return refuse("tool_not_delegated", "delegation.tools", f"{member.name} was not given this tool.")
        if given and given.objects is not None and not (within(deed, given.objects) or _touches_nothing(deed)):
            detail = f"The action is not certainly within the objects that {member.name} was given."
            return refuse("object_not_delegated", "delegation.objects", detail)
    return None


def _touches_nothing(deed: Deed) -> bool:
    return deed.classes == ("local",) and not deed.resources


@mail.SEND_CHECKS.add
def _all_may_send(call: Call, sender: Member, to: str) -> Decision | None:
    if sender.parent is None:
        return None
    for member, given in delegations.chain(call, sender):
        if refusal := inbound.may_send(settings_of(call, member.name), settings_of(call, EVERYONE)):
            return refusal
        if to.startswith("#") and given and given.peers is not None and to not in given.peers:
            return _not_a_peer(member, to)
    return None


@mail.PAIR_CHECKS.add
def _as_for_those_above(call: Call, sender: Member, recipient: Member, to: str) -> Decision | None:
    """The strictest decision for any agent on the sender's side with any on the recipient's.

    Within one tree each side stops below the agent that they share: mail between its children never leaves it.
    """
    if sender.parent is None and recipient.parent is None:
        return None
    ours, theirs = delegations.chain(call, sender), delegations.chain(call, recipient)
    below_ours, below_theirs = apart([link.member.uid for link in ours], [link.member.uid for link in theirs])
    found = [
        inbound_decision(call, one.member, other.member)
        for one in ours[: below_ours or 1]
        for other in theirs[: below_theirs or 1]
    ]
    if below_ours and below_theirs:
        strangers = _stranger(ours[:below_ours], theirs, to), _stranger(theirs[:below_theirs], ours, to)
        found += filter(None, strangers)
    return max(found, key=strictness)


def _stranger(side: list[Link], others: list[Link], to: str) -> Decision | None:
    """A peer that is listed stands for its children too. A listed topic stands for whoever has joined it."""
    names = {to} if to.startswith("#") else set()
    names.update(link.member.name for link in others)
    for member, given in side:
        if given and given.peers is not None and names.isdisjoint(given.peers):
            return _not_a_peer(member, others[0].member.name)
    return None


def _not_a_peer(member: Member, other: str) -> Decision:
    return refuse("peer_not_delegated", "delegation.peers", f"{other} is not among the peers given to {member.name}.")
