"""Beginning and finishing actions."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from peergate.rules import gate as rules
from peergate.rules.deeds import Deed
from peergate.rules.inert import neutralise
from peergate.rules.policy import Matches
from peergate.service import denials, gate, grants, influence, proposals, runs
from peergate.service.arrivals import RECEIVED, received_key
from peergate.service.attestation import attested
from peergate.service.call import Call
from peergate.service.policies import live_policy
from peergate.service.registry import foresees, handles
from peergate.store.cold import ColdTable
from peergate.store.views import ordered
from peergate.wire.decision import Decision, accept, hold, refuse
from peergate.wire.errors import NotFound, quote
from peergate.wire.ops import actions as ops
from peergate.wire.ops.actions import Begin, Begun, Finish, Finished, Run, RunState
from peergate.wire.ops.attestation import TOOL_HOOK
from peergate.wire.ops.identity import PermissionMode
from peergate.wire.ops.policy import listed
from peergate.wire.ops.proposals import ProposalText

_OLDEST_FIRST = ordered(runs.OPEN, lambda run: (run.began_at, run.run))


@foresees(ops.BEGIN)
def _causes(call: Call, request: Begin) -> Iterator[tuple[ColdTable[Any], str]]:
    for id in listed(request.caused_by):
        yield RECEIVED, received_key(call.caller, id)


@handles(ops.BEGIN)
def begin(call: Call, request: Begin) -> Begun:
    if refusal := gate.oversized(call, request.action):
        return Begun.of(refusal)
    policy = live_policy(call)
    deed = policy.describe(request.action, request.resolved)
    matches = policy.match(deed)
    if refusal := gate.barred(call, policy, call.caller, deed, matches):
        begun = Begun.of(refusal)
    elif request.grant is not None:
        begun = _with_grant(call, request, deed, matches, request.grant)
    else:
        begun = _without_grant(call, request, deed, matches)
    facts: dict[str, object] = {"tool": deed.label, "classes": deed.classes}
    for name in ("run", "grant", "askers"):
        if value := getattr(begun, name):
            facts[name] = value
    if begun.denials:
        facts["denials"] = denials.audited(begun.denials)
    call.audit(begun, ref=begun.proposal or begun.run, digest=deed.digest, facts=facts)
    return begun


def _with_grant(call: Call, request: Begin, deed: Deed, matches: Matches, key: str) -> Begun:
    grant = grants.find(call, key)
    refusal = rules.misuse(grant, call.caller.name, deed, request.action.cwd, call.now)
    if grant and not refusal:
        policy = live_policy(call)
        refusal = rules.outgrown(policy, grant, deed) or rules.asker_denial(policy, grant, deed, matches)
    if refusal:
        return Begun.of(refusal, proposal=grant.proposal if grant else None)
    assert grant
    decision = accept("granted", "grant", f"{grant.approved_by} approved exactly this, once.")
    fields = {"grant": grant.grant, "proposal": grant.proposal}
    run = runs.start(call, call.caller, deed, decision, request.timeout_s, **fields)
    grants.spend(call, grant, run.run)
    return Begun.of(decision, run=run.run, classes=deed.classes, **fields)


def _without_grant(call: Call, request: Begin, deed: Deed, matches: Matches) -> Begun:
    caller, policy, cwd = call.caller, live_policy(call), request.action.cwd
    cause = gate.cause_of(call, caller, listed(request.caused_by))
    if request.turn == "peer":
        cause = replace(cause, claimed=True)
    # A delegated agent has no user of its own.
    adapter = (request.turn == "user" or request.can_prompt) and not caller.parent and attested(call, caller, TOOL_HOOK)
    prompts = PermissionMode.BYPASS not in (caller.permission_mode, caller.reported_mode)
    facts = gate.facts(
        call,
        policy,
        caller,
        deed,
        matches,
        cause,
        user_turn=adapter and request.turn == "user" and not cause.claimed,
        can_prompt=adapter and request.can_prompt and prompts and denials.has_room(call, caller.name, deed),
    )
    decision = rules.decide(policy, facts)
    fields = {"classes": deed.classes, "askers": cause.senders, "denials": tuple(facts.denials)}
    ready = grants.approved(call, caller, deed, cwd)
    if ready and request.use_approved:
        # The grant is spent even where none was needed, or it would remain to run the action a second time.
        granted = _with_grant(call, request, deed, matches, ready.grant)
        if granted.accepted or not decision.accepted:
            return granted
    if decision.refused:
        return Begun.of(decision, **fields)
    if decision.accepted or decision is rules.ASK_USER:
        marks = () if decision.accepted else deed.marks
        run = runs.start(call, caller, deed, decision, request.timeout_s, askers=cause.senders, marks=marks)
        return Begun.of(decision, run=run.run, **fields)
    if ready:
        decision = hold("grant_ready", "grant", "This has been approved. Begin it again with its `grant`.")
        return Begun.of(decision, proposal=ready.proposal, grant=ready.grant, **fields)
    if entry := proposals.waiting(call, caller, deed, cwd, cause.senders):
        if facts.denials:
            proposals.update(call, entry, denials=tuple(facts.denials))
        return Begun.of(decision, proposal=entry.proposal.proposal, **fields)
    claim = f"{caller.name} began this action, and the gate held it."
    text = ProposalText(claim=claim, action=request.action, sources=cause.sources, resolved=request.resolved)
    proposed = proposals.place(call, text, deed, caller, decision, cause.senders, tuple(facts.denials), "action")
    return Begun.of(proposed, proposal=proposed.proposal, **fields)


@handles(ops.FINISH)
def finish(call: Call, request: Finish) -> Finished:
    run = runs.find(call, request.run)
    if run is None or not (call.by_operator or run.uid == call.caller.uid):
        return Finished.of(refuse("unknown_run", "action", "No action of yours has that id."))
    state = RunState(request.outcome)
    decision = _end(call, run, state, request.note)
    state = state if decision.accepted else run.state
    facts = {"tool": run.tool, "run": run.run, "state": state}
    call.audit(decision, to=run.agent, ref=run.proposal or run.run, digest=run.digest, facts=facts)
    return Finished.of(decision, state=state)


handles(ops.SETTLE)(finish)


def _end(call: Call, run: Run, state: RunState, note: str | None) -> Decision:
    if run.state in runs.UNSETTLED:
        if state is RunState.DECLINED:
            agents = influence.names_above(call, run.agent)
            denials.record(call, run.marks, agents, by=f"the user of {run.agent}", ref=run.run)
        runs.end(call, run, state, note and neutralise(note).text)
    elif run.state is not state:
        return refuse("already_finished", "action", f"{run.ended_by} has already recorded it as {run.state}.")
    return accept("recorded", "action", f"It is recorded as {state}.")


@handles(ops.SHOW_RUN)
def show(call: Call, request: ops.ShowRun) -> Run:
    run = runs.find(call, request.run)
    if run and (call.by_operator or run.uid == call.caller.uid):
        return run
    if run and call.caller.name in influence.names_above(call, run.agent)[1:]:
        return replace(run, note=None)
    raise NotFound(f"there is no action {quote(request.run)}", hint="A finished action is forgotten after a week.")


@handles(ops.LIST_RUNS)
def list_runs(call: Call, request: ops.ListRuns) -> ops.Runs:
    table, state, agent, prefix = call[runs.OPEN], request.state, request.agent, request.prefix or ""
    own = None if call.by_operator else call.caller.uid

    def wanted(run: Run) -> bool:
        return (
            own in (None, run.uid)
            and state in (None, run.state)
            and agent in (None, run.agent)
            and run.run.startswith(prefix)
        )

    among = table.among(prefix, uid=own, state=state)
    view = call[_OLDEST_FIRST].of((own, state, agent, prefix), among, wanted)
    return ops.Runs(runs=view.last(request.limit), total=len(view))
