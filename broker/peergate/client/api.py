"""The names that `import peergate` offers."""

from peergate.client.actions import ActionBlocked
from peergate.client.agent import Agent
from peergate.client.asking import Answer
from peergate.client.mail import Message
from peergate.client.operator import Operator
from peergate.client.ownership import Duplicate, LeaseLost, NotAccepted, Ownership
from peergate.client.scopes import is_protected
from peergate.client.session import connect, operate
from peergate.wire.decision import Decision, Outcome
from peergate.wire.envelope import Envelope, Notice
from peergate.wire.errors import Conflict, Forbidden, InvalidRequest, NotFound, PeergateError, Revoked, Unavailable
from peergate.wire.ops.actions import Action, Begun
from peergate.wire.ops.conversations import Posted, Summary, Transcript
from peergate.wire.ops.delegation import Bundle, Delegated, DelegationState
from peergate.wire.ops.memory import Recollection, Tier
from peergate.wire.ops.messages import Receipt
from peergate.wire.ops.policy import Policy, Rule
from peergate.wire.ops.roster import Activity, Peer
from peergate.wire.scope_names import parse_scope

__all__ = [
    "Action",
    "ActionBlocked",
    "Activity",
    "Agent",
    "Answer",
    "Begun",
    "Bundle",
    "Conflict",
    "Decision",
    "Delegated",
    "DelegationState",
    "Duplicate",
    "Envelope",
    "Forbidden",
    "InvalidRequest",
    "LeaseLost",
    "Message",
    "NotAccepted",
    "NotFound",
    "Notice",
    "Operator",
    "Outcome",
    "Ownership",
    "Peer",
    "PeergateError",
    "Policy",
    "Posted",
    "Receipt",
    "Recollection",
    "Revoked",
    "Rule",
    "Summary",
    "Tier",
    "Transcript",
    "Unavailable",
    "connect",
    "is_protected",
    "operate",
    "parse_scope",
]
