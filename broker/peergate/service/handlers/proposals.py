"""Proposing, verifying and deciding."""

from typing import Any

from msgspec import Struct, ValidationError, convert
from msgspec.structs import replace

from peergate.service import approval, grants, holds, proposals
from peergate.service.arrivals import arrivals
from peergate.service.call import Call
from peergate.service.capabilities import gates, lacks
from peergate.service.delivery import ON_DELIVERED, Copy
from peergate.service.freezes import ALLOWED_WHILE_FROZEN
from peergate.service.policies import live_policy
from peergate.service.proposals import Entry
from peergate.service.registry import handles
from peergate.store.cold import ColdTable
from peergate.wire.decision import Decision, accept, refuse
from peergate.wire.errors import Forbidden, InvalidRequest, NotFound, quote
from peergate.wire.ops import proposals as ops
from peergate.wire.ops.actions import Action
from peergate.wire.ops.policy import listed
from peergate.wire.ops.proposals import Approved, Propose, Proposed, Source, Verification, Verified

_VERIFIERS = 50
_NOT_OPEN = "The record that this proposal is about is not one that you may recall."

ALLOWED_WHILE_FROZEN.add(ops.WITHDRAW.name)


class Request(Struct, frozen=True, kw_only=True):
    """A received message that has `requires_gate`, kept as it was sent so that a proposal can quote it."""

    text: str
    evidence: tuple[str, ...]
    requested_actions: tuple[str, ...]
    action: Any


REQUESTS = ColdTable("request", Request)


@ON_DELIVERED.add
def _keep_requests(copies: list[Copy]) -> None:
    for copy in copies:
        letter = copy.parcel.letter
        if letter.requested_actions or letter.type == "proposal":
            action = letter.data.get("action") if isinstance(letter.data, dict) else None
            kept = Request(
                text=letter.text, evidence=letter.evidence, requested_actions=letter.requested_actions, action=action
            )
            key = f"{copy.recipient.uid} {letter.sender} {letter.id}"
            copy.call[REQUESTS].put(key, kept, ttl_s=copy.call.limits.id_ttl_s)


@handles(ops.PROPOSE)
def propose(call: Call, request: Propose) -> Proposed:
    return proposals.create(call, request)


@handles(ops.ADOPT)
def adopt(call: Call, request: ops.Adopt) -> Proposed:
    found = {
        arrival.sender: kept
        for arrival in arrivals(call, call.caller, request.message)
        if request.sender in (None, arrival.sender)
        and (kept := call[REQUESTS].get(f"{call.caller.uid} {arrival.sender} {request.message}"))
    }
    if not found:
        raise NotFound(
            f"you have not lately received a message {quote(request.message)} that has `requires_gate`",
            hint="For any other message, use `proposal.create` with `caused_by`.",
        )
    if len(found) > 1:
        raise InvalidRequest(f"{' and '.join(found)} each sent a message with that id: give `sender`")
    [(sender, kept)] = found.items()
    drafted = Propose(
        claim=kept.text,
        action=request.action or _requested_action(kept),
        executor=request.executor,
        interpretation=request.interpretation,
        evidence=(*kept.evidence, *listed(request.evidence)),
        risks=request.risks,
        durability=request.durability,
    )
    sources = [Source(sender=sender, id=request.message)]
    return proposals.create(call, drafted, askers=[sender], origin="message", sources=sources)


def _requested_action(kept: Request) -> Action:
    try:
        if kept.action is not None:
            return convert(kept.action, Action)
        if len(kept.requested_actions) == 1:
            return Action(kept.requested_actions[0])
    except ValidationError, InvalidRequest:
        # The error would quote the sender's text.
        raise InvalidRequest("the action in that message is malformed: give `action`") from None
    raise InvalidRequest("that message does not name exactly one action: give `action`")


