"""Memory, and how far each record is trusted."""

import math
from datetime import datetime
from enum import StrEnum
from typing import Annotated

from msgspec import UNSET, Meta, UnsetType

from peergate.wire.decision import Decision
from peergate.wire.errors import InvalidRequest, quote
from peergate.wire.names import Id, Name, normalise, parse_id, parse_name
from peergate.wire.operation import Change, Operation, Query, Reply, Role

_TEN_YEARS_S = 3660 * 86400

INDEXING = "indexing"
"""The error code of a search that came before the index was ready. Ask again."""

PASSING_SOURCES = ("agent:", "operator:", "conversation:", "delegation:", "memory:")
"""Revoking one of these removes what exists. Any other source also stays barred from new records."""

MemoryId = Annotated[str, Meta(min_length=1, max_length=64, description="A record's id.")]
Source = Annotated[str, Meta(min_length=1, max_length=500)]
Text = Annotated[str, Meta(description="What to remember, in words that will make sense later.")]
Purpose = Annotated[
    str, Meta(description="A label such as `billing`. Only a search for that purpose finds the record.")
]
Audience = Annotated[
    tuple[Name, ...],
    Meta(max_length=100, description="The agents that may recall it besides you. Left out, the whole tenant may."),
]


class Tier(StrEnum):
    """How far a record is trusted. Only the broker sets it."""

    CANDIDATE = "candidate"
    WORKING = "working"
    FACT = "fact"


class Kind(StrEnum):
    """What a record claims to be. No kind grants anything."""

    PREFERENCE = "preference"
    RETRIEVED_FACT = "retrieved_fact"
    POLICY = "policy"


def parse_purpose(text: str) -> str:
    purpose = " ".join(text.casefold().split())
    if not (0 < len(purpose) <= 100 and purpose.isprintable()):
        raise InvalidRequest(f"{quote(text)} is not a purpose: use 1 to 100 printable characters")
    return purpose


def parse_source(text: str) -> str:
    source = text.strip()
    if not (source and source.isprintable()):
        raise InvalidRequest(f"{quote(text)} is not a source: use printable characters on one line")
    kind, _, name = source.partition(":")
    return f"agent:{parse_name(name)}" if kind == "agent" else source


def parse_sources(sources: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(parse_source, sources)))


def _parse_references(references: tuple[str, ...]) -> tuple[str, ...]:
    references = parse_sources(references)
    for reference in references:
        if reference.startswith((*PASSING_SOURCES, "message:")):
            raise InvalidRequest(
                f"{quote(reference)} is a source that the broker sets: use `derived_from` or `message`"
            )
    return references


def parse_finite(number: float) -> float:
    """JSON has no NaN or infinity. They would be sent as `null`, which means no limit."""
    if not math.isfinite(number):
        raise InvalidRequest(f"{number} is not a finite number")
    return number


def parse_text(text: str) -> str:
    if not text.strip():
        raise InvalidRequest("it is empty")
    return text


def _parse_names(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(parse_name, names)))


class SaveMemory(Change, frozen=True, kw_only=True):
    text: Text
    kind: Kind = Kind.RETRIEVED_FACT
    purpose: Purpose | None = None
    audience: Audience | None = None
    retention_s: (
        Annotated[float, Meta(gt=0, le=_TEN_YEARS_S, description="Forget it after this long. Left out, it is kept.")]
        | None
    ) = None
    message: Annotated[Id, Meta(description="The id of the message to you that it came from.")] | None = None
    derived_from: Annotated[
        tuple[MemoryId, ...],
        Meta(max_length=32, description="Records that it was drawn from. It is revoked and expires with them."),
    ] = ()
    references: Annotated[
        tuple[Source, ...], Meta(max_length=32, description="Outside sources that it was drawn from, such as URLs.")
    ] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "text", parse_text)
        normalise(self, "purpose", parse_purpose)
        normalise(self, "audience", _parse_names)
        normalise(self, "retention_s", parse_finite)
        normalise(self, "message", parse_id)
        normalise(self, "references", _parse_references)


class EditMemory(Change, frozen=True, kw_only=True):
    """A field that is left out keeps its value; `null` clears it. Any change makes the record a candidate again."""

    memory: MemoryId
    text: Text | UnsetType = UNSET
    kind: Kind | UnsetType = UNSET
    purpose: Purpose | UnsetType | None = UNSET
    audience: Audience | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        super().__post_init__()
        if all(value is UNSET for value in (self.text, self.kind, self.purpose, self.audience)):
            raise InvalidRequest("give at least one of `text`, `kind`, `purpose` and `audience`")
        if self.text is not UNSET:
            normalise(self, "text", parse_text)
        if self.purpose is not UNSET:
            normalise(self, "purpose", parse_purpose)
        if self.audience is not UNSET:
            normalise(self, "audience", _parse_names)


