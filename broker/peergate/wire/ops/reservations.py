"""Reserving one outbound send, and saying what became of it."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from peergate.wire.decision import Decision
from peergate.wire.names import Name, normalise, parse_name
from peergate.wire.operation import Change, Operation, Query, Reply, Role
from peergate.wire.ops.scopes import Fence, LeaseMs, Scoped, Token
from peergate.wire.scope_names import Key, Scope, parse_key, parse_scope

DEFAULT_RESERVATION_MS = 60_000


class ReservationState(StrEnum):
    RESERVED = "reserved"
    UNCERTAIN = "uncertain"
    SENT = "sent"
    FAILED = "failed"


class Result(StrEnum):
    """`failed` means that it is known not to have left, and frees the key. In doubt, say `uncertain`."""

    SENT = "sent"
    FAILED = "failed"
    UNCERTAIN = "uncertain"


class Outbound(Scoped, frozen=True, kw_only=True):
    text: Annotated[str, Meta(description="What will be sent, for the operator to read if it is held.")] = ""
    ttl_ms: Annotated[LeaseMs, Meta(description="How long until, uncompleted, it becomes uncertain.")] = (
        DEFAULT_RESERVATION_MS
    )
    runtime: Annotated[Name, Meta(description="The runtime whose attestation counts. By default, any.")] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "runtime", parse_name)


class Reserve(Outbound, frozen=True, kw_only=True):
    """If it is held and then released, repeat it with the same `key` and `text` under a new `id`."""

    fence: Fence
    key: Key
    while_leased: Annotated[bool, Meta(description="Stay in flight past `ttl_ms` for as long as the lease lasts.")] = (
        False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "key", parse_key)


class Guard(Outbound, frozen=True, kw_only=True):
    """Like `scope.reserve`, but it needs no lease, and stops nothing where the scope is unprotected or observed.

    With no `key`, only the right to write is checked. With `edit`, `key` names the send that is being changed.
    """

    fence: Fence | None = None
    key: Key | None = None
    edit: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "key", parse_key)


class SendDecision(Decision, frozen=True, kw_only=True):
    """Send only if it is accepted, and then complete `reservation`, if there is one.

    `protected` says whether an enforced policy, a lease or a freeze covers the scope. On a duplicate, `holder` is who
    has the key, and `state` is how far it got. `silent` asks the runtime to drop the send without telling its model.
    """

    scope: str | None = None
    protected: bool = False
    reservation: str | None = None
    state: ReservationState | None = None
    owner: str | None = None
    holder: str | None = None
    hold: str | None = None
    silent: bool = False
    would_block: str | None = None


class Complete(Change, frozen=True, kw_only=True):
    reservation: Token
    result: Result = Result.SENT


class Reservation(Reply, frozen=True, kw_only=True):
    """`shared`: the key is also in use in a scope beside this one, such as another thread of the channel."""

    reservation: str
    scope: str
    key: str
    agent: str
    state: ReservationState
    reserved_at: datetime
    due_at: datetime
    fence: int | None = None
    root: str | None = None
    shared: bool = False
    while_leased: bool = False


class ListReservations(Query, frozen=True, kw_only=True):
    """`scope` covers the scopes inside it. `prefix` matches the start of `reservation`."""

    scope: Scope | None = None
    state: ReservationState | None = None
    prefix: Token | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 1000

    def __post_init__(self) -> None:
        normalise(self, "scope", parse_scope)


class Reservations(Reply, frozen=True, kw_only=True):
    """The oldest, up to `limit`, of `total`."""

    reservations: list[Reservation]
    total: int


RESERVE = Operation(
    "scope.reserve", Reserve, SendDecision, Role.AGENT, "Reserve one send under a lease. A key is granted once."
)
GUARD = Operation("scope.guard", Guard, SendDecision, Role.AGENT, "Ask, as an adapter, whether a send may leave.")
COMPLETE = Operation("scope.complete", Complete, SendDecision, Role.AGENT, "Report what became of a reserved send.")
SETTLE = Operation("scope.settle", Complete, SendDecision, Role.OPERATOR, "Say whether an uncertain send left.")
LIST_RESERVATIONS = Operation(
    "scope.reservations",
    ListReservations,
    Reservations,
    Role.ANYONE,
    "List the sends that are in flight or uncertain. An agent sees its own uncertain ones.",
)
