"""Inbound modes and the switches beside them."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from peergate.wire.decision import Decision
from peergate.wire.errors import InvalidRequest
from peergate.wire.names import EVERYONE, Name, normalise, parse_name, parse_name_or_everyone
from peergate.wire.operation import Change, Operation, Query, Reply, Role
from peergate.wire.ops.identity import PermissionMode

Target = Annotated[str, Meta(description="An agent's name, or `*` for the whole tenant.")]


class Mode(StrEnum):
    ACCEPT = "accept"
    HOLD = "hold"
    REFUSE = "refuse"


class Layer(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The settings from one source: an operator, the agent itself, or its project's `peergate.toml`."""

    inbound: Mode | None = None
    isolate_hosts: bool | None = None
    may_send: bool | None = None
    may_list: bool | None = None


class Settings(Reply, frozen=True, kw_only=True):
    agent: str
    operator: Layer = Layer()
    own: Layer = Layer()
    project: Layer = Layer()


class Pair(Reply, frozen=True, kw_only=True):
    """What is set for messages from `sender` to `agent`."""

    agent: str
    sender: str
    operator: Mode | None = None
    own: Mode | None = None
    allowed_until: datetime | None = None
    allowed_by: str | None = None


class Targeted(Change, frozen=True, kw_only=True):
    agent: Target

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "agent", parse_name_or_everyone)


class ClearInbound(Targeted, frozen=True, kw_only=True):
    sender: Name | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "sender", parse_name)
        if self.sender and self.agent == EVERYONE:
            raise InvalidRequest("`sender` needs one `agent`: a setting is for a pair, an agent or the whole tenant")


class SetInbound(ClearInbound, frozen=True, kw_only=True):
    mode: Mode


class SetSwitches(Targeted, frozen=True, kw_only=True):
    isolate_hosts: bool | None = None
    may_send: bool | None = None
    may_list: bool | None = None


class AllowPair(Change, frozen=True, kw_only=True):
    agent: Name
    sender: Name
    for_s: Annotated[int, Meta(ge=1, le=30 * 86400)] = 3600

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "agent", parse_name)
        normalise(self, "sender", parse_name)


class CheckInbound(Query, frozen=True, kw_only=True):
    agent: Name
    sender: Name

    def __post_init__(self) -> None:
        normalise(self, "agent", parse_name)
        normalise(self, "sender", parse_name)


class Report(Change, frozen=True, kw_only=True):
    permission_mode: PermissionMode | None = None
    project: Layer | None = None


class Allowed(Reply, frozen=True, kw_only=True):
    allowed_until: datetime
    released: int
    still_held: int


class AllSettings(Reply, frozen=True, kw_only=True):
    settings: list[Settings]
    pairs: list[Pair]


SET_INBOUND = Operation(
    "inbound.set",
    SetInbound,
    Reply,
    Role.ANYONE,
    "Set the inbound mode of a pair, an agent or the tenant. An agent may only tighten its own.",
)
CLEAR_INBOUND = Operation(
    "inbound.clear", ClearInbound, Reply, Role.OPERATOR, "Remove the inbound mode of a pair, an agent or the tenant."
)
ALLOW_PAIR = Operation(
    "inbound.allow",
    AllowPair,
    Allowed,
    Role.OPERATOR,
    "Release what is held from one sender to one agent, and hold nothing more between them for a time.",
)
CHECK_INBOUND = Operation(
    "inbound.check", CheckInbound, Decision, Role.OPERATOR, "Say what would happen to a message, without sending one."
)
LIST_SETTINGS = Operation(
    "inbound.list", Query, AllSettings, Role.ANYONE, "List the settings. An agent sees those that apply to its inbox."
)
SET_SWITCHES = Operation(
    "switches.set",
    SetSwitches,
    Settings,
    Role.ANYONE,
    "Switch host isolation, sending or listing for an agent or the tenant. An agent may only tighten its own.",
)
REPORT = Operation(
    "agent.report",
    Report,
    Settings,
    Role.AGENT,
    "Report the runtime's permission mode and the project's checked-in settings, which can only tighten.",
)
