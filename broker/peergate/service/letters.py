"""A message between its arrival and its delivery, and how it becomes an envelope."""

from collections.abc import Container
from datetime import datetime
from hashlib import sha256
from typing import Any

from msgspec import Struct, json
from msgspec.structs import replace

from peergate.rules.frame import frame
from peergate.rules.holds import spoken_duration
from peergate.rules.inert import neutralise
from peergate.rules.mentions import mentions
from peergate.wire import subjects
from peergate.wire.envelope import Envelope

_encode = json.Encoder().encode


class Turn(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What makes a letter a post in a conversation."""

    conversation: str
    number: int
    confidence: float
    reasoning: str
    stop_proposed: bool
    low_confidence: bool


class Standing(Struct, frozen=True, kw_only=True):
    """A conversation as one reader finds it. `title` is inert, and None for a reader from whom it is withheld."""

    title: str | None
    turns_left: int
    notes: list[str]
    muted: bool = False


class Letter(Struct, frozen=True, omit_defaults=True):
    """A message exactly as it was sent, with the broker's stamps. A hold stores this."""

    id: str
    sender: str
    to: str
    text: str
    sent_at: datetime
    channel: str = subjects.DIRECT
    """The end of the inbox subject that it arrives on."""
    data: Any = None
    in_reply_to: str | None = None
    type: str | None = None
    evidence: tuple[str, ...] = ()
    requested_actions: tuple[str, ...] = ()
    depth: int = 0
    """How many replies lie between this and the message that began the exchange."""
    wake: bool = True
    expires_at: datetime | None = None
    supersedes: str | None = None
    turn: Turn | None = None
    fence: int | None = None


class Release(Struct, frozen=True):
    by: str
    at: datetime


class Parcel(Struct, eq=False):
    """A letter with the work that is done once, however many receive it. `wrap` makes one."""

    letter: Letter
    unseen: bool
    """Whether the broker has just made up its id, so that nobody can have received that before."""
    text_bytes: int
    digest: str
    data_json: bytes
    made_inert: _Inert | None = None

    @property
    def inert(self) -> _Inert:
        """Made on first use, so that a refused message costs little."""
        if self.made_inert is None:
            self.made_inert = _Inert(self.letter, self.data_json)
        return self.made_inert

    def sameness(self, sender: str, recipient: str) -> int:
        """Equal for messages that the loop guard counts as identical."""
        it = self.letter
        topic = it.to if it.to[0] == "#" else None
        content = (self.digest, self.data_json, it.in_reply_to, it.type, it.evidence, it.requested_actions)
        return hash((sender, recipient, topic, content))

    def prompt(self, release: Release | None, standing: Standing | None) -> str:
        letter, inert = self.letter, self.inert
        where = f"in {letter.to}" if letter.to[0] == "#" else ""
        notes: tuple[str, ...] = ()
        sections = inert.sections
        if release:
            age = spoken_duration((release.at - letter.sent_at).total_seconds())
            notes = (f"It was held for {age}, then released by {release.by}. A release approves nothing.",)
        if standing and letter.turn:
            where, notes = f"in the conversation {letter.turn.conversation}", (*notes, *standing.notes)
            if standing.title:
                sections += (("title for the conversation", standing.title),)
        return frame(letter.sender, inert.text, where, notes, sections)

    def envelope(
        self,
        seq: int,
        prompt: str,
        traceparent: str | None,
        release: Release | None,
        to: str,
        standing: Standing | None,
        superseded: int | None,
    ) -> bytes:
        letter, inert = self.letter, self.inert
        requires_gate = letter.type == "proposal" or letter.requested_actions != ()
        # By position: a call with more than 15 keywords goes through a dictionary, which is slower.
        envelope = Envelope(
            letter.id,
            seq,
            "peer",
            "candidate",
            letter.sender,
            letter.to,
            inert.text,
            prompt,
            letter.sent_at,
            letter.data,
            letter.in_reply_to,
            letter.type,
            inert.evidence,
            inert.requested_actions,
            requires_gate,
            inert.kinds,
            release.by if release else None,
            release.at if release else None,
            traceparent,
            letter.wake,
            letter.depth,
            to in inert.mentions,
            letter.expires_at,
            letter.supersedes,
            superseded,
        )
        if standing and (turn := letter.turn):
            envelope = replace(
                envelope,
                conversation=turn.conversation,
                title=standing.title,
                turn=turn.number,
                turns_left=standing.turns_left,
                confidence=turn.confidence,
                reasoning=inert.reasoning,
                stop_proposed=turn.stop_proposed,
                low_confidence=turn.low_confidence,
            )
        return _encode(envelope)


def wrap(letter: Letter, unseen: bool = False) -> Parcel:
    text = letter.text.encode()
    data_json = b"" if letter.data is None else _encode(letter.data)
    return Parcel(letter, unseen, len(text), sha256(text).hexdigest(), data_json)


class _Inert:
    """Every field of a letter that a model may read, neutralised."""

    evidence: tuple[str, ...] = ()
    requested_actions: tuple[str, ...] = ()
    reasoning = ""
    mentions: Container[str] = ()
    sections: tuple[tuple[str, str], ...] = ()

    def __init__(self, letter: Letter, data_json: bytes) -> None:
        self.text, self.kinds = neutralise(letter.text)
        if "@" in letter.text:
            self.mentions = mentions(letter.text)
        if letter.evidence:
            self.evidence = self._section("evidence", letter.evidence)
        if letter.requested_actions:
            self.requested_actions = self._section("requested actions, not approved", letter.requested_actions)
        if letter.turn:
            [self.reasoning] = self._section("reasoning", (letter.turn.reasoning,))
        if data_json:
            self._section("data, as JSON", (data_json.decode(),))

    def _section(self, label: str, items: tuple[str, ...]) -> tuple[str, ...]:
        inert = [neutralise(item) for item in items]
        self.kinds = tuple(dict.fromkeys([*self.kinds, *(kind for item in inert for kind in item.neutralised)]))
        self.sections += ((label, "\n".join(item.text for item in inert)),)
        return tuple(item.text for item in inert)
