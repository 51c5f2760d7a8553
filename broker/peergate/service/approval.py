"""The one place where a grant is made."""

import secrets
from collections.abc import Iterable
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from peergate.rules import gate as rules
from peergate.rules.deeds import Deed
from peergate.rules.policy import ReadyPolicy
from peergate.rules.verification import independent
from peergate.service import denials, freezes, gate, grants, holds, influence, proposals, runs
from peergate.service.call import Call
from peergate.service.capabilities import gates
from peergate.service.departures import cut_off
from peergate.service.members import BROKER
from peergate.service.notices import notify
from peergate.service.policies import live_policy
from peergate.service.proposals import BUILT_IN, Dossier, Entry
from peergate.wire.decision import Decision, accept, refuse
from peergate.wire.errors import Forbidden
from peergate.wire.ops.actions import RunState
from peergate.wire.ops.holds import HoldState
from peergate.wire.ops.proposals import Approved, Grant, GrantState


class Gatekeeper(NamedTuple):
    """All that decides which proposals an agent may approve or deny. `kin` are the executors in its own tree."""

    name: str
    root: str
    gates: tuple[str, ...]
    policy: ReadyPolicy
    kin: frozenset[str]

    @classmethod
    def of(cls, call: Call, executors: Iterable[str]) -> Gatekeeper:
        """The caller, for the proposals of these executors."""
        caller, root = call.caller, call.caller.root or call.caller.name
        kin = frozenset(name for name in executors if root in influence.names_above(call, name))
        return cls(caller.name, root, gates(call, caller), live_policy(call), kin)

    def objection(self, entry: Entry, classes: tuple[str, ...]) -> str | None:
        if missing := [kind for kind in self.policy.gated(classes) or classes if kind not in self.gates]:
            return f"{self.name} has not been given `gate` for {', '.join(missing)}: an operator must decide"
        if self.root in entry.authors or entry.proposal.executor in self.kin:
            return "no agent may decide on what it, or its own tree, asked for, proposed or would execute"
        return None


def may_gate(call: Call, entry: Entry, classes: tuple[str, ...]) -> Forbidden | None:
    """Why the caller may not approve or deny this proposal."""
    if call.by_operator:
        return None
    objection = Gatekeeper.of(call, [entry.proposal.executor]).objection(entry, classes)
    return Forbidden(objection) if objection else None


def count_verified(dossier: Dossier, *, without: tuple[str, ...] = ()) -> int:
    checks = dossier.verifications.items()
    return independent((party, each.sources) for party, each in checks if each.supports and party not in without)


