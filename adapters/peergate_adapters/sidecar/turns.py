"""Whose turn each session is in. It is kept on disk, so that a sidecar's death cannot make a peer's turn the user's."""

import hashlib
import time
from collections.abc import Iterable
from pathlib import Path

from msgspec import DecodeError, Struct, json
from msgspec.structs import replace

from peergate.home import write_private

_KEPT_S = 30 * 86400
# The broker remembers a message's id for a day.
_CAUSE_S = 12 * 3600
_CAUSES = 100
_PLANTED = 100
_RESULT_S = 3600


class Cause(Struct, frozen=True):
    sender: str
    id: str
    at: float


class Turn(Struct, frozen=True, kw_only=True):
    """`planted` has digests of prompts that the model scheduled for itself, which will look like the user's.

    `reported` is when a subagent in a peer's turn last finished for this session. Its result may still be queued.
    """

    peer: bool = False
    causes: tuple[Cause, ...] = ()
    planted: tuple[str, ...] = ()
    reported: float = 0

    def hearing(self, causes: Iterable[Cause] = ()) -> Turn:
        """The turn once peer text has entered it."""
        heard = {(cause.sender, cause.id): cause for cause in (*self.causes, *causes)}
        return replace(self, peer=True, causes=tuple(heard.values())[-_CAUSES:])

    def awaits_result(self) -> bool:
        return time.time() - self.reported < _RESULT_S

    def recent(self) -> list[Cause]:
        return [cause for cause in self.causes if time.time() - cause.at < _CAUSE_S]


def digest(text: str) -> str:
    return hashlib.sha256(text.strip().encode(errors="replace")).hexdigest()[:32]


class Turns:
    """Only a session that is in a peer's turn, or may yet be given a peer's words as a prompt, has a file."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __getitem__(self, session: str) -> Turn:
        try:
            return json.decode((self._folder / digest(session)).read_bytes(), type=Turn)
        except FileNotFoundError:
            return Turn()
        except OSError, DecodeError:
            return Turn(peer=True)

    def hear(self, session: str, causes: Iterable[Cause] = ()) -> None:
        self._put(session, self[session].hearing(causes))

    def plant(self, session: str, prompt: str) -> None:
        turn = self[session]
        self._put(session, replace(turn, planted=(*turn.planted, digest(prompt))[-_PLANTED:]))

    def hear_result(self, session: str, causes: Iterable[Cause]) -> None:
        self._put(session, replace(self[session].hearing(causes), reported=time.time()))

    def give_to_user(self, session: str) -> None:
        turn = self[session]
        self._put(session, Turn(planted=turn.planted, reported=turn.reported if turn.awaits_result() else 0))

    def forget_old(self) -> None:
        for path in self._folder.glob("*"):
            if time.time() - path.stat().st_mtime > _KEPT_S:
                path.unlink()

    def _put(self, session: str, turn: Turn) -> None:
        path = self._folder / digest(session)
        if turn == Turn():
            path.unlink(missing_ok=True)
        elif turn != self[session]:
            write_private(path, json.encode(turn).decode())
