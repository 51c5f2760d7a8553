"""Delegation: a child agent with part of its parent's authority."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any

from msgspec import Meta

from peergate.wire.decision import Decision
from peergate.wire.errors import InvalidRequest
from peergate.wire.names import Name, normalise, parse_address, parse_name
from peergate.wire.operation import Change, Operation, Query, Reply, Role
from peergate.wire.ops.identity import Budget, Tools
from peergate.wire.ops.memory import (
    MemoryId,
    Recollection,
    Source,
    parse_finite,
    parse_purpose,
    parse_sources,
    parse_text,
)

_WILD_PATTERNS, _WILD_CHARACTERS = 100, 4096

DelegationId = Annotated[str, Meta(min_length=1, max_length=64, description="A delegation's id, or its child's name.")]
Sources = Annotated[tuple[Source, ...], Meta(max_length=100, description="Ids of sources, apart from the prose.")]


class DelegationState(StrEnum):
    ACTIVE = "active"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    EXPIRED = "expired"
    REVOKED = "revoked"


class Status(StrEnum):
    """How the child says that its task went."""

    COMPLETED = "completed"
    FAILED = "failed"


class Task(Query, frozen=True, kw_only=True):
    instructions: Annotated[str, Meta(description="What the child is to do.")]
    sources: Sources = ()
    data: Annotated[Any, Meta(description="The task's input, as JSON.")] = None

    def __post_init__(self) -> None:
        normalise(self, "instructions", parse_text)
        normalise(self, "sources", parse_sources)


class Delegate(Change, frozen=True, kw_only=True):
    """What is asked for beyond the parent's own rights is left out, and listed in the answer's `withheld`."""

    task: Annotated[Task | str, Meta(description="The task, or just its instructions.")]
    tools: Annotated[Tools, Meta(description="The tools that the child may use. `*` is a wildcard.")] = ()
    objects: (
        Annotated[tuple[Source, ...], Meta(max_length=100, description="Patterns for what its tools may touch.")] | None
    ) = None
    peers: (
        Annotated[tuple[str, ...], Meta(max_length=100, description="Agents and #topics that it may talk with.")] | None
    ) = None
    memory: (
        Annotated[tuple[MemoryId, ...], Meta(max_length=100, description="Hand over these records, and no others.")]
        | None
    ) = None
    purpose: Annotated[str, Meta(description="The one purpose for which it may recall memory.")] | None = None
    budget: Annotated[Budget, Meta(description="The most that it and its own children may spend.")] | None = None
    ttl_s: Annotated[float, Meta(gt=0, le=10**9, description="Seconds until its deadline.")] = 3600

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "task", lambda task: Task(instructions=task) if isinstance(task, str) else task)
        normalise(self, "peers", lambda peers: tuple(dict.fromkeys(map(parse_address, peers))))
        normalise(self, "purpose", parse_purpose)
        normalise(self, "budget", parse_finite)
        normalise(self, "ttl_s", parse_finite)
        # Each wildcard is compiled, and then compared with all that every other link of the chain was given.
        wild = [each for each in (*self.tools, *(self.objects or ())) if "*" in each or "?" in each]
        parts = sum("*" in part or "?" in part for each in wild for part in each.split("/"))
        if parts > _WILD_PATTERNS or sum(map(len, wild)) > _WILD_CHARACTERS:
            raise InvalidRequest(
                f"`tools` and `objects` may have {_WILD_PATTERNS} names or segments with wildcards, "
                f"in patterns of {_WILD_CHARACTERS:,} characters together"
            )


class Delegated(Decision, frozen=True, kw_only=True):
    """Once accepted, `creds` is the text of the child's credentials file and `tools` is what it was given."""

    delegation: str = ""
    name: str = ""
    creds: str = ""
    serial: str = ""
    tools: tuple[str, ...] | None = None
    objects: tuple[str, ...] | None = None
    peers: tuple[str, ...] | None = None
    memory: tuple[str, ...] | None = None
    budget: float | None = None
    deadline: datetime | None = None
    withheld: dict[str, tuple[str, ...]] | None = None


class Spend(Change, frozen=True, kw_only=True):
    amount: Annotated[float, Meta(description="Zero or more, in the unit of the budget.")]

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "amount", parse_finite)


class Spent(Decision, frozen=True, kw_only=True):
    """`remaining` is what the caller may still spend. It is left out when nothing limits that."""

    spent: float | None = None
    remaining: float | None = None


class Claim(Query, frozen=True, kw_only=True):
    """The child's word that a tool succeeded."""

    tool: Annotated[str, Meta(min_length=1, max_length=200)]
    run: Annotated[str, Meta(max_length=200, description="The `run` that `action.begin` gave.")] | None = None


