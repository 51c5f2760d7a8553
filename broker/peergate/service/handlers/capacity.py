"""What is still taken while Redis is full: whatever frees memory, takes authority away, or finishes work."""

from typing import Any

from peergate.service.call import Call
from peergate.service.registry import GUARDS
from peergate.wire.decision import Decision, refuse
from peergate.wire.operation import Change, Operation, Query

_FULL = refuse(
    "store_full",
    "store.maxmemory",
    "The broker's store is full (Redis's maxmemory). Acknowledge mail, deny holds, or give Redis more memory.",
)

# By an operation's last word, so that a feature's own ways of ending things pass without being listed.
_DRAINING = frozenset(
    "ack release deny revoke rotate cancel close leave finish complete settle renew attest report".split()  # noqa: SIM905
)
_GROWING = frozenset({"add", "apply", "create"})


@GUARDS.add
def _refuse_growth(call: Call, operation: Operation[Any, Any], request: Query) -> Decision | None:
    if not call.state.database.full or not isinstance(request, Change):
        return None
    verb = operation.name.rpartition(".")[2]
    return None if verb in _DRAINING or (call.by_operator and verb not in _GROWING) else _FULL
