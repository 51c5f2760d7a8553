"""Short records of whose words are coming, and for whom. Like turns, they are on disk to outlive the sidecar."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import DecodeError, json

from peergate.home import write_private
from peergate_adapters.sidecar.protocol import Prompt
from peergate_adapters.sidecar.turns import digest

_CALLS = 100
_JOBS = 1000
_SUBJECTS = 1000


class Announced:
    """Calls of peergate's tools that a hook has seen, with their sessions, which an MCP server does not know."""

    def __init__(self, file: Path) -> None:
        self._file = file

    def add(self, tool: str, args: dict[str, Any], sessions: list[str]) -> None:
        self._write([*self._read(), (_call(tool, args), sessions)][-_CALLS:])

    def sessions(self, tool: str, args: dict[str, Any]) -> list[str]:
        """All that may have made this call. The likeliest is last."""
        wanted = _call(tool, args)
        return [session for call, sessions in self._read() if call == wanted for session in sessions]

    def remove(self, tool: str, args: dict[str, Any]) -> None:
        calls, wanted = self._read(), _call(tool, args)
        if found := [index for index, (call, _) in enumerate(calls) if call == wanted]:
            del calls[found[-1]]
            self._write(calls)

    def _read(self) -> list[tuple[str, list[str]]]:
        with contextlib.suppress(OSError, DecodeError):
            return json.decode(self._file.read_bytes(), type=list[tuple[str, list[str]]])
        return []

    def _write(self, calls: list[tuple[str, list[str]]]) -> None:
        write_private(self._file, json.encode(calls))


class Expected:
    """The session that waits for notices about each proposal or agent."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._sessions: dict[str, str] = {}
        with contextlib.suppress(OSError, DecodeError):
            self._sessions = json.decode(file.read_bytes(), type=dict[str, str])

    def add(self, subject: str, session: str) -> None:
        others = [pair for pair in self._sessions.items() if pair[0] != subject]
        self._sessions = dict([*others, (subject, session)][-_SUBJECTS:])
        write_private(self._file, json.encode(self._sessions))

    def session(self, subject: str | None) -> str | None:
        return self._sessions.get(subject or "")


class Jobs:
    """Prompts and ids of jobs that were scheduled in a peer's turn, and may start in any session.

    A runtime puts its own instructions around a job's prompt, so the last line stands for it.
    """

    def __init__(self, file: Path) -> None:
        self._file = file

    def add(self, *marks: str) -> None:
        if endings := [_ending(mark) for mark in marks if mark.strip()]:
            write_private(self._file, "\n".join([*self._read(), *endings][-_JOBS:]))

    def started(self, prompt: Prompt) -> bool:
        """What passes for the user's words must end as the job does. The runtime's own text may have it anywhere."""
        known = set(self._read())
        marks = [prompt.job or "", *([prompt.text] if prompt.source == "user" else prompt.text.split("\n"))]
        return bool(known) and any(_ending(mark) in known for mark in marks)

    def _read(self) -> list[str]:
        try:
            return self._file.read_text(encoding="utf-8").split()
        except FileNotFoundError:
            return []


def prompts_in(args: dict[str, Any]) -> Iterator[str]:
    """What a scheduling tool's arguments tell the job to do. OpenClaw nests it."""
    for key, value in args.items():
        if isinstance(value, dict):
            yield from prompts_in(value)
        elif key in ("prompt", "message", "text") and isinstance(value, str):
            yield value


def _call(tool: str, args: dict[str, Any]) -> str:
    return digest(json.encode([tool, args], order="sorted").decode())


def _ending(prompt: str) -> str:
    return digest(prompt.strip().rpartition("\n")[2])
