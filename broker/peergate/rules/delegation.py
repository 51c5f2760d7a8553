"""A delegation, and the rights that are left once every link of a chain has narrowed them."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from decimal import Decimal

from msgspec import Struct

from peergate.rules.resources import Effort, pattern, resource
from peergate.wire.ops.delegation import DelegationState

type Patterns = tuple[str, ...] | None
"""None is no restriction."""
type Covers = Callable[[tuple[str, ...], str], bool]

# What becomes of those still at work below a delegation that ends.
BELOW = {
    DelegationState.COMPLETED: DelegationState.CANCELLED,
    DelegationState.FAILED: DelegationState.CANCELLED,
    DelegationState.CANCELLED: DelegationState.CANCELLED,
    DelegationState.EXPIRED: DelegationState.EXPIRED,
    DelegationState.REVOKED: DelegationState.REVOKED,
}


class Delegation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What one parent gave one child. It is a ceiling: the child has only what every agent above it has too."""

    delegation: str
    name: str
    uid: str
    parent: str
    root: str
    above: tuple[str, ...]
    """The uids of the parent, its parent, and so on up to the root."""
    under: str | None
    """The parent's own delegation."""
    state: DelegationState
    created_at: datetime
    deadline: datetime
    tools: tuple[str, ...]
    objects: Patterns = None
    peers: Patterns = None
    memory: Patterns = None
    purpose: str | None = None
    budget: float | None = None
    spent: Decimal = Decimal(0)
    traceparent: str | None = None
    ended_at: datetime | None = None
    ended_by: str | None = None
    kept_until: datetime | None = None


def covering_objects() -> Covers:
    """Asks whether a pattern, read as the name of one object, falls under any of the others. It has one `Effort`."""
    effort = Effort()

    def covers(patterns: tuple[str, ...], text: str) -> bool:
        inner = resource(pattern(text).kind, pattern(text).text)
        return text in patterns or any(pattern(outer).covers(inner, effort) for outer in patterns)

    return covers


def listed(names: tuple[str, ...], name: str) -> bool:
    return name in names


def intersect(first: Patterns, second: Patterns, covers: Covers) -> Patterns:
    """The patterns of each that the other covers. Two that only overlap are both dropped, to be safe."""
    if first is None or second is None:
        only = second if first is None else first
        return only and tuple(dict.fromkeys(only))
    if set(second).issuperset(first):
        return tuple(dict.fromkeys(first))
    kept = [each for each in first if covers(second, each)]
    return tuple(dict.fromkeys([*kept, *(each for each in second if covers(first, each))]))


def intersect_all(ceilings: Iterable[Patterns], covers: Covers) -> Patterns:
    left: Patterns = None
    for ceiling in ceilings:
        left = intersect(left, ceiling, covers)
    return left


def apart(ours: Sequence[str], theirs: Sequence[str]) -> tuple[int, int]:
    """How many links of two chains, each from an agent up to its root, lie below their nearest common agent."""
    shared = len(set(ours).intersection(theirs))
    return len(ours) - shared, len(theirs) - shared
