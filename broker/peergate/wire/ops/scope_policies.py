"""What an operator sets for a scope, and how a scope stands now."""

from datetime import datetime, timedelta
from enum import StrEnum
from typing import Annotated

from msgspec import UNSET, Meta, UnsetType, field

from peergate.wire.names import Name, normalise, parse_name
from peergate.wire.operation import Operation, Query, Reply, Role
from peergate.wire.ops.attestation import Attestation, Proof
from peergate.wire.ops.freezes import Freeze
from peergate.wire.ops.scopes import Lease, Scoped
from peergate.wire.scope_names import Scope, parse_scope

LISTED_LEASES = 1000
ANY_SURFACE = "*"


class ScopeMode(StrEnum):
    OBSERVE = "observe"
    ENFORCE = "enforce"
    DISABLED = "disabled"
    FROZEN = "frozen"


class NonOwner(StrEnum):
    DENY = "deny"
    DROP = "drop"
    HOLD = "hold"


class Protect(Scoped, frozen=True, kw_only=True):
    """A new policy enforces and denies. A change keeps what it leaves out, but switches a disabled policy back on.

    With a null `owner` the scope goes to the first claimant. The owner may hand its lease to its `deputies`. `aliases`
    are other names of the same place, such as a channel's name beside its id.
    """

    owner: Name | UnsetType | None = UNSET
    mode: ScopeMode | None = None
    non_owner: NonOwner | None = None
    require_attestation: bool | None = None
    deputies: Annotated[tuple[Name, ...], Meta(max_length=64)] | None = None
    aliases: Annotated[tuple[Scope, ...], Meta(max_length=16)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.owner is not UNSET:
            normalise(self, "owner", parse_name)
        normalise(self, "deputies", lambda names: tuple(sorted(set(map(parse_name, names)))))
        normalise(self, "aliases", lambda names: tuple(sorted(set(map(parse_scope, names)))))


class ScopePolicy(Reply, frozen=True, kw_only=True, omit_defaults=False):
    """While `owner_revoked`, nobody may write, not even a new agent of that name."""

    scope: str
    set_at: datetime
    set_by: str
    owner: str | None = None
    mode: ScopeMode = ScopeMode.ENFORCE
    non_owner: NonOwner = NonOwner.DENY
    require_attestation: bool = False
    deputies: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    owner_revoked: bool = False


class ShowScope(Query, frozen=True, kw_only=True):
    scope: Scope

    def __post_init__(self) -> None:
        normalise(self, "scope", parse_scope)


class Publisher(Reply, frozen=True, kw_only=True):
    """A runtime that can post on the scope's surface, and the decision that its send would get now."""

    adapter: Attestation
    gated: bool
    outcome: str
    reason: str


class Observation(Reply, frozen=True, kw_only=True):
    """What an observing policy would have blocked. A delegated agent counts under the top of its tree."""

    scope: str
    agent: str
    reason: str
    count: int
    first_at: datetime
    last_at: datetime
    last_scope: str


class ScopeStatus(Reply, frozen=True, kw_only=True):
    """`state` is `unprotected`, `leased`, or a mode. `policy` and `lease` may be those of an enclosing scope.

    `writer` is who may write now, and `others` says in a sentence what happens to anyone else. Only `scope.show`, asked
    by an operator, fills in `publishers` and `waiting`, and it or a listing of the observed fills in `observed`.
    """

    scope: str
    state: str
    protected: bool
    others: str
    writer: str | None = None
    policy: ScopePolicy | None = None
    lease: Lease | None = None
    leases_inside: int = 0
    freeze: Freeze | None = None
    proof: Proof | None = None
    uncertain: int = 0
    publishers: tuple[Publisher, ...] = ()
    waiting: tuple[str, ...] = ()
    observed: tuple[Observation, ...] = ()


class ListScopes(Query, frozen=True, kw_only=True):
    observed: Annotated[bool, Meta(description="Only policies that observe, with what they would block.")] = False
    after: Annotated[str, Meta(max_length=256)] = ""
    limit: Annotated[int, Meta(ge=1, le=500)] = 500


class ScopeList(Reply, frozen=True, kw_only=True):
    """By name. If `more`, ask again with `after` set to the last `scope`."""

    scopes: list[ScopeStatus]
    more: bool


class ListProtected(Query, frozen=True, kw_only=True):
    """If the answer has the `revision` given, its `modes`, `aliases` and `frozen` are empty: keep those you have."""

    revision: int | None = None


class Protected(Reply, frozen=True, kw_only=True):
    """Each policy's mode. The most specific applies, unless a scope in `frozen` encloses it or the caller is frozen.

    `leased` has up to 1,000 scopes that only a lease protects. Each is closed until the time given, with those inside
    it that have no policy between. A surface whose leases did not fit is in `crowded`, and is closed whole: "" stands
    for names with no surface, and "*" for every name. These two change without `revision`.
    """

    revision: int
    modes: dict[str, ScopeMode]
    aliases: dict[str, str]
    frozen: list[str]
    all_frozen: bool
    leased: dict[str, datetime] = field(default_factory=dict)
    crowded: dict[str, datetime] = field(default_factory=dict)


def closed_until(lease_end: datetime) -> datetime:
    """One to two hours later, since a holder may go on renewing while only the adapter is cut off.

    It is a whole hour, so that a renewal seldom changes it, and it says nothing of the clock that made the fence.
    """
    return lease_end.replace(minute=0, second=0, microsecond=0) + timedelta(hours=2)


PROTECT = Operation("scope.protect", Protect, ScopePolicy, Role.OPERATOR, "Set or change a scope's policy.")
UNPROTECT = Operation("scope.unprotect", Scoped, ScopeStatus, Role.OPERATOR, "Remove a scope's own policy.")
SHOW_SCOPE = Operation(
    "scope.show", ShowScope, ScopeStatus, Role.ANYONE, "Say who may write in a scope now, and what happens to others."
)
LIST_SCOPES = Operation(
    "scope.list", ListScopes, ScopeList, Role.OPERATOR, "List the scopes that have a policy, a lease or a freeze."
)
LIST_PROTECTED = Operation(
    "scope.protected",
    ListProtected,
    Protected,
    Role.ANYONE,
    "List what an adapter must keep closed if the broker is lost.",
)
