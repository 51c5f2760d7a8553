"""Starting, joining, reading and closing conversations."""

import secrets
from bisect import bisect_right
from itertools import accumulate, islice

from msgspec.structs import asdict, replace

from peergate.rules.conversations import advice, stance, turns_left
from peergate.rules.frame import frame
from peergate.rules.inert import neutralise
from peergate.rules.limits import passed
from peergate.service import conversations, influence
from peergate.service.arrivals import depth_after
from peergate.service.call import Call
from peergate.service.conversations import (
    CONVERSATIONS,
    POSTS,
    SEATS,
    Conversation,
    Seat,
    find,
    post_key,
    seat_of,
    seats,
    visible_turns,
)
from peergate.service.delivery import ON_DELIVERED, Copy
from peergate.service.fanout import unknown_recipient
from peergate.service.freezes import ALLOWED_WHILE_FROZEN
from peergate.service.letters import Letter, wrap
from peergate.service.mail import check_letter, judge
from peergate.service.members import Member
from peergate.service.registry import Later, handles
from peergate.wire.decision import Decision
from peergate.wire.errors import Conflict, Forbidden, InvalidRequest, NotFound
from peergate.wire.ops import conversations as ops
from peergate.wire.ops.conversations import CloseReason, Said, Summary, Transcript

_PAGE_BYTES = 256 << 10

ALLOWED_WHILE_FROZEN.update((ops.MUTE.name, ops.CLOSE.name))


@handles(ops.START)
def start(call: Call, request: ops.Start) -> Summary:
    caller, limits, table = call.caller, call.limits, call[CONVERSATIONS]
    root = caller.root or caller.name
    others = [_agent(call, name) for name in request.participants if name != caller.name]
    if not others:
        raise InvalidRequest("`participants`: name at least one agent besides yourself")
    _check_size(call, len(others) + 1)
    if request.max_turns > limits.conversation_turns:
        _stop(passed("too_many_turns", "conversation_turns", limits, f"`max_turns` is {request.max_turns:,}"))
    if len(table.where("open", root)) >= limits.conversations_open:
        _stop(passed("too_many_conversations", "conversations_open", limits, "Too many of yours are still open"))
    row = Conversation(
        id=secrets.token_hex(8),
        title=neutralise(request.title).text,
        starter=caller.name,
        root=root,
        started_at=call.now,
        max_turns=request.max_turns,
        floor=request.expected_confidence,
        until=conversations.lifetime(call),
        depth=depth_after(call, request.caused_by) if request.caused_by else 0,
    )
    _stop(check_letter(call, caller, wrap(_title(row, caller))))
    if len(closed := table.where("closed", root)) >= limits.conversations_kept:
        conversations.delete(call, min(closed.values(), key=lambda old: old.until), "conversations_kept")
    table.put(row.id, row)
    for agent in (caller, *others):
        _seat(call, row, agent)
    call.audit(ref=row.id, facts={"participants": [agent.name for agent in others], "max_turns": row.max_turns})
    return _summary(call, row)


@handles(ops.ADD)
def add(call: Call, request: ops.Add) -> Summary:
    row = find(call, request.conversation)
    agent = _agent(call, request.agent)
    if row.reason:
        raise Conflict(f"the conversation is closed ({row.reason})", code="conversation_closed")
    _stop(check_letter(call, call.caller, wrap(_title(row, call.caller))))
    if not seat_of(call, row.id, agent.name):
        _check_size(call, len(seats(call, row.id)) + 1)
        _seat(call, row, agent)
    call.audit(ref=row.id, to=agent.name)
    return _summary(call, row)


@handles(ops.MUTE)
def mute(call: Call, request: ops.Mute) -> Summary:
    row = find(call, request.conversation)
    seat = seat_of(call, row.id, call.caller.name)
    assert seat
    call[SEATS].put(seat.key, replace(seat, muted=request.muted))
    call.audit(ref=row.id, facts={"muted": request.muted})
    return _summary(call, row)


@handles(ops.CLOSE)
def close(call: Call, request: ops.Close) -> Summary:
    """Two who agree may both close it. The first reason stands."""
    row = find(call, request.conversation)
    if not row.reason:
        row = conversations.close(call, row, CloseReason(request.reason), by=call.caller.name)
    return _summary(call, row)


