"""Whose calls NATS passes on to a writer.

NATS hands a replica all of its calls in one queue, and can fill that faster than any reader can refuse what is in it.
So each member has a subscription of its own, and one who floods loses it for a while.
"""

import asyncio
import time
from dataclasses import dataclass

from peergate.bus.link import Link
from peergate.service.members import MEMBERS, Member
from peergate.store.state import State
from peergate.wire import subjects

# Waste is counted in bytes, and a frame costs about as much to throw away as this many more.
FRAME_BYTES = 2000
_TOLERATED = 4_000 * FRAME_BYTES
_FORGIVEN_A_SECOND = 20_000 * FRAME_BYTES
_FIRST_S = 5
_LONGEST_S = 600
# A revoked caller is told so until NATS has closed its connections.
_LINGER_S = 30


@dataclass
class _Record:
    forgiven_at: float = 0
    """When the waste so far will have been forgiven."""
    muted_for: int = 0
    muted_until: float = 0


class Hearing:
    def __init__(self, link: Link, state: State) -> None:
        self.is_open = False
        self.muted: set[bytes] = set()
        self._link = link
        self._tenant = state.tenant
        self._members = state[MEMBERS]
        self._heard: set[str] = set()
        self._records: dict[str, _Record] = {}
        self._members.watch(self._changed)

    def open(self) -> None:
        self.is_open = True
        self._hear(*(member.name for member in self._members.values()))

    def close(self) -> None:
        self.is_open = False
        self._link.ignore(*map(self._subject, self._heard))

    def wasted(self, name: str, size: int) -> int | None:
        """Count a frame that was of no use. If that mutes its caller, return for how many seconds."""
        now, record = time.monotonic(), self._records.get(name) or self._records.setdefault(name, _Record())
        record.forgiven_at = max(record.forgiven_at, now) + (size + FRAME_BYTES) / _FORGIVEN_A_SECOND
        if record.forgiven_at - now < _TOLERATED / _FORGIVEN_A_SECOND:
            return None
        again = now < record.muted_until + _LONGEST_S
        record.muted_for = min(4 * record.muted_for, _LONGEST_S) if again and record.muted_for else _FIRST_S
        record.muted_until = now + record.muted_for
        self.muted.add(name.encode())
        self._link.ignore(self._subject(name))
        asyncio.get_running_loop().call_later(record.muted_for, self._unmute, name, record)
        return record.muted_for

    def _unmute(self, name: str, record: _Record) -> None:
        if self._records.get(name) is record and name in self._heard:
            self._hear(name)

    def _hear(self, *names: str) -> None:
        if self.is_open:
            self._heard.update(names)
            self.muted.difference_update(map(str.encode, names))
            self._link.listen(*map(self._subject, names))

    def _changed(self, name: str, old: Member | None, new: Member | None) -> None:
        if new and not old:
            self._records.pop(name, None)
            self._hear(name)
        elif old and not new:
            asyncio.get_running_loop().call_later(_LINGER_S, self._forget, name)

    def _forget(self, name: str) -> None:
        if self.is_open and name not in self._members:
            self._heard.discard(name)
            self._records.pop(name, None)
            self.muted.discard(name.encode())
            self._link.ignore(self._subject(name))

    def _subject(self, name: str) -> str:
        return subjects.call(self._tenant, name, ">")
