"""Changing a record's tier. An agent's request goes through the gate, as the tool `memory.promote`."""

from datetime import timedelta
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from peergate.rules import gate as gate_rules
from peergate.rules.memory import RANK, Promotion, Record, tier_of, voices
from peergate.service import influence, memories, proposals, runs, shelves
from peergate.service.call import Call
from peergate.service.capabilities import lineage
from peergate.service.members import BROKER, Member
from peergate.service.policies import live_policy
from peergate.service.registry import handles
from peergate.wire.decision import Decision, accept, hold, refuse
from peergate.wire.errors import Forbidden
from peergate.wire.ops.actions import Action, RunState
from peergate.wire.ops.memory import PROMOTE_MEMORY, PromoteMemory, Saved, Tier
from peergate.wire.ops.proposals import Proposal, ProposalText, Propose

# Keeping a to-do list, or promoting another record, finds nothing out.
_SHOWS_NOTHING = frozenset({"local", "memory"})
_ORIGIN = "memory:"
_GONE = refuse("unknown_memory", "memory", "The record has expired or been revoked, or is no longer for its proposer.")
_EDITED = refuse("edited", "memory.version", "The record has been edited since.")
_WAITING = hold("needs_approval", "proposal", "This promotion already waits for approval.")


@handles(PROMOTE_MEMORY)
def promote(call: Call, request: PromoteMemory) -> Saved:
    record, tier, caller = memories.find(call, request.memory), request.tier, call.caller
    if refusal := _EDITED if request.version not in (None, record.version) else memories.may_record(call, caller):
        return memories.saved(call, refusal, record)
    if call.by_operator:
        return _set(call, record, tier, request.evidence, caller.name, "operator")
    if tier is Tier.CANDIDATE:
        if caller.uid not in record.owners:
            raise Forbidden(f"only {record.author} or an operator can make this record a candidate again")
        return _set(call, record, tier, (), caller.name, "memory.author")
    if tier_of(record, call.now) is Tier.FACT:
        return memories.saved(call, accept("unchanged", "memory.tier", "It is already a fact."), record)
    return _through_gate(call, record, request)


def _through_gate(call: Call, record: Record, request: PromoteMemory) -> Saved:
    caller, policy, action = call.caller, live_policy(call), _action(record, request.tier)
    deed, askers = policy.describe(action), [name for name in voices(record) if name != caller.name]
    matches, line = policy.match(deed), influence.names_above(call, caller.name)
    if refusal := gate_rules.own_denial(policy, deed, matches, line):
        return memories.saved(call, refusal, record)
    # Nobody else has looked at the evidence, so only what the broker could check is kept.
    checked = tuple(item for item in request.evidence if request.tier is Tier.WORKING and _is_own_success(call, item))
    if checked and not (
        gate_rules.asks(matches, line) or proposals.denials_behind(call, deed, line[0], caller, askers)
    ):
        return _set(call, record, Tier.WORKING, checked, caller.name, "memory.evidence")
    same = call[proposals.PROPOSALS].where("action", (caller.name, caller.name, deed.digest))
    call[proposals.DOSSIERS].require(same)
    for proposal, entry in same.items():
        if proposals.dossier_of(call, entry).text.evidence == request.evidence and not proposals.closed(call, entry):
            return memories.saved(call, _WAITING, record, proposal)
    drafted = Propose(
        claim=record.text,
        action=action,
        evidence=request.evidence,
        durability="durable" if request.tier is Tier.FACT else "temporary",
    )
    proposed = proposals.create(call, drafted, askers=askers, origin=_ORIGIN + record.memory)
    return memories.saved(call, proposed, record, proposed.proposal)


def _action(record: Record, tier: Tier) -> Action:
    """What an approver sees, and approves. It holds all that an edit can change.

    The evidence is not part of it, so that a denial is not escaped by offering other evidence.
    """
    args = {
        "memory": record.memory,
        "tier": tier,
        "version": record.version,
        "text": record.text,
        "kind": record.kind,
        "purpose": record.purpose,
        "audience": None if record.readers is None else sorted(record.readers.values()),
        "source": record.source,
    }
    return Action(PROMOTE_MEMORY.name, to_builtins(args))


def _is_own_success(call: Call, evidence: str) -> bool:
    """Whether this names an action that the gate saw succeed in the caller's tree."""
    run = runs.find(call, evidence.removeprefix("run:")) if evidence.startswith("run:") else None
    if run is None or run.state is not RunState.SUCCEEDED or _SHOWS_NOTHING.issuperset(run.classes):
        return False
    return run.root == lineage(call, call.caller)[-1].uid


def _proposed(call: Call, reader: Member, text: ProposalText) -> Record | None:
    """The record that a proposal shows, if it is still that version and the reader may recall it."""
    args: Any = text.action.args
    record = memories.eligible(call, reader, [args["memory"]]).get(args["memory"])
    return record if record and record.version == args["version"] else None


def _approved(call: Call, proposal: Proposal, text: ProposalText) -> Decision:
    args: Any = text.action.args
    proposer, tier = call.agent(proposal.proposer), Tier(args["tier"])
    record = _proposed(call, proposer, text)
    if record is None:
        return _GONE
    if refusal := memories.may_record(call, proposer):
        return refusal
    if tier is Tier.FACT and not (call.by_operator or proposal.verified):
        return refuse("needs_verification", "memory.tier", "A fact needs an operator, or independent verification.")
    if RANK[tier] < RANK[tier_of(record, call.now)]:
        return accept("unchanged", "memory.tier", "The record is already trusted further.")
    # Whoever may hear the author recalls the record, so it carries no other agent's prose.
    evidence = text.evidence if proposer.uid in record.owners else (f"proposal:{proposal.proposal}",)
    return _set(call, record, tier, evidence, "policy" if call.caller is BROKER else call.caller.name, "proposal")


@shelves.ON_CHANGED.add
def _outdated(call: Call, old: Record | None, new: Record | None) -> None:
    if old and (new is None or new.version != old.version):
        for entry in list(call[proposals.PROPOSALS].where("origin", _ORIGIN + old.memory).values()):
            proposals.cancel(call, entry, _EDITED if new else _GONE, "hold.cancel")


def _set(call: Call, record: Record, tier: Tier, evidence: tuple[str, ...], by: str, rule: str) -> Saved:
    until = call.now + timedelta(seconds=call.limits.memory_working_s) if tier is Tier.WORKING else None
    promotion = None if tier is Tier.CANDIDATE else Promotion(tier=tier, by=by, evidence=evidence, until=until)
    promoted = replace(record, promotion=promotion)
    if not call.by_operator and (refusal := memories.too_much(call, record, promoted)):
        return memories.saved(call, refusal, record)
    shelves.store(call, record, promoted)
    return memories.saved(call, accept(tier.value, rule, f"The record's tier is now {tier}."), promoted)


proposals.BUILT_IN[PROMOTE_MEMORY.name] = proposals.BuiltIn(
    _ORIGIN, _approved, is_open=lambda call, text: _proposed(call, call.caller, text) is not None
)
