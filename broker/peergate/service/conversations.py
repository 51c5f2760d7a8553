"""Conversations as they are stored: who sits in each, and which posts each has been let see."""

from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from peergate.rules.conversations import advice, stance, turns_left
from peergate.service.call import Call
from peergate.service.chores import Items, emptying
from peergate.service.letters import Letter, Standing
from peergate.service.members import Member
from peergate.service.membership import ON_LEAVING
from peergate.service.notices import notify
from peergate.service.registry import when_due
from peergate.store.cold import ColdTable
from peergate.store.tables import Table
from peergate.store.views import ordered
from peergate.wire.errors import Forbidden, NotFound, quote
from peergate.wire.ops.conversations import CloseReason, Said


class Taken(Struct, frozen=True, array_like=True):
    """A turn that was used. The post itself is in `POSTS`."""

    sender: str
    digest: str
    size: int
    stop_proposed: bool


class Conversation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    title: str
    """Inert."""
    starter: str
    root: str
    started_at: datetime
    max_turns: int
    floor: float
    until: datetime
    """When it is closed for lack of posts or, once closed, deleted."""
    depth: int = 0
    """That of the exchange which led to it."""
    turns: tuple[Taken, ...] = ()
    closed_at: datetime | None = None
    closed_by: str | None = None
    reason: CloseReason | None = None


class Seat(Struct, frozen=True, kw_only=True, omit_defaults=True):
    conversation: str
    agent: str
    sees_title: bool = False
    sees: tuple[int, ...] = ()
    """The turns that it wrote, or that passed its gate."""
    muted: bool = False

    @property
    def key(self) -> str:
        return f"{self.conversation} {self.agent}"


class Streak(Struct, frozen=True, kw_only=True):
    """How many turns two agents have taken, in all their conversations, since they last rested."""

    turns: int
    until: datetime


CONVERSATIONS = Table(
    "conversations",
    Conversation,
    indexes={"open": lambda row: None if row.reason else row.root, "closed": lambda row: row.reason and row.root},
    due=lambda row: row.until,
)
BY_AGE = ordered(CONVERSATIONS, lambda row: (row.started_at, row.id))
SEATS = Table("seats", Seat, indexes={"conversation": lambda seat: seat.conversation, "agent": lambda seat: seat.agent})
STREAKS = Table("streaks", Streak, due=lambda streak: streak.until)
POSTS = ColdTable("post", Said)


def seat_of(call: Call, conversation: str, agent: str) -> Seat | None:
    return call[SEATS].get(f"{conversation} {agent}")


def seats(call: Call, conversation: str) -> list[Seat]:
    return sorted(call[SEATS].where("conversation", conversation).values(), key=lambda seat: seat.agent)


def find(call: Call, id: str) -> Conversation:
    """A conversation that the caller takes part in, or oversees."""
    row = call[CONVERSATIONS].get(id)
    if row is None:
        raise NotFound(f"there is no conversation {quote(id)}", hint="`peergate conversation list` shows them.")
    if not call.by_operator and not seat_of(call, id, call.caller.name):
        hint = "Ask a participant to add you."
        raise Forbidden("you are not a participant in this conversation", hint=hint, code="not_a_participant")
    return row


def visible_turns(call: Call, row: Conversation) -> list[int]:
    seat = seat_of(call, row.id, call.caller.name)
    return sorted(seat.sees) if seat else list(range(1, len(row.turns) + 1))


def post_key(conversation: str, turn: int) -> str:
    return f"{conversation} {turn}"


def streak_key(one: Member, other: Member) -> str:
    return " ".join(sorted((one.root or one.name, other.root or other.name)))


def lifetime(call: Call) -> datetime:
    return call.now + timedelta(seconds=call.limits.conversation_ttl_s)


def standing(call: Call, letter: Letter, reader: Member) -> Standing:
    """How things stand as a post is delivered, which for a released one is later than it was written."""
    turn = letter.turn
    assert turn
    claims = stance(turn.confidence, low=turn.low_confidence, stop_proposed=turn.stop_proposed)
    row, seat = call[CONVERSATIONS].get(turn.conversation), seat_of(call, turn.conversation, reader.name)
    if row is None or seat is None:
        return Standing(title=None, turns_left=0, notes=[claims, "The conversation has ended."])
    used = max(len(row.turns), turn.number)
    return Standing(
        title=row.title if seat.sees_title or letter.sender == row.starter else None,
        turns_left=0 if row.reason else turns_left(used, row.max_turns),
        notes=[claims, advice(used, row.max_turns, row.floor, row.reason)],
        muted=seat.muted,
    )


def reveal(call: Call, letter: Letter, reader: Member) -> None:
    """Put a post in one participant's transcript. The starter's title passes the gate with the starter's post."""
    assert letter.turn
    if seat := seat_of(call, letter.turn.conversation, reader.name):
        titled = seat.sees_title or letter.sender == call[CONVERSATIONS][seat.conversation].starter
        call[SEATS].put(seat.key, replace(seat, sees=(*seat.sees, letter.turn.number), sees_title=titled))


def count_afresh(call: Call, conversation: str, sender: Member, recipient: Member) -> None:
    call[STREAKS].delete(streak_key(sender, recipient))
    if row := call[CONVERSATIONS].get(conversation):
        call[CONVERSATIONS].put(row.id, replace(row, depth=0))


def close(call: Call, row: Conversation, reason: CloseReason, *, by: str | None = None) -> Conversation:
    """`by` is None when the broker closes it."""
    row = replace(row, reason=reason, closed_at=call.now, closed_by=by, until=lifetime(call))
    call[CONVERSATIONS].put(row.id, row)
    facts = {"turns": len(row.turns), "max_turns": row.max_turns}
    call.audit(op="conversation.close", reason=str(reason), ref=row.id, facts=facts)
    detail = f"The conversation {row.id} was closed by {by or 'the broker'} ({reason}). That grants nothing."
    for seat in seats(call, row.id):
        # Telling only those who have seen a post keeps opening and closing from being a way round the gate.
        if seat.sees and not seat.muted and seat.agent != by and (agent := call.find_agent(seat.agent)):
            notify(call, agent, "conversation", detail, ref=row.id, state="closed", reason=str(reason))
    return row


def delete(call: Call, row: Conversation, limit: str) -> None:
    call[CONVERSATIONS].delete(row.id)
    for seat in seats(call, row.id):
        call[SEATS].delete(seat.key)
    for turn in range(1, len(row.turns) + 1):
        call[POSTS].delete(post_key(row.id, turn))
    call.audit(op="conversation.drop", outcome="dropped", rule=f"limits.{limit}", id=None, ref=row.id)


@when_due(CONVERSATIONS)
def _lapse(call: Call, row: Conversation) -> None:
    if row.reason:
        delete(call, row, "conversation_ttl_s")
    else:
        close(call, row, CloseReason.EXPIRED)


@ON_LEAVING.add
def _leave_all(call: Call, member: Member) -> Items:
    for seat in emptying(call[SEATS], "agent", member.name):
        call[SEATS].delete(seat.key)
        row = call[CONVERSATIONS][seat.conversation]
        if not row.reason and len(seats(call, row.id)) < 2:
            close(call, row, CloseReason.ABANDONED)
        yield
