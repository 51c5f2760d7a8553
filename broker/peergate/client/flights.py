"""Requests that survive outages: each is repeated with the same id until it is answered or its time is up.

Those for one operation that are made in one turn of the event loop fly together, as a batch in one NATS message.
"""

import asyncio
from collections import deque
from itertools import count
from time import monotonic
from typing import Any

from msgspec import Struct, json

from peergate.bus import frames
from peergate.bus.link import Link
from peergate.wire import subjects
from peergate.wire.errors import NO, ErrorReply, InvalidRequest

Answer = asyncio.Future[bytes | None]

_WINDOW = 512
_WINDOW_BYTES = 4 << 20
# In one tick, so that the broker never takes repeats for a flood.
_REPEATED_BYTES = 1 << 20
_BATCH = 32
_BATCH_BYTES = 1 << 16
_HEADER_BYTES = 256
_TICK_S = 0.1
_SILENCE_S = 2.0
# Gentle, so that a repeat comes soon after a standby has taken over.
_BACKOFF = 1.1

_BUSY = (b'{"error":{"code":"unavailable"', b'{"error":{"code":"too_many_in_flight"')
_TOO_MANY = b'{"outcome":"refused","reason":"too_many_in_flight"'
_is_done = asyncio.Future.done


class _Flight(Struct, eq=False):
    kind: tuple[str, float, bool, bool]
    """What its requests share: the operation, the timeout, and whether they have ids and trace contexts."""
    deadline: float
    payloads: list[bytes]
    answers: list[Answer]
    traceparents: list[Any]
    size: int
    reply: bytes = b""
    repeat_at: float = 0
    patience: float = _SILENCE_S
    repeated: bool = False
    """From then on only a copy's refusal counts: the broker holds every other copy to that one."""

    def settled(self) -> bool:
        return all(map(_is_done, self.answers))

    def give_up(self) -> None:
        for answer in self.answers:
            if not answer.done():
                answer.set_result(None)


