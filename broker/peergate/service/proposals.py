"""Making proposals, and keeping them in step with their holds in the operator's queue."""

import secrets
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import Struct, json
from msgspec.structs import replace

from peergate.rules import gate as rules
from peergate.rules.deeds import Deed
from peergate.rules.limits import check_size, passed
from peergate.service import denials, gate, holds, influence
from peergate.service.call import Call
from peergate.service.capabilities import lacks, lineage
from peergate.service.members import Member
from peergate.service.policies import live_policy
from peergate.service.registry import when_due
from peergate.service.runs import KEPT
from peergate.store.cold import ColdTable
from peergate.store.tables import Table
from peergate.store.views import Place, ordered
from peergate.wire.decision import Decision, hold, refuse
from peergate.wire.errors import NotFound, quote
from peergate.wire.ops.actions import Denial
from peergate.wire.ops.holds import Hold, HoldState
from peergate.wire.ops.policy import listed
from peergate.wire.ops.proposals import (
    Durability,
    Proposal,
    ProposalState,
    ProposalText,
    Propose,
    Proposed,
    Source,
    Verification,
)

_INFLUENCES_SHOWN = 50
_CANCELLED_KEPT = timedelta(days=1)


class Entry(Struct, frozen=True, kw_only=True):
    """`authors` are the proposer, the askers and their ancestors: none of them may verify or approve it.

    `quoted` are those of them whose words the broker copied into it.
    """

    proposal: Proposal
    root: str
    authors: tuple[str, ...]
    quoted: tuple[str, ...]
    marks: tuple[str, ...]
    cwd: str | None
    forget_at: datetime | None = None


class Dossier(Struct, frozen=True, kw_only=True):
    """`verifications` are by the top of the verifier's tree, which speaks with one voice."""

    text: ProposalText
    verifications: dict[str, Verification] = {}


def _while(state: ProposalState, value: Callable[[Entry], Hashable]) -> Callable[[Entry], Hashable]:
    return lambda entry: value(entry) if entry.proposal.state is state else None


def place_of(entry: Entry) -> Place:
    return entry.proposal.created_at, entry.proposal.proposal


PROPOSALS = Table(
    "proposals",
    Entry,
    indexes={
        "state": lambda entry: entry.proposal.state,
        "proposer": attrgetter("proposal.proposer"),
        "executor": attrgetter("proposal.executor"),
        "action": _while(
            ProposalState.PENDING, attrgetter("proposal.proposer", "proposal.executor", "proposal.digest")
        ),
        "origin": _while(ProposalState.PENDING, attrgetter("proposal.origin")),
        "cancelled": _while(ProposalState.CANCELLED, attrgetter("root")),
    },
    due=lambda entry: entry.forget_at,
)
OLDEST_FIRST = ordered(PROPOSALS, place_of)
DOSSIERS = ColdTable("proposal", Dossier)


class BuiltIn(NamedTuple):
    """A tool that the broker itself runs at approval. Only its own operation proposes it, with an `origin` that starts
    with this one. `is_open` says whether the caller, an agent, may read, verify or decide on such a proposal.
    """

    origin: str
    carry_out: Callable[[Call, Proposal, ProposalText], Decision]
    is_open: Callable[[Call, ProposalText], bool]


BUILT_IN: dict[str, BuiltIn] = {}

_NEEDS_APPROVAL = hold("needs_approval", "proposal", "The proposal waits for approval.")
_STATES = {
    HoldState.RELEASED: ProposalState.APPROVED,
    HoldState.DENIED: ProposalState.DENIED,
    HoldState.EXPIRED: ProposalState.EXPIRED,
}


def find(call: Call, proposal: str) -> Entry:
    if entry := call[PROPOSALS].get(proposal):
        return entry
    raise NotFound(f"there is no proposal {quote(proposal)}", hint="A settled proposal is forgotten within a week.")


def dossier_of(call: Call, entry: Entry) -> Dossier:
    if dossier := call[DOSSIERS].get(entry.proposal.proposal):
        return dossier
    raise NotFound(f"the text of the proposal {entry.proposal.proposal} is no longer kept")


def is_open(call: Call, entry: Entry) -> bool:
    """Knowing a proposal's id is enough, unless it shows something that has an audience of its own."""
    built_in = BUILT_IN.get(entry.proposal.tool)
    return call.by_operator or not built_in or built_in.is_open(call, dossier_of(call, entry).text)


