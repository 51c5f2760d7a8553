"""Requests that survive outages: each is repeated with the same id until it is answered or its time is up."""

import asyncio
import secrets
import time
from collections.abc import Callable
from functools import cache, partial
from itertools import count
from typing import Any

from msgspec import DecodeError, json
from msgspec.structs import force_setattr

from peergate import tracing
from peergate.bus import frames
from peergate.bus.credentials import Credentials
from peergate.bus.link import Link
from peergate.wire import subjects
from peergate.wire.errors import ErrorReply, InvalidRequest, PeergateError, Unavailable, error_from
from peergate.wire.names import new_id
from peergate.wire.operation import Change, Operation, Q, R

_WINDOW = 512
_TICK_S = 0.1
_SILENCE_S = 2.0
# Gentle, so that a repeat comes soon after a standby has taken over.
_BACKOFF = 1.1

_ERROR = b'{"error":'
_BUSY = (b'{"error":{"code":"unavailable"', b'{"error":{"code":"too_many_in_flight"')
_TOO_MANY = b'{"outcome":"refused","reason":"too_many_in_flight"'
_NO = (_ERROR, b'{"outcome":"refused"')
_encode = json.Encoder().encode


@cache
def _decoder(reply: type) -> Callable[[bytes], Any]:
    return json.Decoder(reply).decode


class _Pending:
    __slots__ = ("answer", "deadline", "frame", "has_id", "patience", "repeat_at", "repeated")

    def __init__(
        self, frame: bytes, answer: "asyncio.Future[bytes | None]", now: float, timeout: float, has_id: bool
    ) -> None:
        self.frame = frame
        self.has_id = has_id
        self.repeated = False
        """From then on only a copy's refusal counts: the broker holds every other copy to that one."""
        self.answer = answer
        self.deadline = now + timeout
        self.patience = _SILENCE_S
        self.repeat_at = now + _SILENCE_S


