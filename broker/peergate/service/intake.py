"""Requests that have arrived and are not yet answered: bounded for each caller, and taken in turn."""

import re
import time
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any

from peergate.service.members import Member
from peergate.wire.errors import PeergateError
from peergate.wire.operation import Operation
from peergate.wire.ops.limits import Limits

_SHORTEST_TURN, _LONGEST_TURN = 16, 64
_ROUND = 256
_ROUND_BYTES = 1 << 20
# A caller that has had this many requests turned away within the window is no longer answered for each.
_ANSWERED = 20_000
_WINDOW_S = 10

# Literal tokens of visible ASCII. NATS does not check a reply subject, and a wildcard or a long one would do harm.
_REPLY_TOKENS = re.compile(rb"(?:\.[!-)+-\-/-=?-~]+)+")
_REPLY_LENGTH = 512


def is_own_reply(reply: bytes, prefix: bytes) -> bool:
    return (
        len(reply) <= _REPLY_LENGTH and reply.startswith(prefix) and bool(_REPLY_TOKENS.fullmatch(reply, len(prefix)))
    )


class Line:
    """One caller's requests."""

    __slots__ = ("bytes", "count", "name", "turned_away", "unheard", "waiting")

    def __init__(self, name: str) -> None:
        self.name = name
        self.waiting: deque[Request] = deque()
        self.count = 0
        self.bytes = 0
        self.turned_away = 0
        self.unheard = 0
        """How many of those turned away had no reply subject."""


class Request:
    __slots__ = (
        "arrived",
        "body",
        "error",
        "forged",
        "headers",
        "line",
        "member",
        "op",
        "operation",
        "payload",
        "reply",
        "stray",
    )

    body: Any
    line: Line

    def __init__(
        self, member: Member | None, op: str, reply: bytes, headers: bytes, payload: bytes, *, stray: bool
    ) -> None:
        self.arrived = time.monotonic()
        self.member = member
        """Who had the name when the request arrived."""
        self.op = op
        self.reply = b"" if stray else reply
        self.stray = stray
        """Whether it came with a reply subject that is not the caller's own."""
        self.headers = headers
        self.payload = payload
        self.operation: Operation[Any, Any] | None = None
        self.error: PeergateError | None = None
        self.forged: list[str] | None = None


def _turn(line: Line) -> int:
    """A third of what a caller has in flight, so that it, the interceptor and Redis each have some to work on."""
    return min(max(line.count // 3 + 1, _SHORTEST_TURN), _LONGEST_TURN)


class Intake:
    def __init__(self) -> None:
        self._lines: dict[str, Line] = {}
        self._ready: deque[Line] = deque()
        self.overflowed: dict[str, Line] = {}
        self.flooders: dict[bytes, tuple[Line, int]] = {}
        """Each one's line, and how long that was when it was last full."""
        self._refused: Counter[str] = Counter()
        self._window_ends = 0.0

    def __bool__(self) -> bool:
        return bool(self._ready or self.overflowed)

    def add(self, name: str, request: Request, limits: Limits) -> str | None:
        """Queue a request, or return the name of the limit that it passes."""
        line = self._lines.get(name)
        if line is None:
            line = self._lines[name] = Line(name)
        size = len(request.payload)
        if line.count >= limits.in_flight or (line.count and line.bytes + size > limits.in_flight_bytes):
            counted = self.overflowed.setdefault(name, line)
            counted.turned_away += 1
            counted.unheard += not (request.reply or request.stray)
            self._note_refusal(line, request.arrived)
            return "in_flight" if line.count >= limits.in_flight else "in_flight_bytes"
        request.line = line
        line.count += 1
        line.bytes += size
        if not line.waiting:
            self._ready.append(line)
        line.waiting.append(request)
        return None

    def sheds(self, name: bytes) -> bool:
        """Turn a flooder's request away at the least cost, if its line is still full. It hears of that in a notice."""
        line, full_at = self.flooders.get(name) or (None, 0)
        if line is None or line.count < full_at:
            return False
        counted = self.overflowed.setdefault(line.name, line)
        counted.turned_away += 1
        counted.unheard += 1
        return True

    def _note_refusal(self, line: Line, now: float) -> None:
        if now > self._window_ends:
            self._window_ends = now + _WINDOW_S
            self._refused.clear()
        self._refused[line.name] += 1
        if self._refused[line.name] >= _ANSWERED:
            self.flooders[line.name.encode()] = (line, line.count)

    def take(self) -> list[Request]:
        """A round of requests: each caller's in order, and no caller for long while another waits."""
        taken: list[Request] = []
        size = 0
        for _ in range(len(self._ready)):
            line = self._ready.popleft()
            for _ in range(min(len(line.waiting), _turn(line))):
                taken.append(request := line.waiting.popleft())
                size += len(request.payload)
                if size >= _ROUND_BYTES:
                    break
            if line.waiting:
                self._ready.append(line)
            if size >= _ROUND_BYTES or len(taken) >= _ROUND:
                break
        return taken

    def put_back(self, requests: Sequence[Request], *, last: Line) -> None:
        """Return the undecided end of a round. Its callers are next, except for `last`, who has had its turn."""
        for request in reversed(requests):
            request.line.waiting.appendleft(request)
        lines = dict.fromkeys([*(request.line for request in requests), *self._ready])
        self._ready = deque(sorted(lines, key=lambda line: line is last))

    def done(self, request: Request) -> None:
        line = request.line
        line.count -= 1
        line.bytes -= len(request.payload)
        if not line.count:
            del self._lines[line.name]
            if self.flooders:
                self.flooders.pop(line.name.encode(), None)