def cancel(call: Call, entry: Entry, decision: Decision, op: str | None = None) -> None:
    holds.settle(call, call[holds.HOLDS][entry.proposal.proposal], HoldState.CANCELLED, decision, op=op)


def update(call: Call, entry: Entry, **changes: Any) -> Entry:
    entry = replace(entry, proposal=replace(entry.proposal, **changes))
    call[PROPOSALS].put(entry.proposal.proposal, entry)
    return entry


def keep(call: Call, entry: Entry, dossier: Dossier) -> None:
    until = entry.forget_at or entry.proposal.expires_at + KEPT
    call[DOSSIERS].put(entry.proposal.proposal, dossier, ttl_s=(until - call.now).total_seconds())


def denials_behind(
    call: Call, deed: Deed, proposer: str, executor: Member, askers: Sequence[str], known: Sequence[Denial] = ()
) -> tuple[Denial, ...]:
    """The denials of this action to its executor, its proposer, or anyone whose words reached the proposer."""

    def routes() -> influence.Routes:
        onward = () if proposer == executor.name else (executor.name,)
        traced = influence.routes(call, influence.names_above(call, proposer), askers)
        return (
            {name: route + onward for name, route in traced.items()}
            | {denial.agent: denial.via for denial in known}
            | {each.name: (each.name,) for each in lineage(call, executor)}
        )

    policy = live_policy(call)
    return denials.behind(call, policy, deed, policy.match(deed), routes)


def create(
    call: Call,
    request: Propose,
    *,
    askers: Sequence[str] = (),
    origin: str = "proposal",
    sources: Sequence[Source] = (),
) -> Proposed:
    """Queue the caller's proposal. It quotes `askers`, who suggested it beside the senders of `request.caused_by`."""
    quoted = askers
    executor = call.find_agent(request.executor or call.caller.name)
    if executor is None:
        return _refused(call, refuse("unknown_executor", "proposal", f"There is no agent named {request.executor}."))
    if refusal := gate.oversized(call, request.action):
        return _refused(call, refusal)
    policy = live_policy(call)
    deed = policy.describe(request.action)
    if refusal := rules.own_denial(policy, deed, policy.match(deed), influence.names_above(call, executor.name)):
        return _refused(call, refusal, deed)
    cause = gate.cause_of(call, call.caller, listed(request.caused_by))
    askers = [name for name in dict.fromkeys([*askers, *cause.senders]) if name != call.caller.name]
    text = ProposalText(
        claim=request.claim,
        action=request.action,
        interpretation=request.interpretation,
        evidence=listed(request.evidence),
        risks=listed(request.risks),
        sources=(*sources, *cause.sources),
    )
    found = denials_behind(call, deed, call.caller.name, executor, askers)
    decision = hold("denied_before", "proposal", f"{rules.told(found[0])} It needs approval.") if found else None
    decision = decision or _NEEDS_APPROVAL
    proposed = place(call, text, deed, executor, decision, askers, found, origin, request.durability, quoted)
    if proposed.refused:
        return _refused(call, proposed, deed)
    facts = {"tool": deed.label, "classes": deed.classes, "askers": askers, "denials": denials.audited(found)}
    facts = {name: value for name, value in facts.items() if value}
    call.audit(proposed, op="proposal.create", to=executor.name, ref=proposed.proposal, digest=deed.digest, facts=facts)
    return proposed


