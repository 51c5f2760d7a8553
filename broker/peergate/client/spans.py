"""The SDK's spans. This module is imported only while tracing is on."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry.trace import SpanKind, Tracer, get_current_span

from peergate import tracing
from peergate.wire.decision import Decision
from peergate.wire.envelope import Envelope
from peergate.wire.errors import PeergateError
from peergate.wire.operation import Operation


class Spans:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer

    async def sending[R](
        self,
        operation: Operation[Any, Any],
        request: object,
        traceparent: str | None,
        call: Callable[[str | None], Awaitable[R]],
    ) -> R:
        """Run `call` with the context to send. The parent is `traceparent`, or else the application's own span."""
        rootless = not traceparent and not get_current_span().get_span_context().is_valid
        # Only the broker knows the trace of the message that a request names as its cause, and it joins the two.
        if not tracing.is_traced(operation) or (rootless and tracing.cause_of(request)):
            return await call(traceparent)
        to = getattr(request, "to", None)
        attributes = {"messaging.system": "peergate", "messaging.operation.name": operation.name}
        if to:
            attributes |= {"messaging.operation.type": "send", "messaging.destination.name": to}
        span = self._tracer.start_span(
            f"send {to}" if to else operation.name,
            tracing.parent(traceparent) if traceparent else None,
            SpanKind.PRODUCER if to else SpanKind.CLIENT,
            attributes,
        )
        try:
            reply = await call(tracing.traceparent(span))
            if isinstance(reply, Decision):
                tracing.describe(span, reply)
            return reply
        except PeergateError as error:
            tracing.fail(span, error.code)
            raise
        finally:
            span.end()

    @contextmanager
    def processing(self, envelope: Envelope) -> Iterator[str]:
        """A span for as long as the application works on a message. Yields the context for what that work causes."""
        attributes = {
            "messaging.system": "peergate",
            "messaging.operation.name": "process",
            "messaging.operation.type": "process",
            "messaging.destination.name": envelope.to,
            "messaging.message.id": envelope.id,
            "peergate.sender": envelope.sender,
        }
        span = self._tracer.start_span(
            f"process {envelope.to}", tracing.parent(envelope.traceparent), SpanKind.CONSUMER, attributes
        )
        try:
            yield tracing.traceparent(span)
        finally:
            span.end()
