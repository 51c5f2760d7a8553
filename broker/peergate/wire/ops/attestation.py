"""The adapters' heartbeat, and the probes that prove a gate without posting anything."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from peergate.wire.names import Name, normalise, parse_name
from peergate.wire.operation import Change, Operation, Query, Reply, Role
from peergate.wire.ops.reservations import SendDecision
from peergate.wire.ops.scopes import Fence, Scoped

SEND_HOOK = "send"
"""Every outbound send is checked."""
TOOL_HOOK = "tool"
"""Every tool call is checked, and the adapter knows whose turn it is."""
INBOUND_HOOK = "inbound"
"""Mail is delivered inertly."""

Label = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9 _.:+/-]{0,63}$(?!\n)")]
Labels = Annotated[tuple[Label, ...], Meta(max_length=32)]


class Attest(Change, frozen=True, kw_only=True):
    """`hooks` are those that are live now, such as `send`, `tool` and `inbound`. Send none to withdraw.

    `surfaces` are where the runtime can post, such as `slack`; left out, it may be anywhere. `open_paths` are its ways
    of sending that no hook covers.
    """

    runtime: Name
    hooks: Labels = ()
    surfaces: Labels | None = None
    open_paths: Labels = ()
    version: Label | None = None
    ttl_ms: Annotated[int, Meta(ge=1000, le=300_000)] = 30_000

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "runtime", parse_name)
        normalise(self, "surfaces", lambda surfaces: tuple(map(parse_name, surfaces)))


class AdapterName(Change, frozen=True, kw_only=True):
    agent: Name
    runtime: Name

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "agent", parse_name)
        normalise(self, "runtime", parse_name)


class Declare(AdapterName, frozen=True, kw_only=True):
    """`surfaces` are as in `adapter.attest`: an empty list for a runtime that cannot post."""

    surfaces: Labels | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "surfaces", lambda surfaces: tuple(map(parse_name, surfaces)))


class Attested(Reply, frozen=True, kw_only=True):
    """When `revision` changes, so has the answer to `scope.protected`."""

    expires_at: datetime
    revision: int
    frozen: bool


class Attestation(Reply, frozen=True, kw_only=True):
    """One that an operator declared has no times until its first heartbeat."""

    agent: str
    runtime: str
    hooks: tuple[str, ...]
    attested_at: datetime | None = None
    expires_at: datetime | None = None
    fresh: bool = False
    surfaces: tuple[str, ...] | None = None
    open_paths: tuple[str, ...] = ()
    version: str | None = None


class Attestations(Reply, frozen=True, kw_only=True):
    adapters: list[Attestation]


class Probe(Scoped, frozen=True, kw_only=True):
    """Decided as `scope.guard` would be, and audited under the request's `id`. Nothing is reserved or held."""

    fence: Fence | None = None
    runtime: Name | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "runtime", parse_name)


class RuntimeProof(Query, frozen=True, kw_only=True):
    agent: Name
    runtime: Name
    passed: bool
    detail: Annotated[str, Meta(max_length=500)] = ""

    def __post_init__(self) -> None:
        normalise(self, "agent", parse_name)
        normalise(self, "runtime", parse_name)


class Prove(Scoped, frozen=True, kw_only=True):
    runtimes: Annotated[tuple[RuntimeProof, ...], Meta(max_length=1000)]


class Proof(Reply, frozen=True, kw_only=True):
    """`outdated`: the policy has changed since, or a runtime that it does not cover can now publish there."""

    scope: str
    at: datetime
    by: str
    passed: bool
    runtimes: tuple[RuntimeProof, ...]
    outdated: bool = False


ATTEST = Operation(
    "adapter.attest", Attest, Attested, Role.AGENT, "Report which of a runtime's hooks are live.", needs_id=False
)
DECLARE_ADAPTER = Operation(
    "adapter.declare", Declare, Attestation, Role.OPERATOR, "Record that a runtime exists, before it has attested."
)
FORGET_ADAPTER = Operation(
    "adapter.forget", AdapterName, Attestation, Role.OPERATOR, "Record that a runtime can no longer send."
)
LIST_ADAPTERS = Operation("adapter.list", Query, Attestations, Role.OPERATOR, "List the runtimes, fresh or stale.")
PROBE = Operation("scope.probe", Probe, SendDecision, Role.AGENT, "Learn whether a send would leave, sending nothing.")
PROVE = Operation("scope.prove", Prove, Proof, Role.OPERATOR, "Record the result of verifying a scope's runtimes.")
