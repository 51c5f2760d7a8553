"""Carrying a conversation's outcome onwards. Agreement grants nothing, so it goes through the usual gates."""

from typing import Annotated

from msgspec import Meta

from peergate.wire.operation import Operation, Role
from peergate.wire.ops.actions import Action
from peergate.wire.ops.conversations import ConversationId, InConversation
from peergate.wire.ops.memory import Saved
from peergate.wire.ops.proposals import Drafted, Proposed

Outcome = Annotated[
    int, Meta(ge=1, description="The post that states the outcome. The default is the last to propose a stop.")
]


class ProposeOutcome(Drafted, frozen=True, kw_only=True):
    conversation: ConversationId
    action: Action
    turn: Outcome | None = None


class RememberOutcome(InConversation, frozen=True, kw_only=True):
    turn: Outcome | None = None
    text: Annotated[str, Meta(min_length=1, description="A summary to save in place of the post's text.")] | None = None
    share: Annotated[bool, Meta(description="Let every agent recall it, not only those who saw the post.")] = False


PROPOSE_OUTCOME = Operation(
    "conversation.propose", ProposeOutcome, Proposed, Role.AGENT, "Ask for approval of what a conversation decided."
)
REMEMBER_OUTCOME = Operation(
    "conversation.remember", RememberOutcome, Saved, Role.AGENT, "Save a conversation's outcome as a candidate memory."
)