@handles(ops.SHOW)
def show(call: Call, request: ops.Show) -> Later[Transcript]:
    row = find(call, request.conversation)
    visible = visible_turns(call, row)
    wanted = [turn for turn in visible if turn > request.after]
    fitting = bisect_right(list(accumulate(row.turns[turn - 1].size for turn in wanted)), _PAGE_BYTES)
    turns, summary = wanted[: max(fitting, 1)], _summary(call, row)
    for turn in turns:
        _note_reading(call, call.caller, row.turns[turn - 1].sender)

    async def transcript() -> Transcript:
        posts = await call[POSTS].stored([post_key(row.id, turn) for turn in turns])
        return Transcript(
            **asdict(summary),
            posts=[_framed(row, said) for said in posts if said],
            withheld=len(row.turns) - len(visible),
            more=len(turns) < len(wanted),
        )

    return transcript


@handles(ops.LIST)
def list_conversations(call: Call, request: ops.ListConversations) -> ops.Summaries:
    table, name = call[CONVERSATIONS], call.caller.name
    prefix, open_only, mine = request.prefix, request.open_only, call[SEATS].where("agent", name)

    def wanted(row: Conversation) -> bool:
        return row.id.startswith(prefix) and not (open_only and row.reason)

    if call.by_operator or len(mine) > request.limit:
        view = call[conversations.BY_AGE].of((prefix, open_only), table.among(prefix), wanted)
    else:
        view = call[conversations.BY_AGE].of(None, [table[seat.conversation] for seat in mine.values()], wanted)
    earlier = view.before((find(call, request.after).started_at, request.after) if request.after else None)
    page = list(islice((row for row in earlier if call.by_operator or seat_of(call, row.id, name)), request.limit + 1))
    summaries = [_summary(call, row) for row in page[: request.limit]]
    return ops.Summaries(conversations=summaries, more=len(page) > request.limit)


def _summary(call: Call, row: Conversation) -> Summary:
    seat, used = seat_of(call, row.id, call.caller.name), len(row.turns)
    if seat and seat.sees_title:
        _note_reading(call, call.caller, row.starter)
    return Summary(
        conversation=row.id,
        kind="agent-chat",
        state="closed" if row.reason else "open",
        started_by=row.starter,
        started_at=row.started_at,
        participants=[each.agent for each in seats(call, row.id)],
        max_turns=row.max_turns,
        turns_used=used,
        turns_left=0 if row.reason else turns_left(used, row.max_turns),
        expected_confidence=row.floor,
        advice=advice(used, row.max_turns, row.floor, row.reason),
        title=row.title if seat is None or seat.sees_title else None,
        muted=bool(seat and seat.muted),
        closed_at=row.closed_at,
        closed_by=row.closed_by,
        close_reason=row.reason,
    )


def _note_reading(call: Call, reader: Member, author: str) -> None:
    """A title or a transcript is a peer's text as mail is, so what the reader does next counts as peer-caused."""
    if reader.role == "agent" and reader.name != author:
        influence.heard(call, reader, author)


@ON_DELIVERED.add
def _title_in_frame(copies: list[Copy]) -> None:
    for copy in copies:
        if turn := copy.parcel.letter.turn:
            call, reader = copy.call, copy.recipient
            if (seat := seat_of(call, turn.conversation, reader.name)) and seat.sees_title:
                _note_reading(call, reader, call[CONVERSATIONS][seat.conversation].starter)


def _framed(row: Conversation, said: Said) -> Said:
    notes = [stance(said.confidence, low=said.low_confidence, stop_proposed=said.stop_proposed)]
    where = f"at turn {said.turn} of the conversation {row.id}"
    prompt = frame(said.sender, said.text, where=where, notes=notes, sections=[("reasoning", said.reasoning)])
    return replace(said, prompt=prompt)


def _seat(call: Call, row: Conversation, agent: Member) -> None:
    """The title is the starter's text, so it is shown only to those who would accept the starter's mail."""
    starter = call.find_agent(row.starter) if seat_of(call, row.id, row.starter) else None
    own = agent.name == row.starter == call.caller.name
    titled = own or bool(starter and judge(call, starter, agent, _title(row, agent)).accepted)
    seat = Seat(conversation=row.id, agent=agent.name, sees_title=titled)
    call[SEATS].put(seat.key, seat)


def _title(row: Conversation, to: Member) -> Letter:
    channel = f"conversation.{row.id}"
    return Letter(id=row.id, sender=row.starter, to=to.name, text=row.title, sent_at=row.started_at, channel=channel)


def _agent(call: Call, name: str) -> Member:
    if agent := call.find_agent(name):
        return agent
    raise NotFound(unknown_recipient(call, name).detail)


def _check_size(call: Call, size: int) -> None:
    if size > call.limits.conversation_size:
        _stop(passed("too_many_participants", "conversation_size", call.limits, f"That makes {size:,} participants"))


def _stop(refusal: Decision | None) -> None:
    if refusal:
        raise Forbidden(refusal.detail, code=refusal.reason)