class Connection:
    def __init__(self, credentials: Credentials, *, timeout: float) -> None:
        self.tenant, self.name, self.role = credentials.tenant, credentials.name, credentials.role
        self.timeout = timeout
        self.tracer = tracing.tracer(credentials.name)
        self.on_mail: list[Callable[[bytes, bytes], None]] = []
        """Called with the subject and payload of each live delivery, once `listen` has been awaited."""
        self.on_change: list[Callable[[], None]] = []
        """Called when the connection is lost, comes back, or ends for good."""
        self._credentials = credentials
        self._link = Link(self._receive, on_change=self._changed)
        self._calls = subjects.call(self.tenant, self.name, "").encode()
        # Each connection has its own replies, apart from those of the agent's other processes.
        self._token = secrets.token_hex(8)
        self._replies = f"{subjects.reply_prefix(self.tenant, self.name)}.{self._token}.".encode()
        self._numbers = count(1)
        self._pending: dict[bytes, _Pending] = {}
        self._outgoing: list[bytes] = []
        self._window = asyncio.Semaphore(_WINDOW)
        self._stall: str | None = None
        self._last_stall = "it did not answer"
        self._timer: asyncio.TimerHandle | None = None

    @property
    def failure(self) -> PeergateError | None:
        return self._link.failure

    @property
    def connected(self) -> bool:
        return self._link.connected

    async def open(self, url: str) -> None:
        self._loop = asyncio.get_running_loop()
        await self._link.open(url, self._credentials)
        await self._link.listen(f"{self._replies.decode()}*")

    async def listen(self) -> None:
        await self._link.listen(subjects.inbox(self.tenant, self.name, ">"))

    async def close(self) -> None:
        await self._link.close()
        self._changed()

    async def call(
        self, operation: Operation[Q, R], request: Q, *, timeout: float | None = None, traceparent: str | None = None
    ) -> R:
        """Held and refused come back as results. Anything else that is not success raises a `PeergateError`."""
        if not self.tracer:
            return await self._call(operation, request, timeout, traceparent)
        from peergate.client import spans

        call = partial(self._call, operation, request, timeout)
        return await spans.sending(self.tracer, operation, request, traceparent, call)

    async def _call(self, operation: Operation[Q, R], request: Q, timeout: float | None, traceparent: str | None) -> R:
        if isinstance(request, Change) and request.id is None and operation.needs_id:
            # The caller's own object stays without one, so that passing it again is a new attempt.
            request = request.__copy__()  # type: ignore[attr-defined]
            force_setattr(request, "id", new_id())
        try:
            payload = _encode(request)
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidRequest(f"the request cannot be written as JSON: {error}") from None
        if len(payload) > self._link.max_payload - 256:
            raise InvalidRequest(
                f"the request is {len(payload):,} bytes; NATS's max_payload is {self._link.max_payload:,}",
                code="too_large",
            )
        reply = b"%s%d" % (self._replies, next(self._numbers))
        frame = frames.encode(self._calls + operation.name.encode(), payload, reply, traceparent)
        id = getattr(request, "id", None)
        answer = await self._exchange(reply, frame, timeout or self.timeout, id is not None)
        if answer is None:
            hint = f"It may have been carried out. Repeating it with the id {id} is safe." if id else None
            raise self.failure or Unavailable(f"{operation.name} got no answer: {self._last_stall}", hint=hint)
        try:
            if answer.startswith(_ERROR):
                raise error_from(_decoder(ErrorReply)(answer).error)
            return _decoder(operation.reply)(answer)  # type: ignore[no-any-return]
        except DecodeError as error:
            raise PeergateError(f"the answer to {operation.name} cannot be read: {error}", code="bad_reply") from None

    async def _exchange(self, reply: bytes, frame: bytes, timeout: float, has_id: bool) -> bytes | None:
        now = time.monotonic()
        await self._window.acquire()
        try:
            if self._link.failure:
                return None
            pending = self._pending[reply] = _Pending(frame, self._loop.create_future(), now, timeout, has_id)
            # During a stall it waits for the next repeat, so that it cannot overtake an earlier request.
            if not self._stall:
                if not self._outgoing:
                    self._loop.call_soon(self._flush)
                self._outgoing.append(frame)
            if self._timer is None:
                self._timer = self._loop.call_later(_TICK_S, self._tick)
            return await pending.answer
        finally:
            self._pending.pop(reply, None)
            self._window.release()

    def _flush(self) -> None:
        """Everything that was asked in one turn of the event loop leaves in one write."""
        outgoing, self._outgoing = self._outgoing, []
        self._link.write(outgoing)

    def _tick(self) -> None:
        now = time.monotonic()
        stalled, self._stall = self._stall, None if self._link.connected else "NATS is unreachable"
        self._last_stall = stalled or self._last_stall
        repeats = []
        for reply, pending in self._pending.items():
            if pending.answer.done():
                continue
            if now >= pending.deadline:
                pending.answer.set_result(None)
            elif stalled or now >= pending.repeat_at:
                if pending.has_id and not pending.repeated:
                    pending.frame, pending.repeated = pending.frame.replace(reply, reply + subjects.AGAIN, 1), True
                repeats.append(pending.frame)
                pending.patience *= 1 if stalled else _BACKOFF
                pending.repeat_at = now + pending.patience
        self._link.write(repeats)
        self._timer = self._loop.call_later(_TICK_S, self._tick) if self._pending else None

    def _receive(self, received: list[frames.Frame]) -> None:
        for subject, _, headers, payload in received:
            pending = self._pending.get(subject.removesuffix(subjects.AGAIN))
            if pending is None:
                if not subject.startswith(self._replies):
                    for handle in self.on_mail:
                        handle(subject, payload)
            elif headers.startswith(frames.NO_RESPONDERS):
                self._stall = "no interceptor is serving"
            elif payload.startswith(_BUSY):
                self._stall = _decoder(ErrorReply)(payload).error.message
            elif payload.startswith(_TOO_MANY):
                self._stall = "too many requests are in flight"
            elif pending.repeated and payload.startswith(_NO) and not subject.endswith(subjects.AGAIN):
                continue
            elif not pending.answer.done():
                pending.answer.set_result(payload)

    def _changed(self) -> None:
        if self._pending or not self._link.connected:
            self._stall = "NATS is unreachable"
        if self._link.failure:
            for pending in self._pending.values():
                if not pending.answer.done():
                    pending.answer.set_result(None)
        for callback in self.on_change:
            callback()
