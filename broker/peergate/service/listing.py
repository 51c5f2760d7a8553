"""Showing agents who else exists, subject to the listing switch."""

from itertools import islice

from peergate.service.call import Call
from peergate.service.members import MEMBERS, Member
from peergate.service.settings import may_list
from peergate.wire.errors import Forbidden
from peergate.wire.ops.identity import ListNames


def check_listing(call: Call) -> None:
    if not call.by_operator and not may_list(call, call.caller):
        raise Forbidden("listing agents is switched off for this agent")


def page_of_agents(call: Call, request: ListNames) -> tuple[list[Member], bool]:
    """The agents, by name, and whether more follow."""
    check_listing(call)
    later = (member for member in call[MEMBERS].after(request.after) if member.role == "agent")
    agents = list(islice(later, request.limit + 1))
    return agents[: request.limit], len(agents) > request.limit
