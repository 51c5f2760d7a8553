"""A tenant's policy: the `[policy]` table of `peergate.toml`, as JSON."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from peergate.wire.decision import Decision
from peergate.wire.names import Name, normalise, parse_name
from peergate.wire.operation import Change, Operation, Query, Reply, Role
from peergate.wire.ops.actions import Action, ClassName, Span

Risk = Literal["low", "medium", "high"]
Word = Annotated[str, Meta(min_length=1, max_length=1000)]
Words = Annotated[tuple[Word, ...], Meta(min_length=1, max_length=1000)] | Word
Needed = Annotated[int, Meta(ge=0, le=10)]


def listed(words: Words | None) -> tuple[str, ...]:
    return (words,) if isinstance(words, str) else words or ()


class Section(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Rule(Section, frozen=True, kw_only=True):
    """A rule applies when every field that it gives matches. One string stands for a list of one."""

    effect: Literal["allow", "ask", "deny"]
    name: Annotated[str, Meta(min_length=1, max_length=100)] | None = None
    agents: Words | None = None
    classes: Words | None = None
    tools: Words | None = None
    resources: Words | None = None
    except_resources: Words | None = None
    askers: Words | None = None
    verifications: Needed = 0
    only: bool = False


class Tool(Section, frozen=True, kw_only=True):
    """A tool's classes, and which of its arguments hold paths, URLs, shell commands and other names."""

    classes: Words
    paths: Words | None = None
    urls: Words | None = None
    commands: Words | None = None
    names: Words | None = None


class Verifications(Section, frozen=True, kw_only=True):
    """How many independent verifications a proposal needs before approval, by its risk."""

    low: Needed = 0
    medium: Needed = 0
    high: Needed = 0


class Policy(Section, frozen=True, kw_only=True):
    rules: Annotated[tuple[Rule, ...], Meta(max_length=2000)] = ()
    tools: Annotated[dict[Word, Word | Tool], Meta(max_length=2000)] = {}
    classes: Annotated[dict[ClassName, Risk], Meta(max_length=100)] = {}
    verifications: Verifications = Verifications()
    runtime_prompts: bool = True
    grant_ttl_s: Span = 3600
    action_timeout_s: Span = 3600
    influence_s: Span = 86400
    denial_ttl_s: Span = 86400


class LivePolicy(Reply, frozen=True, kw_only=True):
    """Version 0 is the default policy."""

    policy: Policy
    version: int
    applied_by: str | None = None
    applied_at: datetime | None = None


class ApplyPolicy(Change, frozen=True, kw_only=True):
    policy: Policy
    replaces: Annotated[int, Meta(ge=0, description="Apply it only if this is the live version.")] | None = None
    dry_run: bool = False


class Applied(Reply, frozen=True, kw_only=True):
    """`changes` are lines that start with `-` or `+`."""

    version: int
    changes: list[str]
    warnings: list[str]


class WhatIf(Query, frozen=True, kw_only=True):
    """With neither `askers` nor `peer_caused`, what the agent has really received counts. `policy` tries a draft."""

    agent: Name
    action: Action
    askers: Annotated[tuple[Name, ...], Meta(max_length=100)] = ()
    peer_caused: bool | None = None
    policy: Policy | None = None

    def __post_init__(self) -> None:
        normalise(self, "agent", parse_name)
        normalise(self, "askers", lambda names: tuple(map(parse_name, names)))


class Explained(Decision, frozen=True, kw_only=True):
    classes: tuple[str, ...] = ()
    risk: Risk | None = None
    resources: tuple[str, ...] = ()
    peer_caused: bool | None = None
    matched: tuple[str, ...] = ()


class Answer(Reply, frozen=True, kw_only=True):
    """`attention` marks an answer that shows authority to be wider than the safe default."""

    question: str
    answer: str
    attention: bool


class Review(Reply, frozen=True, kw_only=True):
    answers: list[Answer]


GET_POLICY = Operation("policy.get", Query, LivePolicy, Role.OPERATOR, "Read the live policy.")
APPLY_POLICY = Operation(
    "policy.apply", ApplyPolicy, Applied, Role.OPERATOR, "Replace the policy at once, and say what changed."
)
EXPLAIN_POLICY = Operation(
    "policy.explain", WhatIf, Explained, Role.OPERATOR, "Say what `action.begin` would answer, without beginning."
)
REVIEW_POLICY = Operation(
    "policy.review", Query, Review, Role.OPERATOR, "Answer ten questions about authority from the live settings."
)
