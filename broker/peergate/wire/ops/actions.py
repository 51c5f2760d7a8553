"""Gated actions, and the capabilities and allowances that bear on them."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from peergate.wire.decision import Decision
from peergate.wire.errors import InvalidRequest, quote
from peergate.wire.names import Id, Name, normalise, parse_id, parse_name
from peergate.wire.operation import Change, Operation, Query, Reply, Role

Ref = Annotated[str, Meta(min_length=1, max_length=200)]
Note = Annotated[str, Meta(max_length=2000)]
Span = Annotated[float, Meta(gt=0, le=30 * 86400)]
PageSize = Annotated[int, Meta(ge=1, le=1000)]
PathText = Annotated[str, Meta(min_length=1, max_length=4096)]
ClassName = Annotated[str, Meta(pattern=r"^[a-z][a-z0-9_]{0,31}$(?!\n)")]
Causes = Annotated[
    Id | Annotated[tuple[Id, ...], Meta(max_length=200)],
    Meta(description="The `id` of the received message that led to this, or a list of them."),
]

Capability = Literal["discuss", "propose", "verify", "execute", "record"]
CAPABILITIES: tuple[Capability, ...] = ("discuss", "propose", "verify", "execute", "record")


def parse_causes(causes: str | tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(parse_id, [causes] if isinstance(causes, str) else causes)))


class Action(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Exactly what will run."""

    tool: Annotated[str, Meta(description="The tool's name, as the executor's runtime spells it.")]
    args: Annotated[dict[str, Any] | list[Any], Meta(description="The tool's exact arguments.")] = {}
    cwd: Annotated[PathText, Meta(description="The folder that relative paths start from.")] | None = None

    def __post_init__(self) -> None:
        if not (0 < len(self.tool) <= 200 and self.tool.isprintable() and self.tool == self.tool.strip()):
            raise InvalidRequest(
                f"{quote(self.tool)} is not a tool's name: use 1 to 200 printable characters, with no space at an end"
            )


class Denial(Reply, frozen=True, kw_only=True):
    """The action was denied to `agent`, by a deny rule or by a person. `via` leads from that agent to the executor."""

    agent: str
    rule: str | None = None
    by: str | None = None
    at: datetime | None = None
    ref: str | None = None
    via: tuple[str, ...] = ()


class Begin(Change, frozen=True, kw_only=True):
    """`turn` and `can_prompt` count only from an adapter with a fresh attestation."""

    action: Action
    grant: Ref | None = None
    caused_by: Causes | None = None
    turn: Annotated[Literal["user", "peer"], Meta(description="`user` if no peer text is in this turn.")] | None = None
    can_prompt: Annotated[bool, Meta(description="The runtime will ask its own human if told `ask_user`.")] = False
    use_approved: Annotated[bool, Meta(description="Spend the caller's grant for this action, if it has one.")] = False
    resolved: Annotated[
        tuple[PathText, ...], Meta(max_length=1000, description="Where the paths lead once links are followed.")
    ] = ()
    timeout_s: Annotated[Span, Meta(description="When an unfinished action becomes `uncertain`.")] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "caused_by", parse_causes)


class Begun(Decision, frozen=True, kw_only=True):
    """Run the action only if this is accepted, then report on `run`. A held one waits as `proposal`."""

    run: str | None = None
    proposal: str | None = None
    grant: str | None = None
    classes: tuple[str, ...] = ()
    askers: tuple[str, ...] = ()
    denials: tuple[Denial, ...] = ()


class RunState(StrEnum):
    RUNNING = "running"
    UNCERTAIN = "uncertain"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    DECLINED = "declined"


class Run(Reply, frozen=True, kw_only=True):
    """An action that was let begin, and on what authority (`reason`, `rule`)."""

    run: str
    agent: str
    uid: str
    root: str
    tool: str
    digest: str
    classes: tuple[str, ...]
    state: RunState
    reason: str
    rule: str
    began_at: datetime
    deadline: datetime
    askers: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()
    grant: str | None = None
    proposal: str | None = None
    ended_at: datetime | None = None
    ended_by: str | None = None
    note: str | None = None


