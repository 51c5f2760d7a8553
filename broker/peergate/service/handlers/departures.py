"""Nothing passes to or from a member who is on its way out."""

from typing import Any

from peergate.service.call import Call
from peergate.service.departures import cut_off
from peergate.service.holds import RELEASE_CHECKS
from peergate.service.mail import PAIR_CHECKS
from peergate.service.members import Member
from peergate.service.registry import GUARDS
from peergate.wire.decision import Decision, refuse
from peergate.wire.operation import Operation, Query
from peergate.wire.ops.holds import Hold


@GUARDS.add
def _stop_requests(call: Call, operation: Operation[Any, Any], request: Query) -> Decision | None:
    return cut_off(call, call.caller)


@PAIR_CHECKS.add
def _stop_mail(call: Call, sender: Member, recipient: Member, _: str) -> Decision | None:
    if cut_off(call, recipient):
        return refuse("unknown_recipient", "recipient", f"{recipient.name} has been revoked.")
    return None


@RELEASE_CHECKS.add
def _stop_release(call: Call, held: Hold) -> Decision | None:
    return cut_off(call, call.find_agent(held.sender)) or cut_off(call, call.find_agent(held.to))
