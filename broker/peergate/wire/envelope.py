"""What arrives in an inbox."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct


class Envelope(Struct, frozen=True, omit_defaults=True):
    """A message from a peer. `text` is its body made inert, and `prompt` is that text framed for a model."""

    id: str
    seq: int
    origin: Literal["peer"]
    trust: Literal["candidate"]
    sender: str
    to: str
    text: str
    prompt: str
    sent_at: datetime
    data: Any = None
    in_reply_to: str | None = None
    type: str | None = None
    evidence: tuple[str, ...] = ()
    requested_actions: tuple[str, ...] = ()
    requires_gate: bool = False
    neutralised: tuple[str, ...] = ()
    released_by: str | None = None
    released_at: datetime | None = None
    traceparent: str | None = None
    wake: bool = True
    """False if it can wait for the model's next turn."""
    depth: int = 0
    """How many replies lie between this and the message that began the exchange."""
    mentioned: bool = False
    expires_at: datetime | None = None
    supersedes: str | None = None
    supersedes_seq: int | None = None
    """The unread message that this one took out of the mailbox. Drop any copy that is still queued."""
    conversation: str | None = None
    """This and the fields below are on a conversation's posts only."""
    title: str | None = None
    turn: int | None = None
    turns_left: int | None = None
    confidence: float | None = None
    reasoning: str | None = None
    stop_proposed: bool = False
    low_confidence: bool = False


class Notice(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """News from the broker. It holds no peer-written text: an `id` here is always one that the reader chose."""

    seq: int
    origin: Literal["broker"]
    kind: str
    detail: str
    sent_at: datetime
    id: str | None = None
    hold: str | None = None
    sender: str | None = None
    to: str | None = None
    state: str | None = None
    reason: str | None = None
    ref: str | None = None
    wake: bool = False
