"""Saving and finding memory records, within what the agent and everyone above it may do."""

import secrets
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any

from msgspec.structs import replace

from peergate.rules import memory as rules
from peergate.rules.limits import passed
from peergate.rules.memory import Readers, Record, Viewer
from peergate.service import authors, capabilities, delegations, influence, shelves, sources
from peergate.service.call import Call
from peergate.service.delegations import Link
from peergate.service.members import Member
from peergate.service.shelves import RECORDS
from peergate.wire.decision import Decision, refuse
from peergate.wire.errors import NotFound, quote
from peergate.wire.ops.memory import Kind, Saved, Tier
from peergate.wire.sieve import Sieve


def confined_to(links: list[Link]) -> str | None:
    """The one purpose that a chain may use memory for. A child's always equals its parent's, if that has one."""
    return links[0].given.purpose if links[0].given else None


def sieve(
    call: Call,
    member: Member,
    now: datetime,
    purposes: Sequence[str] | None = None,
    *,
    among: Iterable[Record] | None = None,
    **wanted: Any,
) -> Sieve:
    """What a member may recall at this moment, of all records or just of some. See `rules.memory.sieve`."""
    viewers = []
    if member.role == "agent":
        links = delegations.chain(call, member)
        viewers = [Viewer(link.member.uid, link.given.memory if link.given else None) for link in links]
        purposes = [purpose] if (purpose := confined_to(links)) else purposes
        roots = call[shelves.USAGE].where("all", True) if among is None else {record.owners[-1] for record in among}
        wanted["refused"], wanted["held"] = authors.stopped(call, [link.member for link in links], roots)
    return rules.sieve(viewers, call[sources.BARRED].tags(), now, purposes=purposes, **wanted)


def eligible(call: Call, member: Member, ids: Iterable[str]) -> dict[str, Record]:
    """Those of the records that the member may recall. An id may be cut short anywhere after its number."""
    keys = {id: str(number) for id in ids if (number := rules.number_of(id)) is not None}
    call[RECORDS].require(keys.values())
    found = {id: record for id, key in keys.items() if (record := call[RECORDS].get(key))}
    allowed = sieve(call, member, call.now, among=found.values())
    return {id: each for id, each in found.items() if each.memory.startswith(id) and allowed.passes(rules.entry(each))}


def find(call: Call, id: str) -> Record:
    """The answer is the same for a record that is gone and for one that is not the caller's to see."""
    if record := eligible(call, call.caller, [id]).get(id):
        return record
    raise NotFound(f"there is no memory {quote(id)}", hint="It may have expired or been revoked, or not be for you.")


def unnoted(call: Call, reader: Member, records: Collection[Record]) -> bool:
    """Whether `note_recall` would have to write."""
    links = call[influence.LINKS].where("reader", reader.name).values()
    noted = {link.authors[0] for link in links if link.fresh and link.uid == reader.uid}
    return not noted.issuperset(_peers_heard(call, reader, records))


def note_recall(call: Call, reader: Member, records: Collection[Record]) -> None:
    """Recalling a peer's words is receiving them, at every tier: what the reader does next counts as peer-caused."""
    for author in _peers_heard(call, reader, records):
        influence.heard(call, reader, author)


def _peers_heard(call: Call, reader: Member, records: Collection[Record]) -> set[str]:
    current = call.find_agent(reader.name)
    if current is None or current.uid != reader.uid:
        return set()
    own = {each.name for each in capabilities.lineage(call, reader)}
    heard = {name for record in records for name in rules.voices(record)} - own
    if heard or influence.exposed(call, reader):
        return heard
    # An agent's own note may repeat what it was told, long after the telling has been forgotten.
    return {record.author for record in records if record.hearsay}


def may_record(call: Call, member: Member) -> Decision | None:
    return capabilities.lacks(call, member, "record") if member.role == "agent" else None


def readers_of(audience: Iterable[Member] | None) -> Readers | None:
    return None if audience is None else {member.uid: member.name for member in audience}


