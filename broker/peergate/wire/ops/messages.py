"""Sending and reading mail."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from msgspec import Meta
from msgspec.structs import replace

from peergate.wire.decision import Decision
from peergate.wire.envelope import Envelope, Notice
from peergate.wire.errors import InvalidRequest
from peergate.wire.names import normalise, parse_address, parse_id
from peergate.wire.operation import Change, Operation, Query, Reply, Role
from peergate.wire.ops.limits import Seconds

Seq = Annotated[int, Meta(ge=0, lt=2**53)]
Items = Annotated[tuple[Annotated[str, Meta(min_length=1, max_length=2000)], ...], Meta(max_length=50)]

Cause = Annotated[
    str, Meta(description="The `id` of a received message that led to this. Only the loop guard sees it.")
]
ThreadKind = Literal["conversation", "topic", "direct"]

BROKER_OWNED = frozenset(
    {"origin", "trust", "sender", "seq", "prompt", "sent_at", "requires_gate"}
    | {"neutralised", "released_by", "released_at", "traceparent"}
    | {"depth", "mentioned", "supersedes_seq", "turn", "turns_left", "low_confidence"}
)


def require_text(text: object) -> None:
    """Bytes, such as a command's output, would be encoded as base64 and arrive as that."""
    if not isinstance(text, str):
        raise InvalidRequest(f"`text` must be a string, not {type(text).__name__}", hint="Decode bytes first.")


class Send(Change, frozen=True, kw_only=True):
    to: Annotated[str, Meta(description="An agent's name, or a `#topic`.")]
    text: Annotated[str, Meta(description="The message. `@name` mentions a recipient.")]
    data: Annotated[Any, Meta(description="Any JSON to go with the text.")] = None
    in_reply_to: Annotated[str, Meta(description="The `id` of the received message that this answers.")] | None = None
    caused_by: Cause | None = None
    type: Annotated[str, Meta(pattern=r"^[a-z][a-z0-9_-]{0,31}$(?!\n)")] | None = None
    evidence: Items = ()
    requested_actions: Items = ()
    expires_in_s: Annotated[Seconds, Meta(description="Withdraw it if it is still unread after this long.")] | None = (
        None
    )
    supersedes: Annotated[str, Meta(description="The `id` of your earlier message, withdrawn if unread.")] | None = None
    wake: Annotated[bool, Meta(description="False if it is not worth waking the recipient for.")] = True
    fence: (
        Annotated[Seq, Meta(description="The fence of your lease, for a topic that is a protected scope.")] | None
    ) = None

    def __post_init__(self) -> None:
        Change.__post_init__(self)
        normalise(self, "to", parse_address)
        require_text(self.text)
        if self.in_reply_to is not None or self.caused_by is not None or self.supersedes is not None:
            for field in ("in_reply_to", "caused_by", "supersedes"):
                normalise(self, field, parse_id)

    def content(self) -> Self:
        # Clients fill in `caused_by` from whatever message is in hand, which may differ at a retry.
        return replace(self, caused_by=None) if self.caused_by else self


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
    busy: bool = False
    """The recipient is at work, and has `unread` messages waiting, this one included."""
    unread: int | None = None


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


class Triage(Query, frozen=True, kw_only=True):
    after: Seq = 0


class Thread(Reply, frozen=True, kw_only=True):
    """The unread mail of one conversation, topic or direct sender. `name` is its id, `#topic` or name."""

    kind: ThreadKind
    name: str
    unread: int
    mentions: int
    seqs: list[int]
    senders: list[str]
    latest_at: datetime
    muted: bool = False

    @property
    def urgency(self) -> tuple[bool, bool, int]:
        return self.mentions > 0, not self.muted, self.seqs[-1]


class Threads(Reply, frozen=True, kw_only=True):
    """Threads with mentions come first, then the newest. It holds no peer's text. If `more`, ask after `through`."""

    threads: list[Thread]
    notices: int
    through: int
    more: bool


TRIAGE = Operation("inbox.triage", Triage, Threads, Role.AGENT, "Count unread mail by conversation, mentions first.")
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
