"""Our encoding of plain spans must give what OpenTelemetry's own does."""

import random

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context

from peergate import otlp, tracing

REMOTE = "00-" + "ab" * 16 + "-" + "cd" * 8 + "-01"
VALUES = ["", "text", "é😀", 0, 1, -5, True, False] * 6 + [1.0, ("a", "b"), b"bytes"]


def flat(request):
    return {
        span.span_id: (batch.resource, scope.scope, span)
        for batch in request.resource_spans
        for scope in batch.scope_spans
        for span in scope.spans
    }


def test_any_mix_of_spans_is_encoded_as_the_library_does():
    chance, spans = random.Random(1), []
    providers = [TracerProvider(resource=Resource({"service.name": name})) for name in "ab"]
    tracers = [provider.get_tracer(name) for provider in providers for name in ("peergate", "application")]
    for number in range(600):
        parent = chance.choice([None, tracing.parent(REMOTE), *(set_span_in_context(each) for each in spans[-1:])])
        attributes = {key: chance.choice(VALUES) for key in chance.sample("abcdef", chance.randrange(5))}
        links = tracing.links(REMOTE if chance.random() < 0.1 else None)
        span = chance.choice(tracers).start_span(f"n{number}", parent, chance.choice([*SpanKind]), attributes, links)
        if chance.random() < 0.1:
            span.set_status(StatusCode.ERROR)
        if chance.random() < 0.1:
            span.add_event("event")
        span.end()
        spans.append(span)
    ours = flat(otlp.encode_spans(spans))
    assert len(ours) == 600 and ours == flat(encode_spans(spans))
