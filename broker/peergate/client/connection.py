"""An agent's or an operator's connection: typed calls, and live deliveries."""

import secrets
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from msgspec import DecodeError, Struct, json
from msgspec.structs import force_setattr

from peergate import tracing
from peergate.bus import frames
from peergate.bus.credentials import Credentials
from peergate.bus.link import Link
from peergate.client.flights import Flights
from peergate.wire import subjects
from peergate.wire.errors import ERROR, ErrorReply, InvalidRequest, PeergateError, Unavailable, error_from
from peergate.wire.names import TRACEPARENT, new_id
from peergate.wire.operation import Change, Operation, Query

_encode = json.Encoder().encode


@cache
def _decoder(reply: type) -> Callable[[bytes], Any]:
    return json.Decoder(reply).decode


class Connection:
    def __init__(self, credentials: Credentials, *, timeout: float) -> None:
        self.tenant, self.name, self.role = credentials.tenant, credentials.name, credentials.role
        self.timeout = timeout
        self.tracer = tracing.tracer(credentials.name)
        if self.tracer:
            from peergate.client.spans import Spans

            self.spans = Spans(self.tracer)
        self.on_mail: list[Callable[[bytes, bytes], None]] = []
        """Called with the subject and payload of each live delivery, once `listen` has been awaited."""
        self.on_change: list[Callable[[], None]] = []
        """Called when the connection is lost, comes back, or ends for good."""
        self._credentials = credentials
        self._link = Link(self._receive, on_change=self._changed)
        # Each connection has its own replies, apart from those of the agent's other processes.
        self._replies = f"{subjects.reply_prefix(self.tenant, self.name)}.{secrets.token_hex(8)}.".encode()
        self._flights = Flights(self._link, subjects.call(self.tenant, self.name, ""), self._replies)

    @property
    def failure(self) -> PeergateError | None:
        return self._link.failure

    @property
    def connected(self) -> bool:
        return self._link.connected

    async def open(self, url: str) -> None:
        await self._link.open(url, self._credentials)
        self._link.listen(f"{self._replies.decode()}*")

    async def listen(self) -> None:
        self._link.listen(subjects.inbox(self.tenant, self.name, ">"))

    async def close(self) -> None:
        await self._link.close()
        self._changed()

    async def call[Q: Query, R: Struct](
        self, operation: Operation[Q, R], request: Q, *, timeout: float | None = None, traceparent: str | None = None
    ) -> R:
        """Held and refused come back as results. Anything else that is not success raises a `PeergateError`."""
        if not self.tracer:
            return await self._call(operation, request, timeout, traceparent)
        call = partial(self._call, operation, request, timeout)
        return await self.spans.sending(operation, request, traceparent, call)

    async def _call[Q: Query, R: Struct](
        self, operation: Operation[Q, R], request: Q, timeout: float | None, traceparent: str | None
    ) -> R:
        if traceparent and not TRACEPARENT.fullmatch(traceparent):
            traceparent = None
        id = None
        if isinstance(request, Change) and (id := request.id) is None and operation.needs_id:
            # The caller's own object stays without one, so that passing it again is a new attempt.
            request = request.__copy__()  # type: ignore[attr-defined]
            force_setattr(request, "id", id := new_id())
        try:
            payload = _encode(request)
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidRequest(f"the request cannot be written as JSON: {error}") from None
        answer = await self._flights.ask(operation.name, payload, timeout or self.timeout, id is not None, traceparent)
        if answer is None:
            hint = f"It may have been carried out. Repeating it with the id {id} is safe." if id else None
            raise self.failure or Unavailable(f"{operation.name} got no answer: {self._flights.last_stall}", hint=hint)
        try:
            if answer.startswith(ERROR):
                raise error_from(_decoder(ErrorReply)(answer).error)
            return _decoder(operation.reply)(answer)  # type: ignore[no-any-return]
        except DecodeError as error:
            raise PeergateError(f"the answer to {operation.name} cannot be read: {error}", code="bad_reply") from None

    def _receive(self, received: list[frames.Frame]) -> None:
        for subject, _, headers, payload in received:
            if subject.startswith(self._replies):
                self._flights.answered(subject, headers, payload)
            else:
                for handle in self.on_mail:
                    handle(subject, payload)

    def _changed(self) -> None:
        self._flights.link_changed()
        for callback in self.on_change:
            callback()
