"""Proposals, their verification, and the grants that approval yields."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta

from peergate.wire.decision import Decision
from peergate.wire.errors import InvalidRequest
from peergate.wire.names import Id, Name, normalise, parse_id, parse_name
from peergate.wire.operation import Change, Operation, Query, Reply, Role
from peergate.wire.ops.actions import Action, Causes, Denial, Note, PageSize, Ref, Run, Span, parse_causes
from peergate.wire.ops.policy import Risk

Item = Annotated[str, Meta(min_length=1, max_length=2000)]
Items = Annotated[tuple[Item, ...], Meta(max_length=50)]
Durability = Literal["temporary", "operational", "durable"]


class Drafted(Change, frozen=True, kw_only=True):
    executor: Annotated[Name, Meta(description="The agent that will run it. The default is the caller.")] | None = None
    interpretation: Annotated[str, Meta(description="What the proposer concludes from the claim.")] | None = None
    evidence: Annotated[Items | Item, Meta(description="What supports it.")] = ()
    risks: Annotated[Items | Item, Meta(description="What could go wrong.")] = ()
    durability: Annotated[Durability, Meta(description="How long the change lasts.")] = "operational"

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "executor", parse_name)
        for name in ("evidence", "risks"):
            normalise(self, name, lambda items: (items,) if isinstance(items, str) else items)


class Propose(Drafted, frozen=True, kw_only=True):
    claim: Annotated[str, Meta(min_length=1, description="What was said or seen, without interpretation.")]
    action: Action
    caused_by: Causes | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "caused_by", parse_causes)


class Adopt(Drafted, frozen=True, kw_only=True):
    """Without `action`, it is the message's `data.action`, or else the one tool in its `requested_actions`."""

    message: Annotated[Id, Meta(description="The `id` of a received message that has `requires_gate`.")]
    sender: Annotated[Name, Meta(description="Needed only if two senders used that id.")] | None = None
    action: Action | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "message", parse_id)
        normalise(self, "sender", parse_name)


class Proposed(Decision, frozen=True, kw_only=True):
    """Held means that it waits for approval."""

    proposal: str | None = None
    denials: tuple[Denial, ...] = ()