class Finish(Change, frozen=True, kw_only=True):
    summary: Annotated[str, Meta(description="What was done or found.")]
    status: Status = Status.COMPLETED
    data: Annotated[Any, Meta(description="The task's output, as JSON.")] = None
    sources: Sources = ()
    claims: Annotated[tuple[Claim, ...], Meta(max_length=100, description="The tools that you say succeeded.")] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "sources", parse_sources)


class CheckedClaim(Reply, frozen=True, kw_only=True):
    """`supported` is true only if the gate recorded that success. `recorded` is what the gate has, if anything."""

    tool: str
    supported: bool
    run: str | None = None
    recorded: str | None = None


class Finished(Decision, frozen=True, kw_only=True):
    delegation: str = ""
    claims: tuple[CheckedClaim, ...] = ()


class Result(Reply, frozen=True, kw_only=True):
    """What a child handed back, made inert. `prompt` is all of it framed for a model."""

    status: Status
    summary: str
    prompt: str
    claims: tuple[CheckedClaim, ...]
    sources: tuple[str, ...] = ()
    data: Any = None


class Unsettled(Reply, frozen=True, kw_only=True):
    """An action that began and has no recorded outcome. `state` is `pending` or `uncertain`."""

    run: str
    agent: str
    tool: str
    state: str


class DelegationInfo(Reply, frozen=True, kw_only=True):
    """The rights are those of this moment while it is active. Absent `objects` or `peers` means no restriction."""

    delegation: str
    name: str
    parent: str
    root: str
    depth: int
    state: DelegationState
    tools: tuple[str, ...]
    spent: float
    created_at: datetime
    deadline: datetime
    under: str | None = None
    objects: tuple[str, ...] | None = None
    peers: tuple[str, ...] | None = None
    purpose: str | None = None
    budget: float | None = None
    remaining: float | None = None
    ended_at: datetime | None = None
    ended_by: str | None = None
    unsettled: tuple[Unsettled, ...] = ()
    trace_id: str | None = None


class Cancel(Change, frozen=True, kw_only=True):
    delegation: DelegationId


class Cancelled(Decision, frozen=True, kw_only=True):
    """`ended` names every child that was cut off, and `unsettled` lists the actions that they left in flight."""

    delegation: str = ""
    state: DelegationState | None = None
    ended: tuple[str, ...] = ()
    unsettled: tuple[Unsettled, ...] = ()


class ShowDelegation(Query, frozen=True, kw_only=True):
    delegation: DelegationId


class DelegationDetail(Reply, frozen=True, kw_only=True):
    delegation: DelegationInfo
    task: Task | None = None
    result: Result | None = None


class ListDelegations(Query, frozen=True, kw_only=True):
    """An agent sees only the delegations below it."""

    root: Name | None = None
    active: Annotated[bool, Meta(description="Only those that are active or have unsettled actions.")] = False
    prefix: Annotated[str, Meta(description="The start of an id, or a child's whole name.")] | None = None
    after: Annotated[datetime, Meta(tz=True)] | None = None
    limit: Annotated[int, Meta(ge=1, le=500)] = 500

    def __post_init__(self) -> None:
        normalise(self, "root", parse_name)


class Delegations(Reply, frozen=True, kw_only=True):
    """Oldest first, so a parent comes before its children. If `more`, ask again `after` the last `created_at`."""

    delegations: list[DelegationInfo]
    more: bool


class Bundle(Reply, frozen=True, kw_only=True):
    """All that a child starts from. `prompt` frames the task and the memory for a model."""

    delegation: DelegationInfo
    task: Task
    tools: tuple[str, ...]
    memory: list[Recollection]
    prompt: str
    traceparent: str | None = None


DELEGATE = Operation(
    "delegation.create",
    Delegate,
    Delegated,
    Role.AGENT,
    "Give a task, and part of your authority, to a new child agent.",
    owned=frozenset({"parent", "root", "depth", "tenant"}),
)
SPEND = Operation("delegation.spend", Spend, Spent, Role.AGENT, "Draw on the one budget that a whole tree shares.")
GET_BUNDLE = Operation("delegation.bundle", Query, Bundle, Role.AGENT, "As a child, read your task, tools and memory.")
FINISH_DELEGATION = Operation(
    "delegation.finish", Finish, Finished, Role.AGENT, "As a child, hand back your result. Your credential then ends."
)
CANCEL_DELEGATION = Operation(
    "delegation.cancel", Cancel, Cancelled, Role.ANYONE, "Cut off a child of yours, and every agent below it."
)
SHOW_DELEGATION = Operation(
    "delegation.show", ShowDelegation, DelegationDetail, Role.ANYONE, "Read a delegation's state, task and result."
)
LIST_DELEGATIONS = Operation("delegation.list", ListDelegations, Delegations, Role.ANYONE, "List delegations.")
