"""A scope's lease: one writer at a time."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from peergate.wire.decision import Decision
from peergate.wire.names import Name, normalise, parse_name
from peergate.wire.operation import Change, Operation, Reply, Role
from peergate.wire.scope_names import Scope, parse_scope

Fence = Annotated[int, Meta(ge=0, lt=2**53)]
LeaseMs = Annotated[int, Meta(ge=1000, le=86_400_000)]
Token = Annotated[str, Meta(min_length=1, max_length=64)]

DEFAULT_LEASE_MS = 30_000
TICKET_S = 5
"""A place in a scope's queue is lost unless the claim is repeated within this time."""


class Scoped(Change, frozen=True, kw_only=True):
    scope: Scope

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "scope", parse_scope)


class Claim(Scoped, frozen=True, kw_only=True):
    """With a `ticket` of the caller's choosing, a claim that must wait joins the queue: repeat it within 5 seconds.

    `holding` gives the fences of this process's leases on enclosing or enclosed scopes, which then do not conflict.
    """

    ttl_ms: LeaseMs = DEFAULT_LEASE_MS
    ticket: Token | None = None
    holding: Annotated[tuple[Fence, ...], Meta(max_length=256)] = ()


class Fenced(Scoped, frozen=True, kw_only=True):
    fence: Fence


class Renew(Fenced, frozen=True, kw_only=True):
    ttl_ms: LeaseMs | None = None


class LeaveQueue(Scoped, frozen=True, kw_only=True):
    ticket: Token


class Handover(Fenced, frozen=True, kw_only=True):
    """The scope is kept for `to` for `ttl_ms`. The first of its processes to claim it gets the lease."""

    to: Name
    ttl_ms: LeaseMs = DEFAULT_LEASE_MS

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "to", parse_name)


class Takeover(Scoped, frozen=True, kw_only=True):
    """With `to`, the scope is kept for that agent for `ttl_ms`, and it replaces the configured owner, if any."""

    to: Name | None = None
    ttl_ms: LeaseMs = DEFAULT_LEASE_MS

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "to", parse_name)


class Lease(Reply, frozen=True, kw_only=True):
    """`offered`: handed over, and not yet claimed. `implicit`: taken by `scope.guard`. Only operators see `fence`."""

    scope: str
    holder: str
    ttl_ms: int
    expires_at: datetime
    fence: int = 0
    root: str | None = None
    offered: bool = False
    implicit: bool = False


class LeaseDecision(Decision, frozen=True, kw_only=True, omit_defaults=False):
    """Only the holder is told the fence. `would_block` is the reason that an observing policy did not enforce."""

    scope: str | None = None
    fence: int | None = None
    holder: str | None = None
    owner: str | None = None
    expires_at: datetime | None = None
    would_block: str | None = None


CLAIM = Operation("scope.claim", Claim, LeaseDecision, Role.AGENT, "Take a scope's lease, if nobody has it.")
RENEW = Operation("scope.renew", Renew, LeaseDecision, Role.AGENT, "Extend a live lease.", needs_id=False)
RELEASE_SCOPE = Operation("scope.release", Fenced, LeaseDecision, Role.AGENT, "Give a lease up.", needs_id=False)
LEAVE_QUEUE = Operation("scope.leave", LeaveQueue, Decision, Role.AGENT, "Stop waiting for a lease.", needs_id=False)
HANDOVER = Operation("scope.handover", Handover, LeaseDecision, Role.AGENT, "Pass a live lease to another agent.")
TAKEOVER = Operation(
    "scope.takeover", Takeover, LeaseDecision, Role.OPERATOR, "End the leases on a scope, and tell their holders."
)
