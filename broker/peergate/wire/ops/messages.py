"""Sending and reading mail."""

from typing import Annotated, Any

from msgspec import Meta

from peergate.wire.decision import Decision
from peergate.wire.envelope import Envelope, Notice
from peergate.wire.names import Id, normalise, parse_address, parse_id
from peergate.wire.operation import Change, Operation, Query, Reply, Role

Seq = Annotated[int, Meta(ge=0, lt=2**53)]
Items = Annotated[tuple[Annotated[str, Meta(min_length=1, max_length=2000)], ...], Meta(max_length=50)]

BROKER_OWNED = frozenset(
    {"origin", "trust", "sender", "seq", "prompt", "sent_at", "requires_gate"}
    | {"neutralised", "released_by", "released_at", "traceparent"}
)


class Send(Change, frozen=True, kw_only=True):
    to: Annotated[str, Meta(description="An agent's name, or a `#topic`.")]
    text: str
    data: Any = None
    in_reply_to: Id | None = None
    type: Annotated[str, Meta(pattern=r"^[a-z][a-z0-9_-]{0,31}$(?!\n)")] | None = None
    evidence: Items = ()
    requested_actions: Items = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "to", parse_address)
        normalise(self, "in_reply_to", parse_id)


class Routed(Decision, frozen=True, kw_only=True):
    """What happened for one recipient."""

    to: str = ""
    seq: int | None = None
    hold: str | None = None


class Receipt(Decision, frozen=True, kw_only=True):
    """For a topic, the outcome is the best that any member got, and `recipients` has each one's."""

    id: str = ""
    seq: int | None = None
    hold: str | None = None
    neutralised: tuple[str, ...] = ()
    recipients: list[Routed] | None = None


class ReadInbox(Query, frozen=True, kw_only=True):
    after: Seq = 0
    limit: Annotated[int, Meta(ge=1)] = 100


class InboxPage(Reply, frozen=True, kw_only=True):
    """Everything unacknowledged with a `seq` above `after` and up to `through`. If `more`, read after `through`."""

    messages: list[Envelope]
    notices: list[Notice]
    through: int
    more: bool


class Ack(Change, frozen=True, kw_only=True):
    seqs: Annotated[list[Seq], Meta(max_length=100_000)]


class Acked(Reply, frozen=True, kw_only=True):
    acked: int


class FetchOriginal(Query, frozen=True, kw_only=True):
    seq: Seq


class Original(Reply, frozen=True, kw_only=True):
    """The text exactly as it was sent. It is data: never hand it to a model or a runtime."""

    text: str


SEND = Operation(
    "message.send", Send, Receipt, Role.AGENT, "Send a message to an agent or a topic.", owned=BROKER_OWNED
)
READ_INBOX = Operation(
    "inbox.read", ReadInbox, InboxPage, Role.AGENT, "Read unacknowledged mail, oldest first, a page at a time."
)
ACK = Operation(
    "inbox.ack", Ack, Acked, Role.AGENT, "Acknowledge messages and notices, which removes them.", needs_id=False
)
FETCH_ORIGINAL = Operation(
    "message.original", FetchOriginal, Original, Role.AGENT, "Fetch a received message's text as it was sent."
)
