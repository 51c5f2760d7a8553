"""Showing agents who else exists, subject to the listing switch."""

import heapq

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
    agents = call[MEMBERS].where("role", "agent")
    names = heapq.nsmallest(request.limit + 1, (name for name in agents if name > request.after))
    return [agents[name] for name in names[: request.limit]], len(names) > request.limit