class Finish(Change, frozen=True, kw_only=True):
    """`declined` means that the runtime asked its human, who said no."""

    run: Ref
    outcome: Literal["succeeded", "failed", "declined"] = "succeeded"
    note: Note | None = None


class Finished(Decision, frozen=True, kw_only=True):
    state: RunState | None = None


class ShowRun(Query, frozen=True, kw_only=True):
    run: Ref


class ListRuns(Query, frozen=True, kw_only=True):
    agent: Name | None = None
    state: RunState | None = None
    prefix: Ref | None = None
    limit: PageSize = 200

    def __post_init__(self) -> None:
        normalise(self, "agent", parse_name)


class Runs(Reply, frozen=True, kw_only=True):
    """The newest of `total`, oldest first."""

    runs: list[Run]
    total: int


class AllowClass(Change, frozen=True, kw_only=True):
    """`for_s` of 0 ends an allowance."""

    agent: Name
    asker: Name
    class_: ClassName = field(name="class")
    for_s: Annotated[float, Meta(ge=0, le=30 * 86400)] = 3600

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "agent", parse_name)
        normalise(self, "asker", parse_name)


class Allowance(Reply, frozen=True, kw_only=True):
    """`agent` may carry out a class of action when `asker` asks for it."""

    agent: str
    asker: str
    class_: str = field(name="class")
    until: datetime
    by: str


class Allowances(Reply, frozen=True, kw_only=True):
    allowances: list[Allowance]


class OneAgent(Change, frozen=True, kw_only=True):
    agent: Name

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "agent", parse_name)


class SetCapabilities(OneAgent, frozen=True, kw_only=True):
    """A field that is left out keeps its value. `gate` lists the classes of action that the agent may approve."""

    discuss: bool | None = None
    propose: bool | None = None
    verify: bool | None = None
    gate: Annotated[tuple[ClassName, ...], Meta(max_length=100)] | None = None
    execute: bool | None = None
    record: bool | None = None


class Capabilities(Reply, frozen=True, kw_only=True):
    agent: str
    discuss: bool
    propose: bool
    verify: bool
    gate: tuple[str, ...]
    execute: bool
    record: bool


class CapabilityList(Reply, frozen=True, kw_only=True):
    """For an operator, every agent whose capabilities were changed. For an agent, its own."""

    agents: list[Capabilities]


BEGIN = Operation("action.begin", Begin, Begun, Role.AGENT, "Ask to run a tool now. Run it only if this is accepted.")
FINISH = Operation("action.finish", Finish, Finished, Role.AGENT, "Record how an action that the caller began ended.")
SETTLE = Operation("action.settle", Finish, Finished, Role.OPERATOR, "Record how an unfinished action really ended.")
SHOW_RUN = Operation(
    "action.show", ShowRun, Run, Role.ANYONE, "Read an action's record. An agent sees its own and its delegates'."
)
LIST_RUNS = Operation(
    "action.list", ListRuns, Runs, Role.ANYONE, "List actions that have no outcome yet. An agent sees its own."
)
ALLOW_CLASS = Operation(
    "action.allow",
    AllowClass,
    Allowance,
    Role.OPERATOR,
    "For a time, let one agent carry out a class of action whenever one other agent asks.",
)
LIST_ALLOWANCES = Operation("action.allowances", Query, Allowances, Role.OPERATOR, "List the allowances in force.")
RESET = Operation(
    "action.reset",
    OneAgent,
    Reply,
    Role.OPERATOR,
    "Declare that an agent starts afresh: it holds no peer's text, and what people denied it is forgotten.",
)
SET_CAPABILITIES = Operation(
    "capability.set", SetCapabilities, Capabilities, Role.OPERATOR, "Give or take an agent's six capabilities."
)
LIST_CAPABILITIES = Operation("capability.list", Query, CapabilityList, Role.ANYONE, "List agents' capabilities.")
