"""A memory record, its tier at a given time, and who may recall it."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from peergate.wire.ops.memory import Kind, Tier
from peergate.wire.sieve import Entry, Sieve

RANK = {Tier.CANDIDATE: 0, Tier.WORKING: 1, Tier.FACT: 2}
LINEAGE_LENGTH = 256

type Readers = dict[str, str]
"""Agents' names by uid. Rights go by uid, so a name that is added again inherits nothing."""

_ANYONE = "reader *"
_ANY_PURPOSE = "purpose"
_FACT = "fact"


class Promotion(Struct, frozen=True, kw_only=True, omit_defaults=True):
    tier: Tier
    by: str
    evidence: tuple[str, ...] = ()
    until: datetime | None = None


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    number: int
    memory: str
    text: str
    author: str
    owners: tuple[str, ...]
    """The uids of the author and of each agent above it. The last one's quota pays for the record."""
    source: str
    lineage: tuple[str, ...]
    """Every source that it was drawn from, at any remove."""
    saved_at: datetime
    kind: Kind = Kind.RETRIEVED_FACT
    purpose: str | None = None
    readers: Readers | None = None
    confined: bool = False
    """Whether its purpose or its readers were imposed by a source or a delegation, and so are not its author's."""
    expires_at: datetime | None = None
    promotion: Promotion | None = None
    version: int = 1
    edited_by: str | None = None
    edited_at: datetime | None = None
    hearsay: bool = False
    """Whether its author had received a peer's text, or cited an outside source."""
    cited: bool = False
    """Whether any record was drawn from this one."""


class Viewer(Struct, frozen=True):
    """One agent of a chain. `handed` is None unless its parent chose the records that it may see."""

    uid: str
    handed: tuple[str, ...] | None = None


def number_of(memory: str) -> int | None:
    """An id is the record's number, a dash and random digits."""
    digits = memory.partition("-")[0]
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 16 else None


def tier_of(record: Record, now: datetime) -> Tier:
    promotion = record.promotion
    return promotion.tier if promotion and (promotion.until is None or now < promotion.until) else Tier.CANDIDATE


def size_of(record: Record) -> int:
    """What a record counts for against a quota. The constant stands for its other fields."""
    evidence = record.promotion.evidence if record.promotion else ()
    return len(record.text.encode()) + sum(map(len, (*record.lineage, *evidence, *(record.readers or ())))) + 256


def voices(record: Record) -> list[str]:
    """The agents whose words it carries: its author, those above the author, and the same for each of its sources."""
    return [source.removeprefix("agent:") for source in record.lineage if source.startswith("agent:")]


def narrowest(audiences: Iterable[Readers | None]) -> Readers | None:
    """Those who are in every audience. None is the whole tenant."""
    limited = [audience for audience in audiences if audience is not None]
    if not limited:
        return None
    return {uid: name for uid, name in limited[0].items() if all(uid in audience for audience in limited)}


def source_tag(source: str) -> str:
    return f"source {source}"


def _author_tag(name_or_uid: str) -> str:
    return f"by {name_or_uid}"


def entry(record: Record) -> Entry:
    promotion = record.promotion
    tags = [
        f"id {record.memory}",
        f"kind {record.kind}",
        f"purpose {record.purpose}" if record.purpose else _ANY_PURPOSE,
        *([_ANYONE] if record.readers is None else (f"reader {uid}" for uid in record.readers)),
        *(f"reader {uid}" for uid in record.owners),
        *map(_author_tag, (record.author, *record.owners)),
        *map(source_tag, record.lineage),
    ]
    if promotion and promotion.tier is Tier.FACT:
        tags.append(_FACT)
    return Entry(
        number=record.number,
        text=record.text,
        tags=tags,
        expires=record.expires_at.timestamp() if record.expires_at else None,
        trusted_until=0 if promotion is None else promotion.until.timestamp() if promotion.until else math.inf,
    )


def sieve(
    chain: Sequence[Viewer],
    barred: Mapping[str, int],
    now: datetime,
    *,
    refused: Collection[str] = (),
    held: Collection[str] = (),
    purposes: Sequence[str] | None = None,
    min_tier: Tier = Tier.CANDIDATE,
    kind: Kind | None = None,
    source: str | None = None,
) -> Sieve:
    """What every agent of the chain may recall. An operator's chain is empty.

    `barred` is as in `Sieve`. With `purposes`, a record that has a purpose must have one of those. `refused` and
    `held` are authors' names or uids. Becoming a fact is a record's release: it overrides a hold, and never a refusal.
    """
    needs = [_open_to(viewer) for viewer in chain]
    if purposes is not None:
        needs.append({_ANY_PURPOSE, *(f"purpose {purpose}" for purpose in purposes)})
    if min_tier is Tier.FACT:
        needs.append({_FACT})
    if kind:
        needs.append({f"kind {kind}"})
    if source:
        needs.append({source_tag(source)})
    stopped = (refused, None), (held, _FACT)
    return Sieve(
        now=now.timestamp(),
        needs=tuple(map(frozenset, needs)),
        barred=barred,
        shunned=tuple((frozenset(map(_author_tag, authors)), excuse) for authors, excuse in stopped if authors),
        trusted=min_tier is Tier.WORKING,
    )


def _open_to(viewer: Viewer) -> set[str]:
    shared = {_ANYONE} if viewer.handed is None else {f"id {memory}" for memory in viewer.handed}
    return {f"reader {viewer.uid}", *shared}
