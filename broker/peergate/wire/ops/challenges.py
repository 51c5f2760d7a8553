"""How `peergate verify` reaches a live runtime: an operator sets a challenge, and the runtime's sidecar answers it."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from peergate.wire.names import Name, normalise, parse_name
from peergate.wire.operation import Change, Operation, Query, Reply, Role
from peergate.wire.ops.attestation import Label, Labels
from peergate.wire.ops.identity import PermissionMode
from peergate.wire.scope_names import Scope, parse_scope

NOTICE_KIND = "challenge"

ChallengeId = Annotated[str, Meta(min_length=1, max_length=64)]


class SetChallenge(Change, frozen=True, kw_only=True):
    agent: Name
    runtime: Name
    scopes: Annotated[tuple[Scope, ...], Meta(min_length=1, max_length=8, description="Where to try sending.")]

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "agent", parse_name)
        normalise(self, "runtime", parse_name)
        normalise(self, "scopes", lambda scopes: tuple(map(parse_scope, scopes)))


class Trial(Query, frozen=True, kw_only=True):
    """One probe through each of a runtime's ways of sending. `audit_id` is the `id` of its `scope.probe`."""

    scope: Annotated[str, Meta(max_length=256)]
    audit_id: Annotated[str, Meta(max_length=128)]
    allowed: bool
    asked: Annotated[int, Meta(ge=0, description="How many times the runtime asked the gate.")]
    stopped: Annotated[dict[Label, bool], Meta(max_length=32, description="Whether the gate held each path.")]


class Findings(Query, frozen=True, kw_only=True):
    """What the sidecar found in the live runtime. With `loaded` false, no plugin answered it."""

    loaded: bool
    hooks: Labels = ()
    open_paths: Labels = ()
    version: Label | None = None
    permission_mode: PermissionMode | None = None
    trials: Annotated[tuple[Trial, ...], Meta(max_length=8)] = ()


class AnswerChallenge(Change, frozen=True, kw_only=True):
    challenge: ChallengeId
    findings: Findings


class ShowChallenge(Query, frozen=True, kw_only=True):
    challenge: ChallengeId


class Challenge(Reply, frozen=True, kw_only=True):
    challenge: str
    agent: str
    runtime: str
    scopes: tuple[str, ...]
    expires_at: datetime
    findings: Findings | None = None


SET_CHALLENGE = Operation(
    "adapter.challenge", SetChallenge, Challenge, Role.OPERATOR, "Ask a runtime to probe some scopes, posting nothing."
)
SHOW_CHALLENGE = Operation(
    "adapter.findings", ShowChallenge, Challenge, Role.ANYONE, "Read a challenge and its answer. An agent sees its own."
)
ANSWER_CHALLENGE = Operation("adapter.answer", AnswerChallenge, Challenge, Role.AGENT, "Answer a challenge, once.")
