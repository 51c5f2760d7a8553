"""Changing a record's tier. An agent's request goes through the gate, as the tool `memory.promote`."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from msgspec import ValidationError, convert, to_builtins
from msgspec.structs import replace

from peergate.rules import gate as gate_rules
from peergate.rules.memory import RANK, Promotion, Record, tier_of, voices
from peergate.service import delegations, influence, memories, proposals, runs, shelves
from peergate.service.call import Call
from peergate.service.members import BROKER
from peergate.service.policies import live_policy
from peergate.service.registry import handles
from peergate.wire.decision import Decision, accept, hold, refuse
from peergate.wire.errors import Forbidden, InvalidRequest
from peergate.wire.ops.actions import Action, RunState
from peergate.wire.ops.memory import PROMOTE_MEMORY, PromoteMemory, Saved, Tier
from peergate.wire.ops.proposals import Proposal, Propose

# Keeping a to-do list, talking, or promoting another record finds nothing out.
_SHOWS_NOTHING = frozenset({"local", "talk", "memory"})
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
    caller, policy, action = call.caller, live_policy(call), _action(record, request.tier, request.evidence)
    deed, askers = policy.describe(action), [name for name in voices(record) if name != caller.name]
    matches, line = policy.match(deed), influence.names_above(call, caller.name)
    if refusal := gate_rules.own_denial(policy, deed, matches, line):
        return memories.saved(call, refusal, record)
    if request.tier is Tier.WORKING and any(_is_own_success(call, item) for item in request.evidence):
        must_ask = any(rule.binds(name) for rule, _ in matches.ask for name in line)
        if not must_ask and not proposals.denials_behind(call, deed, caller.name, caller, askers):
            return _set(call, record, Tier.WORKING, request.evidence, caller.name, "memory.evidence")
    if entry := proposals.waiting(call, caller, deed, None, askers):
        return memories.saved(call, _WAITING, record, entry.proposal.proposal)
    drafted = Propose(
        claim=record.text,
        action=action,
        evidence=request.evidence,
        durability="durable" if request.tier is Tier.FACT else "temporary",
    )
    proposed = proposals.create(call, drafted, askers=askers, origin=f"memory:{record.memory}")
    return memories.saved(call, proposed, record, proposed.proposal)


def _action(record: Record, tier: Tier, evidence: Sequence[str]) -> Action:
    """What an approver sees, and approves. It holds all that an edit can change."""
    args = {
        "memory": record.memory,
        "tier": tier,
        "version": record.version,
        "text": record.text,
        "kind": record.kind,
        "purpose": record.purpose,
        "audience": None if record.readers is None else sorted(record.readers.values()),
        "source": record.source,
        "evidence": list(evidence),
    }
    return Action(PROMOTE_MEMORY.name, to_builtins(args))


def _is_own_success(call: Call, evidence: str) -> bool:
    """Whether this names an action that the gate saw succeed in the caller's tree."""
    run = runs.find(call, evidence.removeprefix("run:")) if evidence.startswith("run:") else None
    if run is None or run.state is not RunState.SUCCEEDED or _SHOWS_NOTHING.issuperset(run.classes):
        return False
    root = delegations.chain(call, call.caller)[-1].member.uid
    return run.uid == root or any(
        row.above[-1] == root for row in call[delegations.DELEGATIONS].where("name", run.agent).values()
    )


def _approved(call: Call, proposal: Proposal, action: Action) -> Decision:
    """Anyone can propose this tool, so the proposal must be just what `promote` would have made."""
    args: Any = action.args
    try:
        asked = convert({name: args[name] for name in ("memory", "tier", "version", "evidence")}, PromoteMemory)
    except (KeyError, TypeError, ValidationError, InvalidRequest):
        return refuse("not_a_promotion", "memory", "Ask for a promotion with the operation `memory.promote`.")
    proposer = call.agent(proposal.proposer)
    record = memories.eligible(call, proposer, [asked.memory]).get(asked.memory)
    if record is None:
        return refuse("unknown_memory", "memory", "The record has expired or been revoked, or is not the proposer's.")
    if args != _action(record, asked.tier, asked.evidence).args:
        return _EDITED
    if not set(voices(record)) <= set(proposals.find(call, proposal.proposal).authors):
        return refuse("not_a_promotion", "memory", "It does not name the record's authors, who must not verify it.")
    if refusal := memories.may_record(call, proposer):
        return refusal
    if asked.tier is Tier.FACT and not (call.by_operator or proposal.verified):
        return refuse("needs_verification", "memory.tier", "A fact needs an operator, or independent verification.")
    if RANK[asked.tier] < RANK[tier_of(record, call.now)]:
        return accept("unchanged", "memory.tier", "The record is already trusted further.")
    by = "policy" if call.caller is BROKER else call.caller.name
    return _set(call, record, asked.tier, asked.evidence, by, "proposal")


def _set(call: Call, record: Record, tier: Tier, evidence: tuple[str, ...], by: str, rule: str) -> Saved:
    until = call.now + timedelta(seconds=call.limits.memory_working_s) if tier is Tier.WORKING else None
    promotion = None if tier is Tier.CANDIDATE else Promotion(tier=tier, by=by, evidence=evidence, until=until)
    promoted = replace(record, promotion=promotion)
    shelves.store(call, record, promoted)
    return memories.saved(call, accept(tier.value, rule, f"The record's tier is now {tier}."), promoted)


proposals.BUILT_IN[PROMOTE_MEMORY.name] = _approved
