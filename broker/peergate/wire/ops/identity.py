"""Agents, operators and tenants."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from msgspec import UNSET, Meta, UnsetType

from peergate.wire.names import Name, normalise, parse_host, parse_name
from peergate.wire.operation import Change, Operation, Query, Reply, Role

Tools = Annotated[tuple[Annotated[str, Meta(min_length=1, max_length=200)], ...], Meta(max_length=1000)]
Budget = Annotated[float, Meta(ge=0, lt=2**53)]


class PermissionMode(StrEnum):
    """Only a runtime's skip-all-prompts mode counts as `bypass`."""

    PROMPTING = "prompting"
    BYPASS = "bypass"


class Named(Change, frozen=True, kw_only=True):
    name: Name

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "name", parse_name)


class AddAgent(Named, frozen=True, kw_only=True):
    permission_mode: PermissionMode = PermissionMode.PROMPTING
    host: str | None = None
    tools: Tools | None = None
    budget: Budget | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "host", parse_host)


class UpdateAgent(Named, frozen=True, kw_only=True):
    """A field that is left out keeps its value; `null` clears it."""

    permission_mode: PermissionMode | UnsetType = UNSET
    host: str | UnsetType | None = UNSET
    tools: Tools | UnsetType | None = UNSET
    budget: Budget | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.host is not UNSET:
            normalise(self, "host", parse_host)


class ListNames(Query, frozen=True, kw_only=True):
    after: str = ""
    limit: Annotated[int, Meta(ge=1, le=1000)] = 1000


class Issued(Reply, frozen=True, kw_only=True):
    """`creds` is the text of a NATS credentials file. `serial` tells it from the name's other credentials."""

    name: str
    tenant: str
    serial: str
    creds: str = ""


class Removed(Reply, frozen=True, kw_only=True):
    name: str
    unread_dropped: int


class AgentInfo(Reply, frozen=True, kw_only=True):
    """An agent that lists its peers sees only `name` and `added_at`."""

    name: str
    added_at: datetime
    permission_mode: PermissionMode | None = None
    reported_mode: PermissionMode | None = None
    host: str | None = None
    tools: tuple[str, ...] | None = None
    budget: float | None = None
    parent: str | None = None
    unread: int | None = None


class Agents(Reply, frozen=True, kw_only=True):
    agents: list[AgentInfo]
    more: bool


class OperatorInfo(Reply, frozen=True, kw_only=True):
    name: str
    added_at: datetime


class Operators(Reply, frozen=True, kw_only=True):
    operators: list[OperatorInfo]


class Tenants(Reply, frozen=True, kw_only=True):
    tenants: list[str]


class Caller(Reply, frozen=True, kw_only=True):
    tenant: str
    name: str
    role: str


ADD_AGENT = Operation("agent.add", AddAgent, Issued, Role.OPERATOR, "Register an agent and issue its credential.")
UPDATE_AGENT = Operation(
    "agent.update", UpdateAgent, AgentInfo, Role.OPERATOR, "Change an agent's permission mode, host, tools or budget."
)
LIST_AGENTS = Operation("agent.list", ListNames, Agents, Role.ANYONE, "List the tenant's agents by name.")
ROTATE_AGENT = Operation(
    "agent.rotate", Named, Issued, Role.OPERATOR, "Replace an agent's credential. Its mail and settings stay."
)
REVOKE_AGENT = Operation("agent.revoke", Named, Removed, Role.OPERATOR, "Remove an agent and close its connections.")
ADD_OPERATOR = Operation("operator.add", Named, Issued, Role.OPERATOR, "Register an operator and issue its credential.")
LIST_OPERATORS = Operation("operator.list", Query, Operators, Role.OPERATOR, "List the tenant's operators.")
ROTATE_OPERATOR = Operation("operator.rotate", Named, Issued, Role.OPERATOR, "Replace an operator's credential.")
REVOKE_OPERATOR = Operation(
    "operator.revoke", Named, Removed, Role.OPERATOR, "Remove another operator and close its connections."
)
ADD_TENANT = Operation(
    "tenant.add", Named, Issued, Role.ADMIN, "Create a tenant and issue its first operator's credential."
)
LIST_TENANTS = Operation("tenant.list", Query, Tenants, Role.ADMIN, "List the tenants' names.")
WHOAMI = Operation("broker.whoami", Query, Caller, Role.ANYONE, "Say whose credential this is.")
