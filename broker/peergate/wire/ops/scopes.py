"""Scope locks: one writer at a time."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from peergate.wire.decision import Decision
from peergate.wire.errors import InvalidRequest, quote
from peergate.wire.names import normalise
from peergate.wire.operation import Change, Operation, Query, Reply, Role

Fence = Annotated[int, Meta(ge=0, lt=2**53)]
LeaseMs = Annotated[int, Meta(ge=1000, le=86_400_000)]


def parse_scope(text: str) -> str:
    scope = text.strip()
    if not (0 < len(scope) <= 256 and scope.isprintable()):
        raise InvalidRequest(f"{quote(text)} is not a scope: use 1 to 256 printable characters")
    return scope


class Scoped(Change, frozen=True, kw_only=True):
    scope: str

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "scope", parse_scope)


class Claim(Scoped, frozen=True, kw_only=True):
    ttl_ms: LeaseMs = 30_000


class Fenced(Scoped, frozen=True, kw_only=True):
    fence: Fence


class Lease(Reply, frozen=True, kw_only=True):
    scope: str
    holder: str
    fence: int
    ttl_ms: int
    expires_at: datetime


class LeaseDecision(Decision, frozen=True, kw_only=True):
    """Only the holder is told the fence."""

    fence: int | None = None
    holder: str | None = None
    expires_at: datetime | None = None


class Leases(Reply, frozen=True, kw_only=True):
    leases: list[Lease]


CLAIM = Operation("scope.claim", Claim, LeaseDecision, Role.AGENT, "Take a scope's lease, if nobody has it.")
RENEW = Operation("scope.renew", Fenced, LeaseDecision, Role.AGENT, "Extend a live lease.")
RELEASE_SCOPE = Operation("scope.release", Fenced, LeaseDecision, Role.AGENT, "Give a lease up.")
LIST_SCOPES = Operation("scope.list", Query, Leases, Role.OPERATOR, "List the live leases.")
