"""The names that `import peergate` offers."""

from peergate.client.agent import Agent
from peergate.client.mail import Message
from peergate.client.operator import Operator
from peergate.client.session import connect, operate
from peergate.wire.decision import Decision, Outcome
from peergate.wire.envelope import Envelope, Notice
from peergate.wire.errors import Conflict, Forbidden, InvalidRequest, NotFound, PeergateError, Revoked, Unavailable
from peergate.wire.ops.messages import Receipt

__all__ = [
    "Agent",
    "Conflict",
    "Decision",
    "Envelope",
    "Forbidden",
    "InvalidRequest",
    "Message",
    "NotFound",
    "Notice",
    "Operator",
    "Outcome",
    "PeergateError",
    "Receipt",
    "Revoked",
    "Unavailable",
    "connect",
    "operate",
]
