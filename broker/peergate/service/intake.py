"""Requests that have arrived and are not yet answered: bounded for each caller, and taken in turn."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, takewhile
from typing import Any

from msgspec import Struct

from peergate.service.members import Member
from peergate.wire.ops.limits import Limits

# Literal tokens of visible ASCII. NATS does not check a reply subject, and a wildcard or a long one would do harm.
_REPLY_TOKENS = re.compile(rb"(?:\.[!-)+-\-/-=?-~]+)+")
_REPLY_LENGTH = 512


def is_own_reply(reply: bytes, prefix: bytes) -> bool:
    return (
        len(reply) <= _REPLY_LENGTH and reply.startswith(prefix) and bool(_REPLY_TOKENS.fullmatch(reply, len(prefix)))
    )


class Line(Struct, eq=False):
    """One caller's requests. It lasts until they have all been answered."""

    name: str
    waiting: deque[Bundle]
    """Those with requests that are not decided."""
    count: int = 0
    bytes: int = 0
    resting: bool = False


class Bundle(Struct, eq=False):
    """The requests of one NATS message: one, or a batch for the same operation."""

    line: Line
    member: Member | None
    """Who had the name when it arrived."""
    op: str
    reply: bytes
    traceparents: Sequence[str]
    """One for each request, or one for all."""
    payloads: list[bytes]
    size: int
    arrived: float
    is_batch: bool
    stray: bool
    """Whether it came with a reply subject that is not the caller's own."""
    bodies: list[Any] | None = None
    decided: int = 0
    answered: int = 0
    foreseen: bool = False
    """Whether the rows that it is likely to read have ever been fetched."""
    apart: bool = False
    """Whether its requests have turned out to need deciding one at a time."""


def _has_one(line: Line) -> bool:
    return len(line.waiting) == 1


class Intake:
    def __init__(self) -> None:
        self.ready: deque[Line] = deque()
        """The lines that wait for a turn, the next one first."""
        self._lines: dict[str, Line] = {}
        self._served = 0
        """How many lines at the back have had a turn in the last round. Newcomers go before them."""

    def line(self, name: str, size: int, limits: Limits) -> Line | str:
        """The line that a bundle of this size must now join, or the name of the limit that it passes."""
        line = self._lines.get(name)
        if line is None:
            line = self._lines[name] = Line(name, deque())
        elif line.count >= limits.in_flight:
            return "in_flight"
        elif line.bytes + size > limits.in_flight_bytes:
            return "in_flight_bytes"
        return line

    def add(self, bundle: Bundle) -> None:
        line = bundle.line
        line.count += len(bundle.payloads)
        line.bytes += bundle.size
        if not line.waiting and not line.resting:
            self._join(line)
        line.waiting.append(bundle)

    def begin_round(self) -> int:
        """Return how many lines are waiting."""
        self._served = 0
        return len(self.ready)

    def run(self, most: int, most_bytes: int) -> list[Bundle]:
        """The next bundles, while they are for one operation: the first line's, then those of lines that have one."""
        lines = iter(self.ready)
        waiting, run = next(lines).waiting, []
        op = waiting[0].op
        for bundle in chain(waiting, (line.waiting[0] for line in takewhile(_has_one, lines))):
            if most <= 0 or (most_bytes := most_bytes - bundle.size) < 0:
                break
            if bundle.op != op or bundle.apart or bundle.decided:
                break
            most -= len(bundle.payloads)
            run.append(bundle)
        return run

    def remove(self, bundle: Bundle) -> None:
        """It has been decided. If it is not the first line's, it was all that the second had."""
        bundle.line.waiting.popleft()
        if bundle.line is not self.ready[0]:
            del self.ready[1]

    def end_turn(self, *, rest: bool = False) -> None:
        """The first line goes to the back, or with `rest`, out of the order until `wake`."""
        line = self.ready.popleft()
        line.resting = rest
        if line.waiting and not rest:
            self.ready.append(line)
            self._served += 1

    def wake(self, line: Line) -> None:
        line.resting = False
        if line.waiting:
            self._join(line)

    def _join(self, line: Line) -> None:
        self.ready.insert(max(len(self.ready) - self._served, 0), line)

    def upcoming(self, each_line: int) -> Iterator[Bundle]:
        """What will be decided next, up to about this many requests from each line."""
        for line in self.ready:
            left = each_line
            for bundle in line.waiting:
                yield bundle
                if (left := left - len(bundle.payloads)) <= 0:
                    break

    def undecided(self) -> Iterator[Bundle]:
        return (bundle for line in self._lines.values() for bundle in line.waiting)

    def done(self, bundle: Bundle, count: int) -> None:
        """That many of its requests have been answered."""
        line = bundle.line
        line.count -= count
        bundle.answered += count
        if not line.count:
            del self._lines[line.name]
        elif bundle.answered == len(bundle.payloads):
            line.bytes -= bundle.size