def save(
    call: Call,
    author: Member,
    text: str,
    *,
    source: str | None = None,
    audience: Iterable[Member] | None = None,
    kind: Kind = Kind.RETRIEVED_FACT,
    purpose: str | None = None,
    retention_s: float | None = None,
    drawn_from: Sequence[Record] = (),
    cites: Sequence[str] = (),
) -> Record | Decision:
    """Store a candidate, or say why not. It reaches no further, and lasts no longer, than what it was drawn from."""
    links = delegations.chain(call, author)
    source = source or (f"memory:{drawn_from[0].memory}" if drawn_from else f"{author.role}:{author.name}")
    lineage = [source, *cites, *(f"{link.member.role}:{link.member.name}" for link in links)]
    lineage += (f"delegation:{link.given.delegation}" for link in links if link.given)
    for record in drawn_from:
        lineage += (f"memory:{record.memory}", *record.lineage)

    imposed = {record.purpose for record in drawn_from} | {confined_to(links)}
    purposes = (imposed | {purpose}) - {None}
    if len(purposes) > 1:
        return refuse("purpose_mismatch", "memory.purpose", "It must keep the purpose of its sources and delegation.")
    ceiling = rules.narrowest([*(_all_who_read(record) for record in drawn_from), *_reach(call, links)])
    ends = [record.expires_at for record in drawn_from if record.expires_at]
    if retention_s:
        ends.append(call.now + timedelta(seconds=retention_s))

    number = shelves.stock(call).last + 1
    record = Record(
        number=number,
        memory=f"{number}-{secrets.token_hex(4)}",
        text=text,
        author=author.name,
        owners=tuple(link.member.uid for link in links),
        source=source,
        lineage=tuple(dict.fromkeys(lineage)),
        saved_at=call.now,
        kind=kind,
        purpose=next(iter(purposes), None),
        readers=rules.narrowest([readers_of(audience), ceiling]),
        confined=ceiling is not None or any(imposed),
        hearsay=bool(cites) or any(each.hearsay for each in drawn_from) or influence.exposed(call, author),
        expires_at=min(ends, default=None),
    )
    if refusal := may_record(call, author) or _bad_lineage(call, record) or too_much(call, None, record):
        return refusal
    for cited in drawn_from:
        if not cited.cited:
            call[RECORDS].put(str(cited.number), replace(cited, cited=True))
    shelves.store(call, None, record)
    return record


def too_much(call: Call, old: Record | None, new: Record) -> Decision | None:
    limits = call.limits
    if (size := len(new.text.encode())) > limits.memory_text_bytes:
        return passed("text_too_large", "memory_text_bytes", limits, f"The text is {size:,} bytes")
    if old is None and shelves.stock(call).records >= limits.memory_records:
        return passed("memory_full", "memory_records", limits, "The tenant's memory is full")
    growth = rules.size_of(new) - (rules.size_of(old) if old else 0)
    if growth > 0 and call[shelves.USAGE].get(new.owners[-1], 0) + growth > limits.memory_bytes_per_agent:
        return passed("memory_full", "memory_bytes_per_agent", limits, "Your share of the memory is full")
    return None


def _bad_lineage(call: Call, record: Record) -> Decision | None:
    if len(record.lineage) > rules.LINEAGE_LENGTH:
        detail = f"It would rest on {len(record.lineage):,} sources, and a record keeps {rules.LINEAGE_LENGTH} at most."
        return refuse("too_many_sources", "memory.lineage", detail)
    if any(sources.is_revoked(call, source) for source in record.lineage):
        return refuse("source_revoked", "memory.lineage", "An operator has revoked one of its sources.")
    return None


def _all_who_read(record: Record) -> Readers | None:
    return None if record.readers is None else record.readers | {record.owners[0]: record.author}


def _reach(call: Call, links: list[Link]) -> Iterable[Readers | None]:
    """Memory is no way for a child to reach an agent that it may not talk with."""
    for _, given in links:
        if given and given.peers is not None:
            yield readers_of(filter(None, map(call.find_agent, given.peers)))


def saved(call: Call, decision: Decision, record: Record, proposal: str | None = None) -> Saved:
    """Audit a decision about a record, and make the answer."""
    tier = rules.tier_of(record, call.now)
    facts = {"tier": tier, "version": record.version} | ({"proposal": proposal} if proposal else {})
    digest = sha256(record.text.encode()).hexdigest()
    call.audit(decision, sender=record.author, ref=record.memory, digest=digest, facts=facts)
    return Saved.of(
        decision,
        memory=record.memory,
        tier=tier,
        version=record.version,
        expires_at=record.expires_at,
        working_until=record.promotion.until if record.promotion and tier is Tier.WORKING else None,
        proposal=proposal,
    )
