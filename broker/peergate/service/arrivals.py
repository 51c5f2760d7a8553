"""What each agent has received, so that it can refer to a message by id."""

from msgspec import Struct

from peergate.service.call import Call
from peergate.service.members import Member
from peergate.store.ids import IdTable


class Arrival(Struct, frozen=True, array_like=True):
    """A message that an agent received, remembered so that the agent can refer to it by id."""

    sender: str
    seq: int
    depth: int = 0
    traceparent: str | None = None


RECEIVED = IdTable("received", tuple[Arrival, ...])


def received_key(recipient: Member, id: str) -> str:
    return f"{recipient.uid} {id}"


def arrivals(call: Call, recipient: Member, id: str) -> tuple[Arrival, ...]:
    """Every message with this id that the agent has received. Ids are per sender, so there may be several."""
    return call[RECEIVED].get(received_key(recipient, id)) or ()


def depth_after(call: Call, *ids: str | None) -> int:
    """The depth of what the caller sends because of these. An id that matches nothing counts as a first message."""
    return 1 + max((each.depth for id in ids if id for each in arrivals(call, call.caller, id)), default=0)
