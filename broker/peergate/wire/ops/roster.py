"""The roster and presence."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from peergate.wire.names import Name, normalise, parse_name
from peergate.wire.operation import Change, Operation, Reply, Role
from peergate.wire.ops.identity import ListNames

# Every peer reads these with no inbound check, so they have no room for a control form.
Label = Annotated[
    str,
    Meta(
        pattern=r"^[A-Za-z0-9][A-Za-z0-9 ._-]{0,39}$(?!\n)",
        description="Up to 40 letters, digits, spaces, dots, underscores and hyphens.",
    ),
]


class Activity(StrEnum):
    IDLE = "idle"
    BUSY = "busy"
    OFFLINE = "offline"


class SetPresence(Change, frozen=True, kw_only=True):
    """`runtime` and `role` keep their values when left out."""

    state: Activity
    runtime: Label | None = None
    role: Label | None = None
    ttl_s: Annotated[float, Meta(ge=1, le=3600, description="With no report for this long, it is offline.")] = 90


class WatchIdle(Change, frozen=True, kw_only=True):
    agent: Annotated[Name, Meta(description="The agent to wait for.")]

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "agent", parse_name)


class Peer(Reply, frozen=True, kw_only=True):
    """`state`, `runtime` and `role` are the agent's own claims."""

    name: str
    state: Activity
    unread: int
    since: datetime | None = None
    runtime: str | None = None
    role: str | None = None
    parent: str | None = None


class Peers(Reply, frozen=True, kw_only=True):
    agents: list[Peer]
    more: bool


class Watching(Peer, frozen=True, kw_only=True):
    """If `waiting`, one notice will follow. Otherwise the agent is idle now, with nothing unread, and none will."""

    waiting: bool


LIST_ROSTER = Operation(
    "roster.list", ListNames, Peers, Role.ANYONE, "List the agents: idle, busy or offline, and their unread counts."
)
SET_PRESENCE = Operation(
    "presence.set", SetPresence, Reply, Role.AGENT, "Report being idle, busy or offline.", needs_id=False
)
WATCH_IDLE = Operation(
    "presence.watch", WatchIdle, Watching, Role.AGENT, "Ask for one notice when an agent next goes idle or offline."
)
