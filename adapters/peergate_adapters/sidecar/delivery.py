"""When mail may enter a session, and when it counts as handed over."""

import os
import time
from dataclasses import dataclass, field

from peergate_adapters.mailroom import Item, Mailroom, Reading
from peergate_adapters.sidecar.marks import Expected
from peergate_adapters.sidecar.protocol import Wait
from peergate_adapters.sidecar.turns import Turns

LANE = "peer:"
"""A gateway gives each peer a session of its own, named with this prefix. No user ever speaks there."""

# Claude Code and Hermes both move a hook's context to a file when it passes 10,000 characters.
_ROOM = 9_000
_ADVICE = "To answer a peer, call the peergate send tool: your own reply does not reach it. Answer only if that helps."
_STALE_S = 600
_AGAIN_S = 30
_REMEMBERED = 1000
# After a restart, every live session's waiter has called again within this time.
_RETURN_S = 10


@dataclass(eq=False)
class Session:
    busy: bool = False
    users_turn: bool = False
    turn: str | None = None
    began: float = 0
    active: float = field(default_factory=time.monotonic)
    pid: int | None = None
    bypass: bool = False
    newest_waiter: float = 0
    offered: list[int] = field(default_factory=list)


class Delivery:
    def __init__(self, mailroom: Mailroom, turns: Turns, expected: Expected) -> None:
        self._mailroom, self._turns, self._expected = mailroom, turns, expected
        self.sessions: dict[str, Session] = {}
        self._started = time.monotonic()
        self._gateway_since = 0.0

    def session(self, name: str) -> Session:
        """The named session, which is now the most recently active."""
        known = self.sessions.pop(name, None)
        session = self.sessions[name] = known or Session()
        session.active = time.monotonic()
        if len(self.sessions) > _REMEMBERED:
            self.close(next(iter(self.sessions)))
        return session

    def close(self, name: str) -> None:
        if session := self.sessions.pop(name, None):
            self._mailroom.give_back(session.offered)

    def start_over(self) -> None:
        self._mailroom.start_over()
        for session in self.sessions.values():
            session.offered = []

    def busy(self) -> list[Session]:
        return [session for session in self.sessions.values() if session.busy]

    def sweep(self) -> None:
        """Close the sessions whose process has gone. Where none is known, a turn that is long silent has crashed."""
        for name, session in list(self.sessions.items()):
            silent = session.busy and time.monotonic() - session.active > _STALE_S
            if not _is_running(session.pid) if session.pid else silent:
                self.close(name)

    def admit(self, wait: Wait) -> None:
        """A waiter replaces its session's older ones. A gateway's ends the turns that its last process left open."""
        if wait.session:
            session = self.sessions.get(wait.session) or self.session(wait.session)
            session.pid = wait.pid
            if wait.since > session.newest_waiter:
                session.newest_waiter = wait.since
                self._mailroom.tell()
        elif wait.since > self._gateway_since:
            self._gateway_since, started = wait.since, time.monotonic() - (time.time() - wait.since)
            for name in [name for name, session in self.sessions.items() if session.active < started]:
                self.close(name)

    def still_wants(self, wait: Wait) -> bool:
        """False once the waiter's session has ended or has a newer waiter."""
        session = self.sessions.get(wait.session or "")
        return not wait.session or bool(session and wait.since >= session.newest_waiter)

    def wake(self, wait: Wait) -> str | None:
        """The session to wake now, if there is one. Mail that a wake-up fails to deliver is tried ever less often."""
        now, busy = time.monotonic(), self.busy()
        for item in self._mailroom.unread():
            name = wait.session or self._lane(item)
            if not (name and self._wakes(item) and now >= item.quiet_until and self._is_for(item, name)):
                continue
            if (session := self.sessions.get(name)) and session.busy:
                continue
            # A gateway that always has some user's turn in progress must still get its mail in the end.
            if not wait.session and any(s.users_turn for s in busy) and now - item.seen_at < _STALE_S:
                continue
            for woken in self._for(name):
                woken.quiet_until = now + _AGAIN_S * 2 ** min(woken.wakes, 7)
                woken.wakes += 1
            return name
        return None

    async def on_wake(self, name: str) -> str:
        """The mail that a wake-up announced, unless the user's own turn has begun meanwhile."""
        session, items = self.session(name), self._for(name)
        text = ""
        if not (session.busy and session.users_turn):
            self._turns.hear(name)
            reading = await self._mailroom.take(items, _ROOM)
            text = self.offer(name, reading)
            text += f"\n\n{_ADVICE}" if reading.heard else ""
        for item in items:
            if not item.taken:
                item.quiet_until, item.wakes = 0, 0
        return text

    async def notices(self, name: str) -> str:
        """The broker's news for a session. It has no peer's text, so it may join the user's own turn."""
        items = [i for i in self._mailroom.unread() if not i.sender and self._expected.session(i.about) == name]
        return self.offer(name, await self._mailroom.take(items, _ROOM))

    def offer(self, name: str, reading: Reading) -> str:
        """The turn is marked on disk before the text leaves."""
        self.session(name).offered += reading.seqs
        if reading.heard:
            self._turns.hear(name, reading.causes)
        return reading.text

    async def handed_over(self, name: str) -> None:
        """The session has gone on working, so its model has what it was offered."""
        session = self.session(name)
        offered, session.offered = session.offered, []
        if offered:
            await self._mailroom.ack(offered)

    def take_back(self, name: str) -> None:
        session = self.session(name)
        self._mailroom.give_back(session.offered)
        session.offered = []

    def _wakes(self, item: Item) -> bool:
        """The verdict on an action that a session waits for is a notice that was asked for."""
        return item.wake or (item.verdict and self._expected.session(item.about) is not None)

    def _for(self, name: str) -> list[Item]:
        return [item for item in self._mailroom.unread() if self._is_for(item, name)]

    def _is_for(self, item: Item, name: str) -> bool:
        if name.startswith(LANE):
            return self._lane(item) == name
        expecting = None if item.sender else self._expected.session(item.about)
        gone = expecting not in self.sessions and time.monotonic() - self._started > _RETURN_S
        return expecting in (name, None, "") or gone

    def _lane(self, item: Item) -> str | None:
        name = LANE + item.sender if item.sender else self._expected.session(item.about) or ""
        return name if name.startswith(LANE) else None


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
