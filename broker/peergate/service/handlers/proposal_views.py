"""Reading proposals. Their text is a peer's, so it passes the inbound decision and counts as received."""

from collections import ChainMap
from itertools import islice

from msgspec import json
from msgspec.structs import replace

from peergate.rules.frame import frame
from peergate.rules.inert import neutralise
from peergate.service import approval, influence, mail, proposals, runs
from peergate.service.call import Call
from peergate.service.capabilities import gates
from peergate.service.grants import GRANTS
from peergate.service.letters import Letter
from peergate.service.members import MEMBERS, Member
from peergate.service.proposals import PROPOSALS, Entry
from peergate.service.registry import handles
from peergate.wire.decision import Decision, accept, hold, strictness
from peergate.wire.ops import proposals as ops
from peergate.wire.ops.proposals import Proposal, ProposalDetail, ProposalState, ProposalText, Verification

_OWN = accept("own", "proposal", "It is not a peer's text.")
_GONE = hold("revoked", "identity", "Its author has been revoked.")


@handles(ops.PROPOSAL_STATUS)
def status(call: Call, request: ops.ShowProposal) -> Proposal:
    return _row(call, proposals.find(call, request.proposal))


@handles(ops.LIST_PROPOSALS)
def list_proposals(call: Call, request: ops.ListProposals) -> ops.Proposals:
    table, caller, state, prefix = call[PROPOSALS], call.caller, request.state, request.prefix or ""
    deciding = not call.by_operator and gates(call, caller)
    keeper = approval.Gatekeeper.of(call, table.groups("executor")) if deciding else None

    def wanted(entry: Entry) -> bool:
        row = entry.proposal
        if state not in (None, row.state) or not row.proposal.startswith(prefix):
            return False
        return _concerns(caller, row) or bool(keeper and not keeper.objection(entry, row.classes))

    among = table.among(prefix, state=state)
    if not (call.by_operator or keeper):
        proposed, executed = table.where("proposer", caller.name), table.where("executor", caller.name)
        if len(proposed) + len(executed) < len(among):
            among = ChainMap(proposed, executed).values()  # type: ignore[arg-type]
    view = call[proposals.OLDEST_FIRST].of((caller.uid, keeper, state, prefix), among, wanted)
    later = view.after(proposals.place_of(proposals.find(call, request.after)) if request.after else None)
    page = [_row(call, each) for each in islice(later, request.limit)]
    return ops.Proposals(proposals=page, total=len(view), more=next(later, None) is not None)


@handles(ops.SHOW_PROPOSAL)
def show(call: Call, request: ops.ShowProposal) -> ProposalDetail:
    entry = proposals.find(call, request.proposal)
    row, dossier = _row(call, entry), proposals.dossier_of(call, entry)
    grant = call[GRANTS].get(row.grant) if row.grant else None
    run = runs.find(call, grant.run) if grant and grant.run else None
    if run and not call.by_operator and run.uid != call.caller.uid:
        run = replace(run, note=None)
    if not proposals.is_open(call, entry):
        return ProposalDetail(proposal=row, verifications=[], grant=grant, run=run)
    text = _inert_text(dossier.text) if _may_read(call, entry) else None
    checks = [_inert_check(each) for each in dossier.verifications.values() if _inbound(call, each.verifier).accepted]
    if not call.by_operator:
        authors = {each.verifier for each in checks} | ({row.proposer, *entry.quoted} if text else set())
        for author in authors - {call.caller.name, *call[MEMBERS].where("role", "operator")}:
            influence.heard(call, call.caller, author)
    prompt = _prompt(row, text, checks) if text else "\n\n".join(_check_prompt(row, each) for each in checks) or None
    return ProposalDetail(proposal=row, verifications=checks, text=text, prompt=prompt, grant=grant, run=run)


def _row(call: Call, entry: Entry) -> Proposal:
    # Whom an agent has heard from is for operators to know, and a tool's name is its proposer's text.
    row = entry.proposal
    return row if call.by_operator else replace(row, influences=(), tool=row.tool if _may_read(call, entry) else "")


def _concerns(member: Member, row: Proposal) -> bool:
    own = member.name in (row.proposer, row.executor) and row.created_at >= member.added_at
    return own or member.role == "operator"


def _may_read(call: Call, entry: Entry) -> bool:
    """Approval is a release for the executor, which must learn what to run: it overrides a hold, and no refusal."""
    row, reader = entry.proposal, call.caller
    same_agent = row.created_at >= reader.added_at
    if call.by_operator or (reader.name == row.proposer and same_agent):
        return True
    decisions = [_inbound(call, name) for name in (row.proposer, *filter(call.find_agent, entry.quoted))]
    strictest = max(decisions, key=strictness)
    to_execute = row.state is ProposalState.APPROVED and row.executor == reader.name and same_agent
    return strictest.accepted or (strictest.held and to_execute)


def _inbound(call: Call, author: str) -> Decision:
    """What would become of this author's mail to the caller."""
    reader, sender = call.caller, call[MEMBERS].get(author)
    if call.by_operator or (sender and (sender.role == "operator" or sender.uid == reader.uid)):
        return _OWN
    if sender is None:
        return _GONE
    return mail.judge(call, sender, reader, Letter(id="", sender=author, to=reader.name, text="", sent_at=call.now))


def _inert(text: str) -> str:
    return neutralise(text).text


def _inert_text(text: ProposalText) -> ProposalText:
    return replace(
        text,
        claim=_inert(text.claim),
        interpretation=text.interpretation and _inert(text.interpretation),
        evidence=tuple(map(_inert, text.evidence)),
        risks=tuple(map(_inert, text.risks)),
    )


def _inert_check(check: Verification) -> Verification:
    sources = tuple(map(_inert, check.sources))
    return replace(check, method=_inert(check.method), sources=sources, note=check.note and _inert(check.note))


def _prompt(row: Proposal, text: ProposalText, checks: list[Verification]) -> str:
    sections = {
        "proposed action, as JSON": _inert(json.encode(text.action).decode()),
        "interpretation": text.interpretation,
        "evidence": "\n".join(text.evidence),
        "risks": "\n".join(text.risks),
    }
    for check in checks:
        sections[f"proposal was {_finding(check)} by {check.verifier}, who wrote"] = _words(check)
    notes = [f"It is {row.state}. Only `action.begin` can say whether its action may run."]
    filled = [(label, body) for label, body in sections.items() if body]
    return frame(row.proposer, text.claim, where=f"in the proposal {row.proposal}", notes=notes, sections=filled)


def _check_prompt(row: Proposal, check: Verification) -> str:
    """Where the proposal's own text is withheld, each verification needs a frame of its own."""
    notes = [f"This peer {_finding(check)} the proposal, whose own text is withheld from you."]
    return frame(check.verifier, _words(check), where=f"about the proposal {row.proposal}", notes=notes)


def _finding(check: Verification) -> str:
    return "supported" if check.supports else "refuted"


def _words(check: Verification) -> str:
    return "\n".join(filter(None, [check.method, *check.sources, check.note]))
