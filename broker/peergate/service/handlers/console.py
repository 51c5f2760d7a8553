"""Console logins, and the live figures."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from peergate.service.backlog import BACKLOG
from peergate.service.call import Call
from peergate.service.logins import CONSOLE_URLS, LOGINS, Login, Stage
from peergate.service.meter import METER, this_minute
from peergate.service.registry import handles
from peergate.store.audit import AUDIT
from peergate.wire.decision import Outcome
from peergate.wire.errors import Conflict, NotFound
from peergate.wire.operation import Query, Reply
from peergate.wire.ops import console as ops

_LIFETIMES: dict[Stage, timedelta] = {"ticket": timedelta(minutes=5), "session": timedelta(hours=12)}
_BUSIEST = 100


@handles(ops.INVITE)
def invite(call: Call, request: ops.Invite) -> ops.Invited:
    return ops.Invited(expires_at=_begin(call, "ticket", request.ticket), url=CONSOLE_URLS.get(call.broker.replica))


@handles(ops.LOG_IN)
def log_in(call: Call, request: ops.LogIn) -> ops.LoggedIn:
    _end(call, "ticket", request.ticket)
    return ops.LoggedIn(expires_at=_begin(call, "session", request.session))


@handles(ops.LOG_OUT)
def log_out(call: Call, request: ops.LogOut) -> Reply:
    _end(call, "session", request.session)
    return Reply()


def _callers(call: Call, stage: Stage) -> Login:
    return Login(stage=stage, operator=call.caller.name, serial=call.caller.serial)


def _begin(call: Call, stage: Stage, digest: str) -> datetime:
    if call[LOGINS].get(digest):
        raise Conflict(f"this {stage} exists already", hint="Make up a new secret.")
    call[LOGINS].put(digest, _callers(call, stage), ttl_s=_LIFETIMES[stage].total_seconds())
    return call.now + _LIFETIMES[stage]


def _end(call: Call, stage: Stage, digest: str) -> None:
    if call[LOGINS].get(digest) != _callers(call, stage):
        raise NotFound(f"this {stage} has been used, has expired, or is another operator's")
    call[LOGINS].delete(digest)


@handles(ops.PULSE)
def pulse(call: Call, _: Query) -> ops.Pulse:
    backlog = call[BACKLOG]
    return ops.Pulse(
        now=call.now, audit_seq=call[AUDIT].head[0], queue_version=backlog.version, waiting=dict(+backlog.by_kind)
    )


@handles(ops.READ_TRAFFIC)
def traffic(call: Call, request: ops.ReadTraffic) -> ops.Traffic:
    first = this_minute() - request.minutes + 1
    counted = {counts.minute: counts for counts in call[METER].minutes_from(first)}
    pairs: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for counts in counted.values():
        for (sender, to, outcome), count in counts.flows.items():
            pairs[sender, to][outcome] += count
    busiest = heapq.nlargest(_BUSIEST, pairs.items(), key=lambda pair: pair[1].total())
    return ops.Traffic(
        since=call[METER].since,
        minutes=[
            ops.Minute(
                start=datetime.fromtimestamp(minute * 60, UTC),
                **_tally(counted[minute].outcomes if minute in counted else {}),
            )
            for minute in range(first, first + request.minutes)
        ],
        flows=[ops.Flow(sender=sender, to=to, **_tally(counts)) for (sender, to), counts in busiest],
    )


def _tally(counts: Mapping[str, int]) -> dict[str, Any]:
    return {outcome.value: counts.get(outcome, 0) for outcome in Outcome}
