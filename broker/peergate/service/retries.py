"""Recognising a request that was answered before, by its id."""

from hashlib import sha256

from msgspec import Raw, Struct, json

from peergate.service.call import Call, Request
from peergate.service.members import Member
from peergate.service.membership import ON_REMOVED
from peergate.service.registry import Entangled
from peergate.store.ids import IdRows, IdTable
from peergate.wire import subjects
from peergate.wire.decision import Decision
from peergate.wire.errors import Conflict, PeergateError, quote


class Remembered(Struct, frozen=True, array_like=True, omit_defaults=True):
    digest: str
    answer: Raw
    only_for: str = ""
    """A refusal binds just the copies of one call, which share this reply subject."""


ANSWERS = IdTable("answer", Remembered)

_canonical = json.Encoder(order="deterministic").encode
# Longer than a copy can wait in a stalled server whose clients have gone elsewhere.
_COPIES_LIVE_S = 600


def answer_key(caller: Member, id: str) -> str:
    return f"{caller.uid} {id}"


def recall(requests: list[Request]) -> list[tuple[Request, Remembered]]:
    """Those of these changes that are retries, each with what it must be told."""
    op, keyed = requests[0].op.encode(), {}
    for request in requests:
        if id := request.body.id:
            request.id, request.key = id, answer_key(request.caller, id)
            request.digest = sha256(op + _canonical(request.body.content())).hexdigest()[:32]
            if request.key in keyed:
                raise Entangled
            keyed[request.key] = request
    retries = []
    if keyed:
        answers: IdRows[Remembered] = requests[0].state.slots[ANSWERS]
        for key, first in answers.found(keyed):
            if _binds(first, keyed[key]):
                retries.append((keyed[key], first))
    return retries


def remember(request: Request, answer: bytes) -> None:
    row = Remembered(request.digest, Raw(answer))
    request.state.slots[ANSWERS].put(request.key, row, ttl_s=request.limits.id_ttl_s)


def bind_copies(request: Request) -> None:
    """If the caller of a copy will take it that nothing was done, see that no later copy does it."""
    result = request.result
    if isinstance(result, PeergateError):
        final = result.code not in ("id_reused", "unavailable")
    else:
        final = isinstance(result, Decision) and result.refused
    if final and request.id:
        assert isinstance(request.answer, bytes)
        refused = Remembered("", Raw(request.answer), _copy_of(request))
        request[ANSWERS].put(request.key, refused, ttl_s=min(_COPIES_LIVE_S, request.limits.id_ttl_s))


def _binds(first: Remembered, request: Request) -> bool:
    if first.only_for:
        return first.only_for == _copy_of(request)
    if first.digest != request.digest:
        raise Conflict(
            f"the id {quote(request.body.id)} was already used for a different request",
            hint="Give each new request its own id.",
            code="id_reused",
        )
    return True


def _copy_of(request: Request) -> str:
    return request.reply.removesuffix(subjects.AGAIN).decode()


@ON_REMOVED.add
def _forget_ids(call: Call, member: Member) -> None:
    for rows in call.state.slots.values():
        if isinstance(rows, IdRows):
            rows.drop_owner(member.uid)
