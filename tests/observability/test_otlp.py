"""Our lean spans, and our encoding of them, must give what OpenTelemetry's own do."""

import random

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context

from peergate import otlp, tracing
from peergate.lean_spans import LeanSpan, Provider
from peergate.wire.decision import Outcome

REMOTE = [f"00-{'ab' * 16}-{'cd' * 8}-{flags}" for flags in ("00", "01", "03")]
VALUES = ["", "text", "é😀", 0, 1, -5, Outcome.HELD]


def flat(request):
    return {
        span.span_id: (batch.resource, scope.scope, span)
        for batch in request.resource_spans
        for scope in batch.scope_spans
        for span in scope.spans
    }


def run(kind, sampler=None):
    """The same spans, with the same ids, from a provider of either kind. Gives them and the contexts passed on."""
    chance, exporter, contexts = random.Random(1), InMemorySpanExporter(), []
    random.seed(1)
    provider = kind(sampler, Resource({"service.name": "a"}), shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracers = [provider.get_tracer(name) for name in ("peergate", "peergate", "application")]
    local = None
    for number in range(600):
        parent = chance.choice([None, local, *map(tracing.parent, REMOTE)])
        attributes = {key: chance.choice(VALUES) for key in chance.sample("abcdef", chance.randrange(5))}
        links = tracing.links(REMOTE[1] if chance.random() < 0.1 else None)
        tracer = chance.choice(tracers)
        span = tracer.start_span(f"n{number}", parent, chance.choice([*SpanKind]), attributes, links, number + 1)
        span.set_attributes({"later": number})
        if chance.random() < 0.1:
            span.set_status(StatusCode.ERROR)
        span.end()
        contexts.append(tracing.traceparent(span))
        local = set_span_in_context(span) if tracer is tracers[-1] else local
    return exporter.get_finished_spans(), contexts


@pytest.mark.parametrize("sampler", [None, sampling.ALWAYS_ON, sampling.TraceIdRatioBased(0.5)])
def test_any_mix_of_spans_is_sampled_and_encoded_as_the_library_does(sampler):
    (ours, our_contexts), (theirs, their_contexts) = run(Provider, sampler), run(TracerProvider, sampler)
    assert our_contexts == their_contexts
    assert 30 < sum(isinstance(span, LeanSpan) for span in ours) < len(ours)
    assert flat(otlp.encode_spans(ours)) == flat(encode_spans(ours))
    encoded = [flat(encode_spans(spans)) for spans in (ours, theirs)]
    for *_, span in (*encoded[0].values(), *encoded[1].values()):
        assert span.end_time_unix_nano > span.start_time_unix_nano
        span.ClearField("end_time_unix_nano")
    assert encoded[0] == encoded[1]


def test_a_limit_on_spans_is_kept(monkeypatch):
    monkeypatch.setenv("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "1")
    assert {len(span.attributes) for span in run(Provider)[0]} == {1}
