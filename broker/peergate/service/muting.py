"""Who floods so hard that NATS itself must drop their calls.

NATS hands a replica all of its calls in one queue, and fills that faster than any reader can refuse what is in it.
"""

import time
from dataclasses import dataclass

# The SDK cannot come near this: it has at most 512 calls out, and waits for seconds on one that is not answered.
_TURNED_AWAY = 100_000
_WINDOW_S = 10
_FIRST_S = 10
_LONGEST_S = 600
# What was queued before NATS took the order is no new offence. Later, it means that another replica's push undid it.
_SETTLING_S = 5


@dataclass
class _Record:
    count: int = 0
    counted_until: float = 0
    muted_for: int = 0
    muted_at: float = 0


class Mutes:
    def __init__(self) -> None:
        self._records: dict[tuple[str, str], _Record] = {}

    def turned_away(self, tenant: str, name: str, count: int) -> int | None:
        """For how many seconds the caller is now muted, if this tips it. Each time in a row is longer."""
        now, record = time.monotonic(), self._records.setdefault((tenant, name), _Record())
        if record.muted_for and now < record.muted_at + _SETTLING_S:
            return None
        if now > record.counted_until:
            record.count, record.counted_until = 0, now + _WINDOW_S
        record.count += count
        if record.count < _TURNED_AWAY:
            return None
        record.count, record.muted_at = 0, now
        record.muted_for = min(max(4 * record.muted_for, _FIRST_S), _LONGEST_S)
        return record.muted_for

    def current(self) -> frozenset[tuple[str, str]]:
        """The tenant and name of each muted caller."""
        now = time.monotonic()
        self._records = {
            who: record
            for who, record in self._records.items()
            if now < record.counted_until or (record.muted_for and now < record.muted_at + 2 * _LONGEST_S)
        }
        return frozenset(who for who, record in self._records.items() if now < record.muted_at + record.muted_for)
