"""What each agent last said that it was doing."""

from datetime import datetime

from msgspec import Struct

from peergate.service.call import Call
from peergate.service.members import Member
from peergate.store.tables import Table
from peergate.wire.ops.roster import Activity


class Presence(Struct, frozen=True, kw_only=True, omit_defaults=True):
    agent: str
    state: Activity = Activity.OFFLINE
    since: datetime | None = None
    until: datetime | None = None
    runtime: str | None = None
    role: str | None = None


PRESENCE = Table("presence", Presence, due=lambda row: row.until)


def presence_of(call: Call, agent: str) -> Presence:
    return call[PRESENCE].get(agent) or Presence(agent=agent)


def is_busy(call: Call, agent: Member) -> bool:
    row = call[PRESENCE].get(agent.name)
    return row is not None and row.state is Activity.BUSY
