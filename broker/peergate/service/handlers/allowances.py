"""Allowing a pair: a standing release."""

from bisect import bisect_right
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import accumulate, islice

from msgspec import Struct
from msgspec.structs import replace

from peergate.service import holds
from peergate.service.call import Call
from peergate.service.chores import Chores
from peergate.service.holds import HOLDS, QUEUES
from peergate.service.mail import MESSAGE
from peergate.service.registry import finishes, handles
from peergate.service.settings import PAIRS, pair_key
from peergate.store.cold import ColdTable
from peergate.wire.ops.holds import Hold, HoldState
from peergate.wire.ops.settings import ALLOW_PAIR, Allowed, AllowPair, Pair

# More than a step gets through, since fetching again takes the step back.
_A_FETCH = 128
_BYTES_A_FETCH = 1 << 20
_TALLY_S = 60


class Releasing(Struct, frozen=True, kw_only=True):
    """The holds from before `began_at` are each tried once, oldest first."""

    sender: str
    to: str
    began_at: datetime
    tally: Allowed
    last: tuple[datetime, str] | None = None


RELEASING = Chores("releasing", Releasing)
TALLIES = ColdTable("allowed", Allowed)
"""The final answer, for the request and its retries."""


@handles(ALLOW_PAIR)
def allow_pair(call: Call, request: AllowPair) -> Allowed:
    recipient, sender = call.agent(request.agent).name, call.agent(request.sender).name
    until, key = call.now + timedelta(seconds=request.for_s), pair_key(recipient, sender)
    pair = call[PAIRS].get(key) or Pair(agent=recipient, sender=sender)
    call[PAIRS].put(key, replace(pair, allowed_until=until, allowed_by=call.caller.name))
    call.audit(to=recipient, sender=sender, facts={"until": until})
    tally = Allowed(allowed_until=until, released=0, still_held=0)
    RELEASING.start(call, _ticket(call, tally), Releasing(sender=sender, to=recipient, began_at=call.now, tally=tally))
    return tally


@finishes(ALLOW_PAIR)
async def _counted(call: Call, reply: Allowed) -> Allowed:
    await RELEASING.finish(call, ticket := _ticket(call, reply))
    [tally] = await call[TALLIES].stored([ticket])
    return tally or reply


def _ticket(call: Call, reply: Allowed) -> str:
    return f"{call.caller.uid} {reply.allowed_until.isoformat()}"


@RELEASING.steps
def _release(call: Call, ticket: str, job: Releasing) -> Iterator[Releasing]:
    while some := _next(call, job):
        holds.fetch(call, some)
        for held in some:
            decision, tally = holds.release(call, held), job.tally
            released, still_held = tally.released + decision.accepted, tally.still_held + decision.held
            tally = replace(tally, released=released, still_held=still_held)
            yield (job := replace(job, tally=tally, last=holds.place_of(held)))
    call[TALLIES].put(ticket, job.tally, ttl_s=max(call.limits.id_ttl_s, _TALLY_S))


def _next(call: Call, job: Releasing) -> list[Hold]:
    same = (HoldState.HELD, MESSAGE.name, job.sender, job.to)
    among = call[HOLDS].where("to", job.to).values()
    queue = call[QUEUES].of(same, among, lambda held: (held.state, held.kind, held.sender, held.to) == same)
    some = [held for held in islice(queue.after(job.last), _A_FETCH) if held.held_at < job.began_at]
    return some[: max(bisect_right(list(accumulate(held.size for held in some)), _BYTES_A_FETCH), 1)]
