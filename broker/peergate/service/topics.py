"""Who has joined which topics."""

from peergate.rules.topics import matches, shelf, shelves
from peergate.service.call import Call
from peergate.service.members import Member
from peergate.store.tables import Table
from peergate.wire.ops.topics import Membership

MEMBERSHIPS = Table(
    "topics", Membership, indexes={"agent": lambda joined: joined.agent, "shelf": lambda joined: shelf(joined.topic)}
)


def audience(call: Call, topic: str) -> list[Member]:
    """Everyone but the caller who has joined a matching pattern, once each, by name."""
    names = {
        joined.agent
        for place in shelves(topic)
        for joined in call[MEMBERSHIPS].where("shelf", place).values()
        if joined.topic == topic or matches(joined.topic, topic)
    }
    return [call.agent(name) for name in sorted(names - {call.caller.name})]
