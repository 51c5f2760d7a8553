"""Short records of whose words are coming, and for whom. Like turns, they are on disk to outlive the sidecar."""

import contextlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec import DecodeError, json

from peergate.home import write_private
from peergate_adapters.sidecar.protocol import Prompt
from peergate_adapters.sidecar.turns import digest

_CALLS = 100
_JOBS = 1000
_SUBJECTS = 1000


class _Latest[T]:
    """The last `cap` entries, as a JSON object in a file. A process that answers for a stalled sidecar writes it too.

    `otherwise` reads a file that is not such an object, as those of 0.2.0 are not.
    """

    def __init__(
        self, file: Path, cap: int, kind: type[dict[str, T]], otherwise: Callable[[bytes], dict[str, T]] = lambda _: {}
    ) -> None:
        self._file, self._cap, self._kind, self._otherwise = file, cap, kind, otherwise
        self._entries: dict[str, T] = {}
        self._version: tuple[int, int, int] | None = None

    def read(self) -> dict[str, T]:
        try:
            stat = self._file.stat()
        except FileNotFoundError:
            return {}
        if (version := (stat.st_ino, stat.st_mtime_ns, stat.st_size)) != self._version:
            content = self._file.read_bytes()
            try:
                self._entries = json.decode(content, type=self._kind)
            except DecodeError, UnicodeDecodeError:
                self._entries = self._otherwise(content)
            self._version = version
        return self._entries

    def put(self, changes: dict[str, T | None]) -> None:
        """These become the newest. None removes one."""
        entries = [pair for pair in self.read().items() if pair[0] not in changes]
        entries += [(key, value) for key, value in changes.items() if value is not None]
        write_private(self._file, json.encode(dict(entries[-self._cap :])))
        self._version = None


class Announced:
    """Calls of peergate's tools that a hook has seen, with their sessions, which an MCP server does not know."""

    def __init__(self, file: Path) -> None:
        self._calls = _Latest(file, _CALLS, dict[str, list[list[str]]], _listed_calls)

    def add(self, tool: str, args: dict[str, Any], sessions: list[str]) -> None:
        call = _call(tool, args)
        self._calls.put({call: [*self._calls.read().get(call, ()), sessions][-_CALLS:]})

    def sessions(self, tool: str, args: dict[str, Any]) -> list[str]:
        """All that may have made this call. The likeliest is last."""
        return [session for sessions in self._calls.read().get(_call(tool, args), ()) for session in sessions]

    def remove(self, tool: str, args: dict[str, Any]) -> None:
        if seen := self._calls.read().get(call := _call(tool, args)):
            self._calls.put({call: seen[:-1] or None})


class Expected:
    """The session that waits for notices about each proposal or agent."""

    def __init__(self, file: Path) -> None:
        self._sessions = _Latest(file, _SUBJECTS, dict[str, str])

    def add(self, subject: str, session: str) -> None:
        self._sessions.put({subject: session})

    def session(self, subject: str | None) -> str | None:
        return self._sessions.read().get(subject) if subject else None


class Jobs:
    """Prompts and ids of jobs that were scheduled in a peer's turn, and may start in any session.

    A runtime puts its own instructions around a job's prompt, so the last line stands for it.
    """

    def __init__(self, file: Path) -> None:
        self._endings = _Latest(file, _JOBS, dict[str, bool], _listed_digests)

    def add(self, *marks: str) -> None:
        if endings := [_ending(mark) for mark in marks if mark.strip()]:
            self._endings.put(dict.fromkeys(endings, True))

    def started(self, prompt: Prompt) -> bool:
        """What passes for the user's words must end as the job does. The runtime's own text may have it anywhere."""
        known = self._endings.read()
        marks = [prompt.job or "", *([prompt.text] if prompt.source == "user" else prompt.text.split("\n"))]
        return bool(known) and any(_ending(mark) in known for mark in marks)


def prompts_in(args: dict[str, Any]) -> Iterator[str]:
    """What a scheduling tool's arguments tell the job to do. OpenClaw nests it."""
    for key, value in args.items():
        if isinstance(value, dict):
            yield from prompts_in(value)
        elif key.strip() in ("prompt", "message", "text") and isinstance(value, str):
            yield value


def _call(tool: str, args: dict[str, Any]) -> str:
    return digest(json.encode([tool, args], order="sorted").decode())


def _ending(prompt: str) -> str:
    return digest(prompt.strip().rpartition("\n")[2])


def _listed_calls(content: bytes) -> dict[str, list[list[str]]]:
    calls: dict[str, list[list[str]]] = {}
    with contextlib.suppress(DecodeError, UnicodeDecodeError):
        for call, sessions in json.decode(content, type=list[tuple[str, list[str]]]):
            calls.setdefault(call, []).append(sessions)
    return calls


def _listed_digests(content: bytes) -> dict[str, bool]:
    """Whatever is left of a damaged file counts too, since a job that is forgotten runs as the user's."""
    return {found.decode(): True for found in re.findall(rb"[0-9a-f]{32}", content)}
