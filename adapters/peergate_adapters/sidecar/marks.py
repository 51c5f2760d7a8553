"""Two short records that say whose words are coming. Like turns, they are on disk to outlive the sidecar."""

import contextlib
from pathlib import Path
from typing import Any

from msgspec import DecodeError, json

from peergate.home import write_private
from peergate_adapters.sidecar.turns import digest

_CALLS = 100
_JOBS = 1000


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


class Jobs:
    """Prompts of jobs that were scheduled in a peer's turn, and may start in any session.

    A runtime puts its own instructions before a job's prompt, so the last line stands for it.
    """

    def __init__(self, file: Path) -> None:
        self._file = file

    def add(self, prompt: str) -> None:
        if prompt.strip():
            write_private(self._file, "\n".join([*self._read(), _ending(prompt)][-_JOBS:]))

    def __contains__(self, prompt: str) -> bool:
        return _ending(prompt) in self._read()

    def _read(self) -> list[str]:
        try:
            return self._file.read_text(encoding="utf-8").split()
        except FileNotFoundError:
            return []


def _call(tool: str, args: dict[str, Any]) -> str:
    return digest(json.encode([tool, args], order="sorted").decode())


def _ending(prompt: str) -> str:
    return digest(prompt.strip().rpartition("\n")[2])
