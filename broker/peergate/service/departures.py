"""Members who are on their way out. They, and all below them, are cut off at once, and are then removed in steps."""

from msgspec import Struct

from peergate.service.call import Call
from peergate.service.chores import Chores
from peergate.service.members import MEMBERS, Member
from peergate.wire.decision import Decision, refuse
from peergate.wire.ops.delegation import DelegationState


class Departure(Struct, frozen=True, kw_only=True):
    """How the member's delegation ends, if it has one, and the `op` of that audit record."""

    state: DelegationState
    decision: Decision
    op: str
    by: str


DEPARTURES = Chores("departures", Departure)
"""By the member's name. The steps are in `delegations`."""


def cut_off(call: Call, member: Member | None) -> Decision | None:
    """The refusal, if this member or one above it is on its way out."""
    leaving = call[DEPARTURES.table]
    while member and not leaving.empty:
        if member.name in leaving:
            return refuse("revoked", "identity", f"{member.name} has been revoked.")
        member = call[MEMBERS].get(member.parent) if member.parent else None
    return None
