"""The tenant's live policy."""

from peergate.rules.policy import ReadyPolicy
from peergate.service.call import Call
from peergate.store.state import Slot
from peergate.store.tables import Table
from peergate.wire.ops.policy import LivePolicy, Policy

POLICY = Table("policy", LivePolicy)

_DEFAULT = LivePolicy(policy=Policy(), version=0)
_READY = Slot(lambda _: [ReadyPolicy(_DEFAULT.policy)])


def stored_policy(call: Call) -> LivePolicy:
    return call[POLICY].get("tenant") or _DEFAULT


def live_policy(call: Call) -> ReadyPolicy:
    policy, ready = stored_policy(call).policy, call[_READY]
    if ready[0].settings is not policy:
        ready[0] = ReadyPolicy(policy)
    return ready[0]