def approve(
    call: Call, entry: Entry, *, ttl_s: float | None = None, despite_denial: bool = False, rule: str | None = None
) -> Approved:
    """Approve as the caller, or by the allow rule named. A refusal leaves the proposal waiting."""
    row, policy = entry.proposal, live_policy(call)
    if refusal := proposals.closed(call, entry):
        return _refused(call, entry, refusal)
    dossier, executor = proposals.dossier_of(call, entry), call.agent(row.executor)
    deed = policy.describe(dossier.text.action, dossier.text.resolved)
    if forbidden := may_gate(call, entry, deed.classes):
        raise forbidden
    matches = policy.match(deed)
    entry = proposals.update(
        call,
        entry,
        classes=deed.classes,
        risk=policy.risk(deed.classes),
        verifications_needed=policy.verifications_needed(deed.classes),
        denials=proposals.denials_behind(call, deed, row.proposer, executor, row.askers, row.denials),
    )
    refusal = (
        cut_off(call, call.agent(row.proposer))
        or cut_off(call, executor)
        or freezes.frozen(call, call.agent(row.proposer))
        or freezes.frozen(call, executor)
        or rules.own_denial(policy, deed, matches, influence.names_above(call, executor.name))
        or rules.unready(entry.proposal, by_operator=call.by_operator and not rule, despite_denial=despite_denial)
    )
    built_in = BUILT_IN.get(deed.tool)
    outcome = built_in.carry_out(call, entry.proposal, dossier.text) if built_in and not refusal else None
    if refusal := refusal or (None if not outcome or outcome.accepted else outcome):
        return _refused(call, entry, refusal)

    grant = _grant(call, entry, dossier, deed, ttl_s, rule)
    authority = rule or ("operator" if call.by_operator else "capability.gate")
    decision = accept("approved", authority, f"{grant.approved_by} approved it. The grant is {grant.grant}.")
    holds.settle(call, call[holds.HOLDS][row.proposal], HoldState.RELEASED, decision, op="hold.approve")
    facts: dict[str, object] = {"grant": grant.grant, "tool": deed.label, "verified": row.verified}
    if entry.proposal.denials:
        facts["denials"] = denials.audited(entry.proposal.denials)
    where: dict[str, Any] = {"sender": row.proposer, "to": row.executor, "ref": row.proposal, "digest": deed.digest}
    call.audit(decision, op="proposal.approve", facts=facts, **where)

    remarks = [rules.told(denial) for denial in entry.proposal.denials[:1]]
    if outcome:
        run = runs.start(call, executor, deed, decision, None, grant=grant.grant, proposal=row.proposal)
        grants.spend(call, grant, run.run)
        runs.end(call, run, RunState.SUCCEEDED)
        remarks.append(outcome.detail)
    else:
        detail = f"The proposal {row.proposal} was approved. You may run its action once, with the grant {grant.grant}."
        notify(call, executor, "grant", detail, hold=row.proposal, ref=grant.grant, wake=row.origin == "action")
        if obstacle := gate.barred(call, policy, executor, deed, matches):
            remarks.append(f"It cannot be used as things stand. {obstacle.detail}")
    decision = replace(decision, detail=" ".join([decision.detail, *remarks]))
    fields = {"grant": grant.grant, "expires_at": grant.expires_at, "denials": entry.proposal.denials}
    return Approved.of(decision, proposal=row.proposal, **fields)


def approve_by_policy(call: Call, entry: Entry, dossier: Dossier) -> str | None:
    """The grant, if an allow rule waited for the verifications that the proposal now has."""
    row, policy = entry.proposal, live_policy(call)
    matches = policy.match(policy.describe(dossier.text.action, dossier.text.resolved))
    line_of = partial(influence.names_above, call)
    line = line_of(row.executor)
    if rules.asks(matches, line):
        return None
    # The executor's own check helps a person to decide, but must not be what lets it act.
    verified = count_verified(dossier, without=line)
    waiting = matches._replace(allow=[rule for rule in matches.allow if rule.verifications])
    askers = {row.proposer, *row.askers} - {row.executor}
    if rule := rules.allowing(waiting, line, askers, line_of, verified=verified):
        as_broker = Call(call.broker, call.state, call.batch, BROKER, "proposal.approve", call.now, call.limits)
        return approve(as_broker, entry, rule=rule.name).grant
    return None


def _grant(call: Call, entry: Entry, dossier: Dossier, deed: Deed, ttl_s: float | None, rule: str | None) -> Grant:
    row = entry.proposal
    grant = Grant(
        grant=secrets.token_hex(12),
        state=GrantState.UNSPENT,
        proposal=row.proposal,
        executor=row.executor,
        tool=deed.label,
        digest=deed.digest,
        classes=deed.classes,
        approved_by=rule or call.caller.name,
        approved_at=call.now,
        expires_at=call.now + timedelta(seconds=ttl_s or live_policy(call).settings.grant_ttl_s),
        cwd=entry.cwd,
        askers=entry.authors,
        waived=row.denials,
    )
    call[grants.GRANTS].put(grant.grant, grant)
    entry = proposals.update(call, replace(entry, forget_at=grant.expires_at + runs.KEPT), grant=grant.grant)
    proposals.keep(call, entry, dossier)
    return grant


def _refused(call: Call, entry: Entry, why: Decision) -> Approved:
    row, refusal = entry.proposal, refuse(why.reason, why.rule, why.detail)
    call.audit(refusal, op="proposal.approve", sender=row.proposer, to=row.executor, ref=row.proposal)
    return Approved.of(refusal, proposal=row.proposal, denials=row.denials)
