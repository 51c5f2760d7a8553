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

# How much useless traffic is tolerated at once, and how much more each second.
_FRAMES, _FRAMES_A_SECOND = 4096, 20_000
_FRAMES_AFTER_MUTE = 512
_BYTES, BYTES_A_SECOND = 8 << 20, 40 << 20
# The first is short, since it may have been one burst.
FIRST_MUTE_S = 1
_MUTES_S = (FIRST_MUTE_S, 30, 120, 600)
# A revoked caller is told so until NATS has closed its connections.
_LINGER_S = 30


@dataclass
class _Record:
    """Each `_forgiven_at` is when the waste so far will have been forgiven."""

    frames_forgiven_at: float = 0
    bytes_forgiven_at: float = 0
    offences: int = 0
    muted_until: float = 0


class Hearing:
    def __init__(self, link: Link, state: State) -> None:
        self.is_open = False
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

    def wasted(self, name: str, frames: float, size: int) -> int | None:
        """Count traffic that was of no use. If that mutes its caller, return for how many seconds."""
        now, record = time.monotonic(), self._records.get(name) or self._records.setdefault(name, _Record())
        if now < record.muted_until:
            return None
        record.frames_forgiven_at = max(record.frames_forgiven_at, now) + frames / _FRAMES_A_SECOND
        record.bytes_forgiven_at = max(record.bytes_forgiven_at, now) + size / BYTES_A_SECOND
        if (
            record.frames_forgiven_at < now + _FRAMES / _FRAMES_A_SECOND
            and record.bytes_forgiven_at < now + _BYTES / BYTES_A_SECOND
        ):
            return None
        # It is the same flood if it starts again within as long as it was muted.
        goes_on = record.offences and now < record.muted_until + _mute_s(record.offences)
        record.offences = record.offences + 1 if goes_on else 1
        seconds = _mute_s(record.offences)
        record.muted_until = now + seconds
        # Less is tolerated of one who comes straight back, since the others wait while that is read.
        record.frames_forgiven_at = record.muted_until + (_FRAMES - _FRAMES_AFTER_MUTE) / _FRAMES_A_SECOND
        self._link.cut(self._subject(name))
        asyncio.get_running_loop().call_later(seconds, self._unmute, name, record)
        return seconds

    def _unmute(self, name: str, record: _Record) -> None:
        if self._records.get(name) is record and name in self._heard:
            self._hear(name)

    def _hear(self, *names: str) -> None:
        if self.is_open:
            self._heard.update(names)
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
            self._link.ignore(self._subject(name))

    def _subject(self, name: str) -> str:
        return subjects.call(self._tenant, name, ">")


def _mute_s(offences: int) -> int:
    return _MUTES_S[min(offences, len(_MUTES_S)) - 1]
