"""The interceptor's spans. None ends before its commit, and none holds a peer's text."""

from functools import cache
from typing import TYPE_CHECKING, Any

from peergate import tracing
from peergate.service.arrivals import arrivals
from peergate.service.call import Call
from peergate.service.delivery import ON_DELIVERED, Copy
from peergate.wire.decision import Decision
from peergate.wire.operation import Operation

if TYPE_CHECKING:
    from opentelemetry.trace import Span, SpanKind, Tracer


@cache
def _kinds() -> type[SpanKind]:
    from opentelemetry.trace import SpanKind

    return SpanKind


def begin(tracer: Tracer, call: Call, operation: Operation[Any, Any] | None, body: object) -> list[Span]:
    """Start a request's spans, and make the first the context of all that the request does. May raise `Miss`.

    A reply or an action joins the trace of the message that caused it. If it comes with another trace of its own it
    stays there, and a second span in the cause's trace links to it.
    """
    if not call.traceparent and operation and not tracing.is_traced(operation):
        return []
    attributes = {
        "messaging.system": "peergate",
        "messaging.operation.name": call.op,
        "peergate.tenant": call.tenant,
        "peergate.caller": call.caller.name,
    }
    if isinstance(to := getattr(body, "to", None), str):
        attributes["messaging.destination.name"] = to
    cause = _cause(call, body)
    name, own = f"decide {call.op}", call.traceparent or cause
    spans = [tracer.start_span(name, tracing.parent(own), _kinds().SERVER, attributes)]
    call.traceparent = tracing.traceparent(spans[0])
    if cause and tracing.trace_id(cause) != tracing.trace_id(own):
        links = tracing.links(call.traceparent)
        spans.append(tracer.start_span(name, tracing.parent(cause), _kinds().SERVER, attributes, links))
    return spans


def finish(call: Call, spans: list[Span], result: object) -> None:
    """`result` is the handler's reply, or what it raised."""
    for span in spans:
        if isinstance(result, Decision):
            tracing.describe(span, result)
        elif isinstance(result, Exception):
            tracing.fail(span, getattr(result, "code", "internal"))
        if isinstance(id := getattr(result, "id", None), str):
            span.set_attribute("messaging.message.id", id)
    call.batch.spans += spans


def _cause(call: Call, body: object) -> str | None:
    id = tracing.cause_of(body)
    found = arrivals(call, call.caller, id) if id else ()
    # Ids are per sender, so a reply means the message from the agent that it goes to.
    found = tuple(arrival for arrival in found if arrival.sender == getattr(body, "to", None)) or found
    return found[-1].traceparent if found else None


@ON_DELIVERED.add
def _delivered(copies: list[Copy]) -> None:
    if tracer := copies[0].call.broker.tracer:
        for copy in copies:
            letter, to = copy.parcel.letter, copy.recipient.name
            attributes: dict[str, str | int] = {
                "messaging.system": "peergate",
                "messaging.operation.name": "deliver",
                "messaging.destination.name": to,
                "messaging.message.id": letter.id,
                "peergate.sender": letter.sender,
                "peergate.inbox_seq": copy.seq or 0,
            }
            parent = tracing.parent(copy.traceparent)
            copy.call.end_after_commit(tracer.start_span(f"deliver {to}", parent, _kinds().PRODUCER, attributes))
