"""The operator's queue."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any

from msgspec import Meta

from peergate.wire.decision import Decision
from peergate.wire.errors import InvalidRequest
from peergate.wire.names import Id, Name, normalise, parse_name
from peergate.wire.operation import Change, Operation, Query, Reply, Role

HoldId = Annotated[str, Meta(min_length=1, max_length=64)]
BULK = 1000


class HoldState(StrEnum):
    HELD = "held"
    RELEASED = "released"
    DENIED = "denied"
    EXPIRED = "expired"
    REFUSED = "refused"
    CANCELLED = "cancelled"


class Hold(Reply, frozen=True, kw_only=True):
    """Something that waits for an operator. `id` is the sender's own; `preview` is the text's start, made inert."""

    hold: str
    kind: str
    id: str
    sender: str
    to: str
    state: HoldState
    reason: str
    rule: str
    detail: str
    preview: str
    size: int
    held_at: datetime
    expires_at: datetime
    root: str | None = None
    ref: str | None = None
    traceparent: str | None = None
    settled_at: datetime | None = None
    settled_by: str | None = None
    note: str | None = None


class ListHolds(Query, frozen=True, kw_only=True):
    """`state` may be `null` for all states. `prefix` matches the start of `hold` or of the message's `id`."""

    state: HoldState | None = HoldState.HELD
    kind: str | None = None
    sender: Name | None = None
    to: str | None = None
    message: Id | None = None
    prefix: str | None = None
    after: HoldId | None = None
    limit: Annotated[int, Meta(ge=1, le=BULK)] = BULK

    def __post_init__(self) -> None:
        normalise(self, "sender", parse_name)


class Holds(Reply, frozen=True, kw_only=True):
    """Oldest first. If `more`, ask again with `after` set to the last `hold`."""

    holds: list[Hold]
    total: int
    more: bool


class ShowHold(Query, frozen=True, kw_only=True):
    hold: HoldId


class HoldDetail(Reply, frozen=True, kw_only=True):
    """`body` is what waits, exactly as it was sent, and is gone once the hold is settled."""

    hold: Hold
    body: Any = None


class Release(Change, frozen=True, kw_only=True):
    """Give `hold` for one, or `holds` for several."""

    hold: HoldId | None = None
    holds: Annotated[tuple[HoldId, ...], Meta(max_length=BULK)] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.hold is None) == (not self.holds):
            raise InvalidRequest("give either `hold` or `holds`")


class Deny(Release, frozen=True, kw_only=True):
    note: Annotated[str, Meta(max_length=1000, description="Why, for the sender.")] | None = None


class Settled(Decision, frozen=True, kw_only=True):
    """Accepted means that the release or denial took effect. In bulk it is the worst of `results`."""

    hold: str | None = None
    state: HoldState | None = None
    results: list[Settled] | None = None


LIST_HOLDS = Operation(
    "hold.list",
    ListHolds,
    Holds,
    Role.OPERATOR,
    "List what waits for an operator, or what was settled in the last day.",
)
LIST_SENT_HOLDS = Operation(
    "hold.sent", ListHolds, Holds, Role.AGENT, "List the holds on what the caller sent, to learn what became of them."
)
SHOW_HOLD = Operation("hold.show", ShowHold, HoldDetail, Role.OPERATOR, "Read one hold in full.")
RELEASE = Operation(
    "hold.release", Release, Settled, Role.OPERATOR, "Let held messages through, if today's rules do. Approves nothing."
)
DENY = Operation("hold.deny", Deny, Settled, Role.OPERATOR, "Drop held messages and tell their senders.")