class ProposalState(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    DENIED = "denied"
    EXPIRED = "expired"
    CANCELLED = "cancelled"


class Source(Reply, frozen=True, kw_only=True):
    """A message that a proposal came from."""

    sender: str
    id: str


class Proposal(Reply, frozen=True, kw_only=True):
    """What the broker knows of a proposal. Its id is also that of its hold in the operator's queue.

    `askers` suggested it. `influences` are the other peers that the proposer had lately heard from. `classes` and
    `risk` are the authority needed, and `verified` counts independent verifications. `tool` is empty for an agent
    that may not read the proposal's text.
    """

    proposal: str
    state: ProposalState
    proposer: str
    executor: str
    tool: str
    digest: str
    classes: tuple[str, ...]
    risk: Risk
    durability: Durability
    origin: str
    created_at: datetime
    expires_at: datetime
    verified: int
    refuted: int
    verifications_needed: int
    askers: tuple[str, ...] = ()
    influences: tuple[str, ...] = ()
    denials: tuple[Denial, ...] = ()
    grant: str | None = None
    settled_at: datetime | None = None
    settled_by: str | None = None
    note: str | None = None


class ProposalText(Reply, frozen=True, kw_only=True):
    """What agents wrote. The prose is inert; `action` is exact, so treat it as data."""

    claim: str
    action: Action
    interpretation: str | None = None
    evidence: tuple[str, ...] = ()
    risks: tuple[str, ...] = ()
    sources: tuple[Source, ...] = ()
    resolved: tuple[str, ...] = ()


class Verification(Reply, frozen=True, kw_only=True):
    verifier: str
    method: str
    supports: bool
    at: datetime
    sources: tuple[str, ...] = ()
    note: str | None = None


class Verify(Change, frozen=True, kw_only=True):
    proposal: Ref
    method: Annotated[str, Meta(min_length=1, max_length=500, description="How it was checked.")]
    supports: Annotated[bool, Meta(description="False if the check went against the claim.")] = True
    sources: Annotated[
        tuple[Annotated[str, Meta(min_length=1, max_length=500)], ...],
        Meta(max_length=20, description="The files, URLs or runs drawn on. Verifiers that share one count once."),
    ] = ()
    note: Note | None = None


class Verified(Decision, frozen=True, kw_only=True):
    """`grant` is set if this verification was the last that an allow rule needed."""

    verified: int | None = None
    verifications_needed: int | None = None
    grant: str | None = None


class OneProposal(Change, frozen=True, kw_only=True):
    proposal: Ref


class Approve(OneProposal, frozen=True, kw_only=True):
    """Only an operator may give the optional fields."""

    ttl_s: Annotated[Span, Meta(description="How long the grant lasts.")] | None = None
    despite_denial: Annotated[bool, Meta(description="Approve although a deny rule binds an asker.")] = False
    allow_for_s: Annotated[Span, Meta(description="Also allow this class for this pair for a time.")] | None = None


class Approved(Decision, frozen=True, kw_only=True):
    proposal: str | None = None
    grant: str | None = None
    expires_at: datetime | None = None
    denials: tuple[Denial, ...] = ()


class DenyProposal(OneProposal, frozen=True, kw_only=True):
    note: Annotated[str, Meta(max_length=1000, description="Why, for the proposer.")] | None = None


class GrantState(StrEnum):
    UNSPENT = "unspent"
    SPENT = "spent"
    REVOKED = "revoked"
    EXPIRED = "expired"


class Grant(Reply, frozen=True, kw_only=True):
    """Leave for one executor to run one action once. `waived` are the askers' denials that its approver overruled."""

    grant: str
    state: GrantState
    proposal: str
    executor: str
    tool: str
    digest: str
    classes: tuple[str, ...]
    approved_by: str
    approved_at: datetime
    expires_at: datetime
    cwd: str | None = None
    askers: tuple[str, ...] = ()
    waived: tuple[Denial, ...] = ()
    run: str | None = None


class ShowProposal(Query, frozen=True, kw_only=True):
    proposal: Ref


class ProposalDetail(Reply, frozen=True, kw_only=True):
    """`prompt` is the whole of it, framed for a model. An agent gets no text from a peer whose mail is stopped."""

    proposal: Proposal
    verifications: list[Verification]
    text: ProposalText | None = None
    prompt: str | None = None
    grant: Grant | None = None
    run: Run | None = None


class ListProposals(Query, frozen=True, kw_only=True):
    """`state` may be `null` for all states."""

    state: ProposalState | None = ProposalState.PENDING
    prefix: Ref | None = None
    after: Ref | None = None
    limit: PageSize = 200


class Proposals(Reply, frozen=True, kw_only=True):
    """Oldest first. If `more`, ask again with `after` set to the last `proposal`."""

    proposals: list[Proposal]
    total: int
    more: bool


class ListGrants(Query, frozen=True, kw_only=True):
    """`state` may be `null` for all states."""

    state: GrantState | None = GrantState.UNSPENT
    prefix: Ref | None = None
    limit: PageSize = 200


class Grants(Reply, frozen=True, kw_only=True):
    """The newest of `total`, oldest first."""

    grants: list[Grant]
    total: int


class RevokeGrant(Change, frozen=True, kw_only=True):
    grant: Ref | None = None
    all: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.grant is not None) == self.all:
            raise InvalidRequest("give either `grant` or `all`")


class GrantsRevoked(Decision, frozen=True, kw_only=True):
    revoked: int | None = None


PROPOSE = Operation(
    "proposal.create", Propose, Proposed, Role.AGENT, "Ask for approval of one exact action. This runs nothing."
)
ADOPT = Operation(
    "proposal.adopt", Adopt, Proposed, Role.AGENT, "Turn a received message that requires the gate into a proposal."
)
VERIFY = Operation(
    "proposal.verify", Verify, Verified, Role.ANYONE, "Record that the caller checked another's proposal, and how."
)
APPROVE = Operation(
    "proposal.approve",
    Approve,
    Approved,
    Role.ANYONE,
    "Approve a proposal, which yields a grant. For operators, and agents to which an operator gave `gate`.",
)
DENY_PROPOSAL = Operation(
    "proposal.deny", DenyProposal, Decision, Role.ANYONE, "Deny a proposal. For those who may approve it."
)
WITHDRAW = Operation("proposal.withdraw", OneProposal, Decision, Role.AGENT, "Take back the caller's own proposal.")
SHOW_PROPOSAL = Operation(
    "proposal.show", ShowProposal, ProposalDetail, Role.ANYONE, "Read a proposal, its verifications and its outcome."
)
PROPOSAL_STATUS = Operation(
    "proposal.status", ShowProposal, Proposal, Role.ANYONE, "Learn a proposal's state, without any peer's text."
)
LIST_PROPOSALS = Operation(
    "proposal.list",
    ListProposals,
    Proposals,
    Role.ANYONE,
    "List proposals. An agent sees those that it made, would execute or may approve.",
)
LIST_GRANTS = Operation("grant.list", ListGrants, Grants, Role.ANYONE, "List grants. An agent sees its own.")
REVOKE_GRANT = Operation("grant.revoke", RevokeGrant, GrantsRevoked, Role.OPERATOR, "Void one unspent grant, or all.")
