"""Freezes, and the guard that applies them to every operation."""

from typing import Any

from peergate.service.call import Call
from peergate.service.capabilities import lineage
from peergate.service.members import Member
from peergate.service.registry import GUARDS
from peergate.store.tables import Table
from peergate.wire.decision import Decision, refuse
from peergate.wire.operation import Change, Operation, Query
from peergate.wire.ops.freezes import Freeze, FreezeKind
from peergate.wire.scope_names import most_specific

FREEZES = Table("freezes", Freeze, indexes={"kind": lambda freeze: freeze.kind})

ALLOWED_WHILE_FROZEN = {
    # Acknowledging, reporting an outcome, and giving something up.
    *("inbox.ack", "agent.report", "adapter.attest", "inbound.set", "switches.set", "topic.leave"),
    *("scope.complete", "scope.release", "scope.leave", "action.finish", "proposal.withdraw"),
    *("delegation.finish", "delegation.cancel"),
    # These refuse a frozen caller themselves, with their own reply's fields.
    *("message.send", "scope.claim", "scope.renew", "scope.reserve", "scope.guard", "scope.probe"),
}
"""An agent's every other change is refused, so a new operation is frozen unless it is added here."""


def freeze_key(kind: FreezeKind, target: str) -> str:
    return f"{kind} {target}"


def frozen(call: Call, agent: Member) -> Decision | None:
    """The refusal, if the tenant, this agent or an agent above it is frozen."""
    freezes = call[FREEZES]
    if freezes.empty:
        return None
    if freezes.where("kind", "tenant"):
        return refuse("frozen", "freeze.tenant", "An operator has frozen the whole tenant.")
    for member in lineage(call, agent):
        if freeze_key("agent", member.name) in freezes:
            return refuse("frozen", "freeze.agent", f"An operator has frozen {member.name}.")
    return None


def scope_freeze(call: Call, scope: str) -> Freeze | None:
    """A scope's freeze covers everything inside it, whatever policies lie between."""
    freezes = call[FREEZES]
    return None if freezes.empty else most_specific(scope, lambda name: freezes.get(freeze_key("scope", name)))


@GUARDS.add
def _stop_changes(call: Call, operation: Operation[Any, Any], request: Query) -> Decision | None:
    if operation.name in ALLOWED_WHILE_FROZEN or call.by_operator or not isinstance(request, Change):
        return None
    return frozen(call, call.caller)
