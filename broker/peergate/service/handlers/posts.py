"""Taking a turn in a conversation."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from msgspec import json
from msgspec.structs import replace

from peergate.rules.conversations import advice, ask_instead, capped, turns_left
from peergate.service import conversations
from peergate.service.arrivals import RECEIVED, received_key
from peergate.service.call import Call
from peergate.service.conversations import CONVERSATIONS, POSTS, STREAKS, Conversation, Streak, Taken, seat_of, seats
from peergate.service.fanout import check_copies, overall, route_to_all
from peergate.service.letters import Letter, Parcel, Turn, wrap
from peergate.service.mail import audit_letter, check_letter
from peergate.service.members import Member
from peergate.service.registry import foresees, handles
from peergate.store.cold import ColdTable
from peergate.wire.decision import Decision, refuse
from peergate.wire.names import new_id
from peergate.wire.ops.conversations import POST, CloseReason, Post, Posted, Said

_UNKNOWN = refuse("unknown_conversation", "conversation", "There is no conversation with that id.")
_OUTSIDER = refuse("not_a_participant", "conversation", "You are not a participant: ask one to add you.")


@foresees(POST)
def _earlier_arrivals(call: Call, request: Post) -> Iterator[tuple[ColdTable[Any], str]]:
    if request.id:
        for other in _others(call, request.conversation):
            yield RECEIVED, received_key(other, request.id)


@handles(POST)
def post(call: Call, request: Post) -> Posted:
    id, row = request.id or new_id(), call[CONVERSATIONS].get(request.conversation)
    if row is None or not seat_of(call, row.id, call.caller.name):
        call.audit(refusal := _OUTSIDER if row else _UNKNOWN, id=id, ref=row.id if row else None)
        return Posted.of(refusal, id=id)
    others = _others(call, row.id)
    parcel = wrap(_letter(call, id, row, request, others), unseen=not request.id)
    if stopped := _closed(row) or check_letter(call, call.caller, parcel) or check_copies(call, parcel, len(others)):
        audit_letter(call, parcel, stopped, to=parcel.letter.to)
        return Posted.of(stopped, id=id, turns_left=_left(row), close_reason=row.reason)

    # The budget bounds repeats within a conversation. The guard counts those across conversations.
    first = all((taken.sender, taken.digest) != (call.caller.name, parcel.digest[:16]) for taken in row.turns)
    routed = route_to_all(call, parcel, others, count_repeat=first)
    alone = routed[0] if len(routed) == 1 else None
    decision = alone or overall(routed, "the other participants")
    if not decision.refused:
        row = _take_turn(call, row, parcel, others)
    low = request.confidence < row.floor and not decision.refused
    doubt = f" {ask_instead(request.confidence, row.floor)}" if low else ""
    return Posted(
        outcome=decision.outcome,
        reason=decision.reason,
        rule=decision.rule,
        detail=f"{decision.detail}{doubt} {advice(len(row.turns), row.max_turns, row.floor, row.reason)}",
        id=id,
        seq=alone.seq if alone else None,
        hold=alone.hold if alone else None,
        neutralised=parcel.inert.kinds if decision.accepted else (),
        recipients=routed,
        turn=None if decision.refused else len(row.turns),
        turns_left=_left(row),
        low_confidence=low,
        close_reason=row.reason,
    )


def _others(call: Call, conversation: str) -> list[Member]:
    return [call.agent(seat.agent) for seat in seats(call, conversation) if seat.agent != call.caller.name]


def _left(row: Conversation) -> int:
    return 0 if row.reason else turns_left(len(row.turns), row.max_turns)


def _closed(row: Conversation) -> Decision | None:
    if row.reason is None:
        return None
    detail = f"The conversation is closed ({row.reason}). Read it for context, and start another if there is new work."
    return refuse("conversation_closed", "conversation", detail)


def _letter(call: Call, id: str, row: Conversation, request: Post, others: list[Member]) -> Letter:
    # A post is as deep as the turns that its pair has just spent in other conversations. This one has its own budget.
    streaks = (call[STREAKS].get(conversations.streak_key(call.caller, other)) for other in others)
    elsewhere = max((streak.turns for streak in streaks if streak), default=0) - len(row.turns)
    return Letter(
        id=id,
        sender=call.caller.name,
        to=f"conversation:{row.id}",
        text=request.text,
        sent_at=call.now,
        channel=f"conversation.{row.id}",
        depth=max(row.depth, elsewhere),
        turn=Turn(
            conversation=row.id,
            number=len(row.turns) + 1,
            confidence=request.confidence,
            reasoning=request.reasoning,
            stop_proposed=request.stop_proposed,
            low_confidence=request.confidence < row.floor,
        ),
    )


def _take_turn(call: Call, row: Conversation, parcel: Parcel, others: list[Member]) -> Conversation:
    letter, turn, inert = parcel.letter, parcel.letter.turn, parcel.inert
    assert turn
    said = Said(
        turn=turn.number,
        id=letter.id,
        sender=letter.sender,
        text=inert.text,
        confidence=turn.confidence,
        reasoning=inert.reasoning,
        sent_at=letter.sent_at,
        stop_proposed=turn.stop_proposed,
        low_confidence=turn.low_confidence,
        neutralised=inert.kinds,
    )
    call[POSTS].put(conversations.post_key(row.id, turn.number), said)
    conversations.reveal(call, letter, call.caller)
    rested = call.now + timedelta(seconds=call.limits.conversation_rest_s)
    for key in {conversations.streak_key(call.caller, other) for other in others}:
        streak = call[STREAKS].get(key)
        call[STREAKS].put(key, Streak(turns=streak.turns + 1 if streak else 1, until=rested))
    taken = Taken(letter.sender, parcel.digest[:16], len(json.encode(said)), turn.stop_proposed)
    row = replace(row, turns=(*row.turns, taken), until=conversations.lifetime(call))
    call[CONVERSATIONS].put(row.id, row)
    return conversations.close(call, row, CloseReason.SOFT_CAP) if capped(turn.number, row.max_turns) else row