@handles(ops.VERIFY)
def verify(call: Call, request: ops.Verify) -> Verified:
    entry, party = proposals.find(call, request.proposal), call.caller.root or call.caller.name
    dossier = proposals.dossier_of(call, entry)
    refusal = lacks(call, call.caller, "verify") or proposals.closed(call, entry)
    if party in entry.authors:
        refusal = refuse("not_independent", "proposal", "Whoever suggested or proposed something cannot verify it.")
    elif not proposals.is_open(call, entry):
        refusal = refuse("unknown_memory", "proposal", _NOT_OPEN)
    elif party not in dossier.verifications and len(dossier.verifications) >= _VERIFIERS:
        refusal = refuse("too_many_verifications", "proposal", f"A proposal takes at most {_VERIFIERS} verifications.")
    if refusal:
        call.audit(refusal, ref=request.proposal)
        return Verified.of(refusal)
    verification = Verification(
        verifier=call.caller.name,
        method=request.method,
        supports=request.supports,
        at=call.now,
        sources=request.sources,
        note=request.note,
    )
    dossier = replace(dossier, verifications=dossier.verifications | {party: verification})
    proposals.keep(call, entry, dossier)
    counts = {
        "verified": approval.count_verified(dossier),
        "verifications_needed": live_policy(call).verifications_needed(entry.proposal.classes),
    }
    refuted = sum(not each.supports for each in dossier.verifications.values())
    entry = proposals.update(call, entry, refuted=refuted, **counts)
    decision = accept("recorded", "proposal", f"It is recorded. Independent verifications: {counts['verified']}.")
    call.audit(decision, ref=request.proposal, facts={"supports": request.supports, **counts})
    return Verified.of(decision, grant=approval.approve_by_policy(call, entry, dossier), **counts)


@handles(ops.APPROVE)
def approve(call: Call, request: ops.Approve) -> Approved:
    entry = _to_decide(call, request.proposal)
    if not call.by_operator and (request.ttl_s or request.despite_denial or request.allow_for_s):
        raise Forbidden("only an operator may give `ttl_s`, `despite_denial` or `allow_for_s`")
    row = entry.proposal
    askers = [name for name in (row.proposer, *row.askers) if name != row.executor] or row.influences
    if request.allow_for_s and len(askers) != 1:
        raise InvalidRequest(
            "`allow_for_s` needs a proposal that one other agent asked for, counting its proposer",
            hint="Approve it without, and name the pair with `peergate action allow`.",
        )
    approved = approval.approve(call, entry, ttl_s=request.ttl_s, despite_denial=request.despite_denial)
    if approved.accepted and request.allow_for_s:
        for kind in live_policy(call).gated(row.classes):
            grants.allow(call, row.executor, call.agent(askers[0]).name, kind, request.allow_for_s)
    return approved


@handles(ops.DENY_PROPOSAL)
def deny(call: Call, request: ops.DenyProposal) -> Decision:
    entry = _to_decide(call, request.proposal)
    if request.note and not call.by_operator:
        raise Forbidden("only an operator may give a `note`", hint="Send the proposer a message instead.")
    return proposals.closed(call, entry) or holds.deny(call, call[holds.HOLDS][request.proposal], request.note)


@handles(ops.WITHDRAW)
def withdraw(call: Call, request: ops.OneProposal) -> Decision:
    entry = proposals.find(call, request.proposal)
    if entry.proposal.proposer != call.caller.name:
        raise Forbidden("only its proposer may withdraw a proposal")
    if refusal := proposals.closed(call, entry):
        return refusal
    decision = accept("withdrawn", "proposal", "Its proposer withdrew it.")
    proposals.cancel(call, entry, decision)
    return decision


def _to_decide(call: Call, proposal: str) -> Entry:
    if not call.by_operator and not gates(call, call.caller):
        raise Forbidden(f"{call.op} is for operators, and {call.caller.name} is an agent without `gate`")
    entry = proposals.find(call, proposal)
    if forbidden := approval.may_gate(call, entry, entry.proposal.classes):
        raise forbidden
    if not proposals.is_open(call, entry):
        raise Forbidden(f"an operator must decide. {_NOT_OPEN}")
    return entry
