"""Bounded conversations."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from peergate.wire.errors import InvalidRequest, quote
from peergate.wire.names import Name, normalise, parse_id, parse_name
from peergate.wire.operation import Change, Operation, Query, Reply, Role
from peergate.wire.ops.messages import BROKER_OWNED, Cause, Receipt, require_text

ConversationId = Annotated[str, Meta(min_length=1, max_length=64, description="The conversation's id.")]
Confidence = Annotated[float, Meta(ge=0, le=1)]


class CloseReason(StrEnum):
    CONSENSUS = "consensus"
    DECISION_MADE = "decision-made"
    MANUAL = "manual"
    SOFT_CAP = "soft-cap"
    EXPIRED = "expired"
    ABANDONED = "abandoned"


CALLERS_REASONS = (CloseReason.CONSENSUS, CloseReason.DECISION_MADE, CloseReason.MANUAL)


def _written(text: str) -> str:
    if not text.strip():
        raise InvalidRequest("it is blank")
    return text


def _callers_reason(text: str) -> str:
    if text not in CALLERS_REASONS:
        problem = "is the broker's own reason" if text in tuple(CloseReason) else "is not a reason"
        raise InvalidRequest(f"{quote(text)} {problem}: give one of {', '.join(CALLERS_REASONS)}")
    return text


class Start(Change, frozen=True, kw_only=True):
    participants: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=1000, description="The other agents.")]
    title: Annotated[str, Meta(max_length=500, description="The question or decision that it is about.")]
    max_turns: Annotated[int, Meta(ge=1, description="The budget of posts, everyone's together.")] = 3
    expected_confidence: Annotated[Confidence, Meta(description="A post below this is marked.")] = 0.85
    caused_by: Cause | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "participants", lambda names: tuple(dict.fromkeys(map(parse_name, names))))
        normalise(self, "title", _written)
        normalise(self, "caused_by", parse_id)


class InConversation(Change, frozen=True, kw_only=True):
    conversation: ConversationId


class Post(InConversation, frozen=True, kw_only=True):
    text: Annotated[str, Meta(description="The post. `@name` reaches a participant who has muted it.")]
    confidence: Annotated[Confidence, Meta(description="How sure you are of it, from 0 to 1.")]
    reasoning: Annotated[str, Meta(max_length=4000, description="One line on why you are that sure.")]
    stop_proposed: Annotated[bool, Meta(description="True if this makes or accepts a decision.")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_text(self.text)
        normalise(self, "reasoning", _written)


class Add(InConversation, frozen=True, kw_only=True):
    agent: Name

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "agent", parse_name)


class Mute(InConversation, frozen=True, kw_only=True):
    muted: Annotated[bool, Meta(description="False to hear it again.")] = True


class Close(InConversation, frozen=True, kw_only=True):
    reason: Annotated[str, Meta(extra_json_schema={"enum": [str(reason) for reason in CALLERS_REASONS]})]

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "reason", _callers_reason)


class Show(Query, frozen=True, kw_only=True):
    conversation: ConversationId
    after: Annotated[int, Meta(ge=0, description="Only the posts after this turn.")] = 0


class ListConversations(Query, frozen=True, kw_only=True):
    open_only: bool = False
    prefix: Annotated[str, Meta(max_length=64, description="The start of an id.")] = ""
    after: Annotated[ConversationId, Meta(description="The last id of the page before.")] | None = None
    limit: Annotated[int, Meta(ge=1, le=200)] = 100


class Summary(Reply, frozen=True, kw_only=True):
    """A conversation as the caller may see it. `title` is inert, and absent if its writer's mail is held or refused."""

    conversation: str
    kind: str
    state: str
    started_by: str
    started_at: datetime
    participants: list[str]
    max_turns: int
    turns_used: int
    turns_left: int
    expected_confidence: float
    advice: str
    title: str | None = None
    muted: bool = False
    closed_at: datetime | None = None
    closed_by: str | None = None
    close_reason: CloseReason | None = None


class Said(Reply, frozen=True, kw_only=True):
    """A post in a transcript. `text` and `reasoning` are inert, and `prompt` frames them for a model."""

    turn: int
    id: str
    sender: str
    text: str
    confidence: float
    reasoning: str
    sent_at: datetime
    prompt: str = ""
    stop_proposed: bool = False
    low_confidence: bool = False
    neutralised: tuple[str, ...] = ()


class Transcript(Summary, frozen=True, kw_only=True):
    """`withheld` counts the posts that never passed the caller's gate. If `more`, ask after the last post's turn."""

    posts: list[Said]
    withheld: int
    more: bool


class Summaries(Reply, frozen=True, kw_only=True):
    conversations: list[Summary]
    more: bool


class Posted(Receipt, frozen=True, kw_only=True):
    """The outcome is the best that any participant got. `detail` ends with what to do next."""

    turn: int | None = None
    turns_left: int | None = None
    low_confidence: bool = False
    close_reason: CloseReason | None = None


START = Operation("conversation.start", Start, Summary, Role.AGENT, "Start a conversation with a budget of turns.")
POST = Operation("conversation.post", Post, Posted, Role.AGENT, "Take a turn in a conversation.", owned=BROKER_OWNED)
ADD = Operation("conversation.add", Add, Summary, Role.AGENT, "Add a participant, who sees the posts from now on.")
MUTE = Operation(
    "conversation.mute", Mute, Summary, Role.AGENT, "Keep a conversation's posts out of your inbox, mentions aside."
)
CLOSE = Operation("conversation.close", Close, Summary, Role.ANYONE, "Close a conversation. That grants nothing.")
SHOW = Operation("conversation.show", Show, Transcript, Role.ANYONE, "Read a conversation and its posts.")
LIST = Operation(
    "conversation.list", ListConversations, Summaries, Role.ANYONE, "List the caller's conversations, newest first."
)
