"""What an operation is: a name, a request, a reply, who may call it, and a description."""

from dataclasses import dataclass
from enum import Flag, auto

from msgspec import Struct

from peergate.wire.names import Id, is_id, normalise, parse_id


class Role(Flag):
    AGENT = auto()
    OPERATOR = auto()
    ADMIN = auto()
    """An operator of the tenant `main`."""
    ANYONE = AGENT | OPERATOR


class Query(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A request that changes nothing."""


class Change(Query, frozen=True, kw_only=True):
    """A request that changes something. The same `id` from the same caller is a retry and gets the first answer."""

    id: Id | None = None

    def __post_init__(self) -> None:
        if self.id is not None and not is_id(self.id):
            normalise(self, "id", parse_id)

    def content(self) -> Change:
        """What a retry must repeat exactly."""
        return self


class Reply(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An answer. A field with a default is left out when it has that value."""


@dataclass(frozen=True, eq=False)
class Operation[Q: Query, R: Struct]:
    name: str
    request: type[Q]
    reply: type[R]
    role: Role
    description: str
    owned: frozenset[str] = frozenset()
    """Fields that only the broker sets. A caller's values are dropped and the attempt is audited."""
    needs_id: bool = True
    """False for a change that is harmless to repeat, so that a client need not give it an id."""
