"""Bounded conversations."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from peergate.client.asking import Asking
from peergate.client.base import Client, several
from peergate.wire.ops import conversations as ops
from peergate.wire.ops import outcomes
from peergate.wire.ops.actions import Action
from peergate.wire.ops.conversations import Posted, Summary, Transcript
from peergate.wire.ops.memory import Saved
from peergate.wire.ops.proposals import Proposed


class ConversationReader(Client):
    """What participants and operators both may do."""

    async def conversations(self, *, open_only: bool = False, prefix: str = "") -> list[Summary]:
        """Newest first. An agent gets its own, and an operator the tenant's."""
        found: list[Summary] = []
        while True:
            after = found[-1].conversation if found else None
            page = await self.call(ops.LIST, ops.ListConversations(open_only=open_only, prefix=prefix, after=after))
            found += page.conversations
            if not page.more:
                return found

    async def transcript(self, conversation: str) -> Transcript:
        """The conversation with every post that the caller may see."""
        posts: list[ops.Said] = []
        while True:
            page = await self.call(ops.SHOW, ops.Show(conversation=conversation, after=posts[-1].turn if posts else 0))
            posts += page.posts
            if not page.more:
                return replace(page, posts=posts)

    async def close_conversation(self, conversation: str, reason: str) -> Summary:
        """`reason` is `consensus`, `decision-made` or `manual`. None of them grants anything."""
        return await self.call(ops.CLOSE, ops.Close(conversation=conversation, reason=reason))


class Conversations(ConversationReader, Asking):
    async def start_conversation(
        self, participants: str | Sequence[str], title: str, *, max_turns: int = 3, expected_confidence: float = 0.85
    ) -> Summary:
        """Open a conversation with other agents. They hear of it with the first post."""
        request = ops.Start(
            participants=several(participants),
            title=title,
            max_turns=max_turns,
            expected_confidence=expected_confidence,
            caused_by=self._cause(),
        )
        return await self.call(ops.START, request)

    async def post(
        self,
        conversation: str,
        text: str,
        *,
        confidence: float,
        reasoning: str,
        stop_proposed: bool = False,
        id: str | None = None,
    ) -> Posted:
        """Take a turn. The receipt says how many remain, and what to do next."""
        request = ops.Post(
            conversation=conversation,
            text=text,
            confidence=confidence,
            reasoning=reasoning,
            stop_proposed=stop_proposed,
            id=id,
        )
        return await self.call(ops.POST, request)

    async def add_participant(self, conversation: str, agent: str) -> Summary:
        return await self.call(ops.ADD, ops.Add(conversation=conversation, agent=agent))

    async def mute(self, conversation: str, *, muted: bool = True) -> Summary:
        """Keep its posts out of the inbox, unless they mention this agent. They stay in the transcript."""
        return await self.call(ops.MUTE, ops.Mute(conversation=conversation, muted=muted))

    async def propose_outcome(
        self, conversation: str, tool: str, args: Mapping[str, Any] | None = None, **fields: Any
    ) -> Proposed:
        """Ask for approval of one exact action that it decided on. `fields` are those of `ProposeOutcome`."""
        request = outcomes.ProposeOutcome(conversation=conversation, action=Action(tool, dict(args or {})), **fields)
        return await self.call(outcomes.PROPOSE_OUTCOME, request)

    async def remember_outcome(
        self, conversation: str, text: str | None = None, *, turn: int | None = None, share: bool = False
    ) -> Saved:
        """Save its outcome, or a summary of it, as a candidate memory for those who saw it."""
        request = outcomes.RememberOutcome(conversation=conversation, text=text, turn=turn, share=share)
        return await self.call(outcomes.REMEMBER_OUTCOME, request)