class Saved(Decision, frozen=True, kw_only=True):
    """`memory` and `tier` are there whenever the record exists. A held promotion names its `proposal`."""

    memory: str = ""
    tier: Tier | None = None
    version: int | None = None
    expires_at: datetime | None = None
    working_until: datetime | None = None
    proposal: str | None = None


class SearchMemory(Query, frozen=True, kw_only=True):
    query: Annotated[
        str, Meta(max_length=16_384, description="Plain words; no syntax is special. Empty lists the newest records.")
    ]
    min_tier: Annotated[Tier, Meta(description="Leave out records that are trusted less than this.")] = Tier.CANDIDATE
    purpose: Annotated[str, Meta(description="What you need it for. Adds records saved for that purpose.")] | None = (
        None
    )
    kind: Kind | None = None
    source: Annotated[Source, Meta(description="Only records drawn from this, such as `agent:ada`.")] | None = None
    limit: Annotated[int, Meta(ge=1, le=100)] = 10
    offset: Annotated[int, Meta(ge=0, le=10_000, description="How many of the best records to skip.")] = 0

    def __post_init__(self) -> None:
        normalise(self, "purpose", parse_purpose)
        normalise(self, "source", parse_source)


class Recollection(Reply, frozen=True, kw_only=True):
    """A record as it is recalled. `text` is inert, and `prompt` is that text framed with its source and tier."""

    memory: str
    tier: Tier
    kind: Kind
    text: str
    prompt: str
    tenant: str
    author: str
    source: str
    saved_at: datetime
    version: int
    purpose: str | None = None
    audience: tuple[str, ...] | None = None
    expires_at: datetime | None = None
    lineage: tuple[str, ...] = ()
    evidence: tuple[str, ...] = ()
    working_until: datetime | None = None
    promoted_by: str | None = None
    edited_by: str | None = None
    edited_at: datetime | None = None
    neutralised: tuple[str, ...] = ()


class Recalled(Reply, frozen=True, kw_only=True):
    """Best match first."""

    records: list[Recollection]
    more: bool = False


class ShowMemory(Query, frozen=True, kw_only=True):
    memory: MemoryId


class PromoteMemory(Change, frozen=True, kw_only=True):
    memory: MemoryId
    tier: Annotated[Tier, Meta(description="The tier to ask for: `working` or `fact`. The broker decides.")]
    evidence: Annotated[
        tuple[Annotated[str, Meta(min_length=1, max_length=1000)], ...],
        Meta(max_length=20, description="What supports it. The broker can check `run:ID`, an action of yours."),
    ] = ()
    version: Annotated[int, Meta(ge=1, description="The version that you read. An edit since is refused.")] | None = (
        None
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tier is Tier.WORKING and not any(item.strip() for item in self.evidence):
            raise InvalidRequest("the tier `working` needs `evidence`")


class RevokeMemory(Change, frozen=True, kw_only=True):
    """Give `memory` for a record, or, as an operator, `source` for anything that appears in a `lineage`."""

    memory: MemoryId | None = None
    source: Source | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "source", parse_source)
        if (self.memory is None) == (self.source is None):
            raise InvalidRequest("give either `memory` or `source`")


class RestoreSource(Change, frozen=True, kw_only=True):
    source: Source

    def __post_init__(self) -> None:
        super().__post_init__()
        normalise(self, "source", parse_source)


class Forgotten(Decision, frozen=True, kw_only=True):
    source: str = ""


_OWNED = frozenset({"tier", "trust", "tenant", "author", "source", "saved_at", "lineage", "promoted_by"})

SAVE_MEMORY = Operation(
    "memory.save", SaveMemory, Saved, Role.ANYONE, "Save something to remember, as a candidate.", owned=_OWNED
)
EDIT_MEMORY = Operation(
    "memory.edit", EditMemory, Saved, Role.ANYONE, "Change your record, which makes it a candidate again.", owned=_OWNED
)
SEARCH_MEMORY = Operation(
    "memory.search",
    SearchMemory,
    Recalled,
    Role.ANYONE,
    "Search the memory that you may recall.",
    owned=frozenset({"tier", "tenant", "author"}),
)
SHOW_MEMORY = Operation("memory.show", ShowMemory, Recollection, Role.ANYONE, "Recall one record by its id.")
PROMOTE_MEMORY = Operation(
    "memory.promote", PromoteMemory, Saved, Role.ANYONE, "Ask the gate to trust a record further."
)
REVOKE_MEMORY = Operation(
    "memory.revoke",
    RevokeMemory,
    Forgotten,
    Role.ANYONE,
    "Delete a record or a source, and all that was drawn from it.",
)
RESTORE_SOURCE = Operation(
    "memory.restore", RestoreSource, Reply, Role.OPERATOR, "Let new records cite a revoked source. Nothing comes back."
)