def place(
    call: Call,
    text: ProposalText,
    deed: Deed,
    executor: Member,
    decision: Decision,
    askers: Sequence[str],
    found: tuple[Denial, ...],
    origin: str,
    durability: Durability = "operational",
    quoted: Sequence[str] = (),
) -> Proposed:
    proposer, policy, args = call.caller, live_policy(call), json.encode(text.action.args)
    prose = len(text.claim.encode()) + len((text.interpretation or "").encode())
    refusal = lacks(call, proposer, "propose") or check_size(prose, None, len(args), call.limits)
    line = lineage(call, proposer)
    if refusal := refusal or _no_room(call, line[-1], executor) or _hand_made(deed, origin):
        return Proposed.of(refusal)
    preview = f"{deed.tool} {args[:1000].decode(errors='ignore')}"
    held = holds.place(
        call, PROPOSAL, text, decision, id=call.id or secrets.token_hex(12), to=executor.name, preview=preview
    )
    call[holds.HOLDS].put(held.hold, replace(held, ref=held.hold))
    others = [name for name in influence.heard_from(call, line) if name not in askers]
    row = Proposal(
        proposal=held.hold,
        state=ProposalState.PENDING,
        proposer=proposer.name,
        executor=executor.name,
        tool=deed.label,
        digest=deed.digest,
        classes=deed.classes,
        risk=policy.risk(deed.classes),
        durability=durability,
        origin=origin,
        created_at=call.now,
        expires_at=held.expires_at,
        verified=0,
        refuted=0,
        verifications_needed=policy.verifications_needed(deed.classes),
        askers=tuple(askers),
        influences=tuple(others[:_INFLUENCES_SHOWN]),
        denials=found,
    )
    entry = Entry(
        proposal=row,
        root=line[-1].uid,
        authors=_with_ancestors(call, (proposer.name, *askers)),
        quoted=_with_ancestors(call, quoted),
        marks=deed.marks,
        cwd=text.action.cwd,
    )
    call[PROPOSALS].put(row.proposal, entry)
    keep(call, entry, Dossier(text=text))
    return Proposed.of(decision, proposal=row.proposal, denials=found)


def _no_room(call: Call, root: Member, executor: Member) -> Decision | None:
    # A cancelled proposal frees its place in the queue and stays on record, so the queue's limits do not bound those.
    if (cancelled := len(call[PROPOSALS].where("cancelled", root.uid))) >= call.limits.proposals_cancelled:
        what = f"{cancelled:,} of your proposals were withdrawn or cancelled in the last day"
        return passed("too_many_cancelled", "proposals_cancelled", call.limits, what)
    return holds.queue_full(call, call.caller, executor.name)


def _hand_made(deed: Deed, origin: str) -> Decision | None:
    if (built_in := BUILT_IN.get(deed.tool)) and not origin.startswith(built_in.origin):
        return refuse("use_operation", "proposal", f"Ask for this with the operation `{deed.tool}`.")
    return None


def _with_ancestors(call: Call, names: Sequence[str]) -> tuple[str, ...]:
    return tuple({above: None for name in names for above in influence.names_above(call, name)})


def waiting(call: Call, executor: Member, deed: Deed, cwd: str | None, askers: Sequence[str]) -> Entry | None:
    """The agent's own pending proposal to run this very action for these askers."""
    for entry in call[PROPOSALS].where("action", (executor.name, executor.name, deed.digest)).values():
        row = entry.proposal
        if entry.cwd in (None, cwd) and set(askers) <= set(row.askers) and call.now < row.expires_at:
            return entry
    return None


def closed(call: Call, entry: Entry) -> Decision | None:
    """The refusal, if a proposal is no longer pending."""
    row = entry.proposal
    state = ProposalState.EXPIRED if row.state is ProposalState.PENDING and row.expires_at <= call.now else row.state
    if state is ProposalState.PENDING:
        return None
    return refuse(f"already_{state}", "proposal", f"This proposal is already {state}.")


def _refused(call: Call, refusal: Decision, deed: Deed | None = None) -> Proposed:
    call.audit(refusal, op="proposal.create", digest=deed.digest if deed else None)
    return Proposed.of(refusal)


def _release(call: Call, held: Hold, _: ProposalText) -> Decision:
    detail = f"A release approves nothing, so this stays held. To approve it: peergate proposal approve {held.hold}"
    return hold("needs_approval", "proposal", detail)


def _settled(call: Call, held: Hold) -> None:
    entry, state = call[PROPOSALS][held.hold], _STATES.get(held.state, ProposalState.CANCELLED)
    if state is ProposalState.DENIED:
        agents = (*entry.authors, entry.proposal.executor)
        denials.record(call, entry.marks, agents, by=call.caller.name, ref=held.hold)
    kept = _CANCELLED_KEPT if state is ProposalState.CANCELLED else KEPT
    entry = replace(entry, marks=(), forget_at=entry.forget_at or call.now + kept)
    update(call, entry, state=state, settled_at=call.now, settled_by=held.settled_by, note=held.note)


@when_due(PROPOSALS)
def _forget(call: Call, entry: Entry) -> None:
    call[PROPOSALS].delete(entry.proposal.proposal)
    call[DOSSIERS].delete(entry.proposal.proposal)


PROPOSAL = holds.HoldKind(name="proposal", body=ProposalText, release=_release, settled=_settled)