class Flights:
    def __init__(self, link: Link, calls: str, replies: bytes) -> None:
        """`calls` and `replies` are the starts of subjects."""
        self.last_stall = "it did not answer"
        self._link = link
        self._calls = calls
        self._replies = replies
        self._numbers = count(1)
        self._boarding: deque[_Flight] = deque()
        self._flying: dict[bytes, _Flight] = {}
        self._requests = self._bytes = 0
        self._stall: str | None = None
        self._leaving = self._ticking = False

    def ask(self, operation: str, payload: bytes, timeout: float, has_id: bool, traceparent: str | None) -> Answer:
        """The answer is None if none came in time."""
        loop, size, kind = asyncio.get_running_loop(), len(payload), (operation, timeout, has_id, bool(traceparent))
        answer: Answer = loop.create_future()
        # Raw JSON may hold line breaks, where they can only be white space.
        payload = payload.replace(b"\n", b" ")
        last = self._boarding[-1] if self._leaving and self._boarding else None
        room = min(_BATCH_BYTES, self._link.max_payload // 2)
        if last and last.kind == kind and len(last.answers) < _BATCH and last.size + size <= room:
            last.payloads.append(payload)
            last.answers.append(answer)
            last.traceparents.append(traceparent)
            last.size += size
            return answer
        if size > self._link.max_payload - _HEADER_BYTES:
            problem = f"the request is {size:,} bytes; NATS's max_payload is {self._link.max_payload:,}"
            raise InvalidRequest(problem, code="too_large")
        self._boarding.append(_Flight(kind, monotonic() + timeout, [payload], [answer], [traceparent], size))
        if self._link.failure:
            self.link_changed()
        elif not self._flying and len(self._boarding) == 1:
            # With nothing in flight, the first has no reason to wait for company.
            self._take_off()
        elif not self._leaving:
            self._leaving = True
            loop.call_soon(self._take_off)
        if not self._ticking:
            self._ticking = True
            loop.call_later(_TICK_S, self._tick)
        return answer

    def answered(self, subject: bytes, headers: bytes, payload: bytes) -> None:
        flight = self._flying.get(subject.removesuffix(subjects.AGAIN))
        if flight is None:
            return
        if headers.startswith(frames.NO_RESPONDERS):
            self._stall = "no interceptor is serving, or it has muted this caller"
            return
        answers = flight.answers
        if payload[:1].isdigit():
            first, *lines = payload.split(b"\n")
            answers = answers[int(first) :]
        else:
            lines = [payload] * len(answers)
        for answer, line in zip(answers, lines, strict=False):
            if not (answer.done() or (line.startswith(NO) and self._is_no_answer(flight, subject, line))):
                answer.set_result(line)
        if flight.settled():
            self._land(flight)
            if self._boarding:
                self._take_off()

    def link_changed(self) -> None:
        if self._flying or not self._link.connected:
            self._stall = "NATS is unreachable"
        if self._link.failure:
            for flight in (*self._flying.values(), *self._boarding):
                flight.give_up()

    def _is_no_answer(self, flight: _Flight, subject: bytes, refusal: bytes) -> bool:
        if refusal.startswith(_BUSY):
            self._stall = json.decode(refusal, type=ErrorReply).error.message
        elif refusal.startswith(_TOO_MANY):
            self._stall = "too many requests are in flight"
        else:
            return flight.repeated and not subject.endswith(subjects.AGAIN)
        return True

    def _take_off(self) -> None:
        """Nothing new leaves during a stall, so that it cannot overtake an earlier request."""
        self._leaving, leaving, repeat_at = False, [], monotonic() + _SILENCE_S
        while self._boarding and self._requests < _WINDOW and self._bytes < _WINDOW_BYTES and not self._stall:
            flight = self._boarding.popleft()
            flight.reply, flight.repeat_at = b"%s%d" % (self._replies, next(self._numbers)), repeat_at
            self._flying[flight.reply] = flight
            self._requests += len(flight.answers)
            self._bytes += flight.size
            leaving.append(self._frame(flight))
        self._link.write(leaving)

    def _land(self, flight: _Flight) -> None:
        del self._flying[flight.reply]
        self._requests -= len(flight.answers)
        self._bytes -= flight.size

    def _frame(self, flight: _Flight) -> bytes:
        """What has been answered or abandoned is left out."""
        operation, _, _, traced = flight.kind
        traceparent = frames.several(flight.traceparents) if traced else None
        lines = flight.payloads
        if any(map(_is_done, flight.answers)):
            lines = [b"" if answer.done() else line for answer, line in zip(flight.answers, lines, strict=True)]
        subject = f"{self._calls}{subjects.BATCH}.{operation}" if len(lines) > 1 else self._calls + operation
        reply = flight.reply + subjects.AGAIN if flight.repeated else flight.reply
        return frames.encode(subject.encode(), b"\n".join(lines), reply, traceparent) if any(lines) else b""

    def _tick(self) -> None:
        now = monotonic()
        stalled, self._stall = self._stall, None if self._link.connected else "NATS is unreachable"
        self.last_stall = stalled or self.last_stall
        for flight in (*self._flying.values(), *self._boarding):
            if now >= flight.deadline:
                flight.give_up()
        self._boarding = deque(flight for flight in self._boarding if not flight.settled())
        repeats, room = [], _REPEATED_BYTES
        for flight in list(self._flying.values()):
            if flight.settled():
                self._land(flight)
            elif room <= 0:
                self._stall = self._stall or stalled
            elif stalled or now >= flight.repeat_at:
                _, _, flight.repeated, _ = flight.kind
                repeats.append(self._frame(flight))
                room -= flight.size
                flight.patience *= 1 if stalled else _BACKOFF
                flight.repeat_at = now + flight.patience
        self._link.write(repeats)
        self._take_off()
        self._ticking = bool(self._flying or self._boarding)
        if self._ticking:
            asyncio.get_running_loop().call_later(_TICK_S, self._tick)
