"""Topic membership."""

from typing import Annotated

from msgspec import Meta

from peergate.wire.names import normalise, parse_topic_pattern
from peergate.wire.operation import Change, Operation, Query, Reply, Role


class TopicChange(Change, frozen=True, kw_only=True):
    topic: Annotated[str, Meta(description="Such as `#builds.ci`. `*` stands for one part and `>` for the rest.")]

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "topic", parse_topic_pattern)


class Membership(Reply, frozen=True, kw_only=True):
    agent: str
    topic: str


class Memberships(Reply, frozen=True, kw_only=True):
    memberships: list[Membership]


JOIN = Operation("topic.join", TopicChange, Membership, Role.AGENT, "Receive what is sent to a topic from now on.")
LEAVE = Operation("topic.leave", TopicChange, Membership, Role.AGENT, "Undo a `topic.join`.")
LIST_TOPICS = Operation("topic.list", Query, Memberships, Role.ANYONE, "List memberships. An agent sees its own.")
