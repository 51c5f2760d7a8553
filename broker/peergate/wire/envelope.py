"""What arrives in an inbox."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct


class Envelope(Struct, frozen=True, kw_only=True, omit_defaults=True):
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
