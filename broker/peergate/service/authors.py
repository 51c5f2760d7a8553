"""Whose records an agent may recall. Memory is no way round the inbound decision."""

from collections.abc import Iterable, Sequence

from peergate.rules.memory import Record
from peergate.service import shelves
from peergate.service.call import Call
from peergate.service.members import Member
from peergate.service.membership import ON_REMOVED
from peergate.service.settings import PAIRS, inbound_decision
from peergate.store.tables import Table
from peergate.wire.decision import Outcome
from peergate.wire.ops.settings import Mode

DEPARTED = Table("memory_departed", Member)
"""Each revoked root whose tree's records remain, by uid, as it last was. Being revoked lifts no hold on its words."""

_OUTCOMES = {Mode.HOLD: Outcome.HELD, Mode.REFUSE: Outcome.REFUSED}


def stopped(call: Call, line: Sequence[Member], roots: Iterable[str]) -> tuple[set[str], set[str]]:
    """The names and uids of those whose mail to any agent of the line would be refused, and would be held.

    A tree's records go by its root, and by any setting for a pair that names their author or an agent above it.
    """
    found: dict[Outcome, set[str]] = {outcome: set() for outcome in Outcome}
    own = {member.name for member in line}

    def judge(author: Member) -> None:
        if author.name not in own:
            for reader in line:
                found[inbound_decision(call, author, reader).outcome].add(author.uid)

    for uid in roots:
        author = call[DEPARTED].get(uid) or call.find_agent(uid.partition("~")[0])
        if author and author.uid == uid:
            judge(author)
    for pair in (pair for name in own for pair in call[PAIRS].where("agent", name).values()):
        for outcome in (_OUTCOMES[mode] for mode in (pair.operator, pair.own) if mode in _OUTCOMES):
            if author := call.find_agent(pair.sender):
                judge(author)
            else:
                found[outcome].add(pair.sender)
    return found[Outcome.REFUSED], found[Outcome.HELD]


@ON_REMOVED.add
def _depart(call: Call, member: Member) -> None:
    if member.role == "agent" and member.uid in call[shelves.USAGE]:
        call[DEPARTED].put(member.uid, member)


@shelves.ON_CHANGED.add
def _forget(call: Call, old: Record | None, new: Record | None) -> None:
    if old and old.owners[-1] not in call[shelves.USAGE]:
        call[DEPARTED].delete(old.owners[-1])
