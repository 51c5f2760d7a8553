"""Stopping a scope, an agent or a tenant at once."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta

from peergate.wire.errors import InvalidRequest
from peergate.wire.names import Name, normalise, parse_name
from peergate.wire.operation import Change, Operation, Query, Reply, Role
from peergate.wire.scope_names import Scope, parse_scope

FreezeKind = Literal["scope", "agent", "tenant"]


class Unfreeze(Change, frozen=True, kw_only=True):
    """Give one of `scope`, `agent` and `tenant: true`."""

    scope: Scope | None = None
    agent: Name | None = None
    tenant: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "scope", parse_scope)
        normalise(self, "agent", parse_name)
        if bool(self.scope) + bool(self.agent) + self.tenant != 1:
            raise InvalidRequest("give exactly one of `scope`, `agent` and `tenant`")


class SetFreeze(Unfreeze, frozen=True, kw_only=True):
    """Give one of `scope`, `agent` and `tenant: true`. `note` is for other operators."""

    note: Annotated[str, Meta(max_length=500)] | None = None


class Freeze(Reply, frozen=True, kw_only=True):
    kind: FreezeKind
    target: str
    at: datetime
    by: str
    note: str | None = None


class Freezes(Reply, frozen=True, kw_only=True):
    """Every freeze that is now in force."""

    freezes: list[Freeze]


FREEZE = Operation(
    "freeze.set", SetFreeze, Freezes, Role.OPERATOR, "Stop every outward act in a scope, by an agent, or in the tenant."
)
UNFREEZE = Operation("freeze.clear", Unfreeze, Freezes, Role.OPERATOR, "Lift a freeze.")
LIST_FREEZES = Operation("freeze.list", Query, Freezes, Role.OPERATOR, "List the freezes in force.")
