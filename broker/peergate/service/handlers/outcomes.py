"""Turning a conversation's outcome into a proposal or a candidate memory, with its provenance."""

from peergate.service import influence, memories, proposals
from peergate.service.call import Call
from peergate.service.conversations import POSTS, Conversation, find, post_key, seats, visible_turns
from peergate.service.registry import handles
from peergate.wire.decision import Decision, accept
from peergate.wire.errors import NotFound
from peergate.wire.ops.conversations import Said
from peergate.wire.ops.memory import Saved
from peergate.wire.ops.outcomes import PROPOSE_OUTCOME, REMEMBER_OUTCOME, ProposeOutcome, RememberOutcome
from peergate.wire.ops.proposals import Propose, Proposed, Source

_CANDIDATE = accept("candidate", "memory", "It is saved as a candidate. Agreement among peers does not make it a fact.")


@handles(PROPOSE_OUTCOME)
def propose(call: Call, request: ProposeOutcome) -> Proposed:
    row = find(call, request.conversation)
    said = _outcome(call, row, request.turn)
    draft = Propose(
        claim=said.text or said.reasoning,
        action=request.action,
        executor=request.executor,
        interpretation=request.interpretation,
        evidence=request.evidence,
        risks=request.risks,
        durability=request.durability,
    )
    source = Source(sender=said.sender, id=said.id)
    return proposals.create(call, draft, askers=_authors(call, row), origin=f"conversation:{row.id}", sources=[source])


@handles(REMEMBER_OUTCOME)
def remember(call: Call, request: RememberOutcome) -> Saved:
    row = find(call, request.conversation)
    said = _outcome(call, row, request.turn)
    record = memories.save(
        call,
        call.caller,
        request.text or said.text or said.reasoning,
        source=f"conversation:{row.id}",
        audience=None if request.share else [call.agent(s.agent) for s in seats(call, row.id) if said.turn in s.sees],
        cites=[f"agent:{author}" for author in _authors(call, row)],
    )
    return Saved.of(record) if isinstance(record, Decision) else memories.saved(call, _CANDIDATE, record)


def _outcome(call: Call, row: Conversation, turn: int | None) -> Said:
    visible = visible_turns(call, row)
    turn = turn or max(visible, key=lambda each: (row.turns[each - 1].stop_proposed, each), default=0)
    said = call[POSTS].get(post_key(row.id, turn)) if turn in visible else None
    if said is None:
        raise NotFound(f"your transcript has no turn {turn}" if turn else "your transcript has no post yet")
    if said.sender != call.caller.name:
        influence.heard(call, call.caller, said.sender)
    return said


def _authors(call: Call, row: Conversation) -> list[str]:
    return sorted({row.turns[turn - 1].sender for turn in visible_turns(call, row)})
