"""What a tenant's writer has committed, counted in memory for the console's charts and for Prometheus."""

import logging
import time
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Sequence
from datetime import UTC, datetime
from operator import attrgetter

from peergate.service.members import MEMBERS
from peergate.store.state import Slot, State
from peergate.wire.decision import Outcome
from peergate.wire.ops.audit import AuditRecord

LATENCY_BOUNDS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5)
MINUTES_KEPT = 60

_MESSAGE_OPS = ("message.send", "conversation.post")
_OUTCOMES = frozenset(Outcome)
_FLOWS_A_MINUTE = 256
_UNSORTED_KEYS = 1024
_key = attrgetter("op", "outcome", "reason", "actor", "to")

decisions = logging.getLogger("peergate.decisions")


class MinuteCounts:
    __slots__ = ("flows", "minute", "outcomes")

    def __init__(self, minute: int) -> None:
        self.minute = minute
        """Minutes since the epoch."""
        self.outcomes: Counter[str] = Counter()
        self.flows: Counter[tuple[str, str, str]] = Counter()
        """By sender, recipient and outcome."""


class Meter:
    """A record costs one counter, and a request one more. They are sorted when read, or when the minute turns."""

    def __init__(self, state: State) -> None:
        self.since = datetime.now(UTC)
        self.latencies = [0] * (len(LATENCY_BOUNDS_S) + 1)
        self.latency_sum_s = 0.0
        self._state = state
        self._totals: Counter[tuple[str, str, str]] = Counter()
        self._minutes = deque([MinuteCounts(this_minute())], maxlen=MINUTES_KEPT)
        self._unsorted: Counter[tuple[str, str, str | None, str, str | None]] = Counter()

    def answered(self, count: int, after_s: float) -> None:
        self.latencies[bisect_left(LATENCY_BOUNDS_S, after_s)] += count
        self.latency_sum_s += count * after_s

    def committed(self, records: Sequence[AuditRecord]) -> None:
        if (minute := this_minute()) > self._minutes[-1].minute:
            self._sort()
            self._minutes.append(MinuteCounts(minute))
        self._unsorted.update(map(_key, records))
        if len(self._unsorted) > _UNSORTED_KEYS:
            self._sort()
        if decisions.isEnabledFor(logging.DEBUG):
            for record in records:
                _log(self._state.tenant, record)

    def totals(self) -> Counter[tuple[str, str, str]]:
        """Audit records by operation, outcome and reason."""
        self._sort()
        return self._totals

    def minutes_from(self, first: int) -> list[MinuteCounts]:
        self._sort()
        return [counts for counts in self._minutes if counts.minute >= first]

    def _sort(self) -> None:
        current, members = self._minutes[-1], self._state[MEMBERS]
        for (op, outcome, reason, actor, to), count in self._unsorted.items():
            self._totals[op, str(outcome), reason or ""] += count
            if op.startswith(_MESSAGE_OPS) and outcome in _OUTCOMES:
                current.outcomes[outcome] += count
                flow = (actor, to or "", outcome)
                if flow[1] in members and (flow in current.flows or len(current.flows) < _FLOWS_A_MINUTE):
                    current.flows[flow] += count
        self._unsorted.clear()


def this_minute() -> int:
    return int(time.time()) // 60


def _log(tenant: str, record: AuditRecord) -> None:
    names = ("seq", "actor", "reason", "rule", "id", "sender", "to", "ref", "trace_id")
    fields = {"tenant": tenant, "op": record.op, "outcome": record.outcome}
    fields |= {name: value for name in names if (value := getattr(record, name)) is not None}
    decisions.debug("%s %s", record.op, record.outcome, extra={"fields": fields})


METER = Slot(Meter)
