"""Spans for a provider that peergate set up itself. This module is imported only then.

The library's spans lock, clean and copy for any thread and any value, which costs more than deciding a message. These
have one owner and a few plain attributes. The sampler, the ids, the queue and the exporters are still the library's.
"""

import os
from collections.abc import Mapping, Sequence
from time import time_ns
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, Tracer, TracerProvider
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import (
    Link,
    NonRecordingSpan,
    SpanContext,
    SpanKind,
    Status,
    StatusCode,
    TraceFlags,
    get_current_span,
)

_SCOPE = InstrumentationScope("peergate", "")
_RANDOM_ID = 2
_FLAGS = [TraceFlags(bits) for bits in range(4)]


class LeanSpan(ReadableSpan):
    _attributes: dict[str, Any]
    processor: SpanProcessor
    is_plain: bool
    """Whether it has only ids, times, a name, a kind and peergate's own attributes."""

    def set_attribute(self, key: str, value: str | int) -> None:
        self._attributes[key] = value

    def set_attributes(self, attributes: Mapping[str, str | int]) -> None:
        self._attributes.update(attributes)

    def set_status(self, code: StatusCode) -> None:
        self._status, self.is_plain = Status(code), False

    def end(self) -> None:
        self._end_time = time_ns()
        self.processor.on_end(self)


class LeanTracer:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer

    def start_span(
        self,
        name: str,
        context: Context | None = None,
        kind: SpanKind = SpanKind.INTERNAL,
        attributes: Mapping[str, str | int] | None = None,
        links: Sequence[Link] = (),
        start_time: int | None = None,
    ) -> LeanSpan | NonRecordingSpan:
        tracer, ids = self._tracer, self._tracer.id_generator
        parent: SpanContext | None = get_current_span(context).get_span_context()
        if parent and parent.is_valid:
            trace_id, random = parent.trace_id, parent.trace_flags & _RANDOM_ID
        else:
            parent, trace_id, random = None, ids.generate_trace_id(), _RANDOM_ID
        sample = tracer.sampler.should_sample(context, trace_id, name, kind, attributes, links)
        sampled = sample.decision is Decision.RECORD_AND_SAMPLE
        own = SpanContext(trace_id, ids.generate_span_id(), False, _FLAGS[random | sampled], sample.trace_state)
        if not sampled:
            return NonRecordingSpan(own)
        span = LeanSpan(
            name,
            own,
            parent,
            tracer.resource,
            {**(attributes or {}), **sample.attributes},
            (),
            links,
            kind,
            start_time=start_time or time_ns(),
            instrumentation_scope=_SCOPE,
        )
        span.processor, span.is_plain = tracer.span_processor, not (links or sample.attributes or own.trace_state)
        return span


class Provider(TracerProvider):
    def get_tracer(self, instrumenting_module_name: str, *args: Any, **kwargs: Any) -> Any:
        """The application gets the library's tracer, and so does peergate if a variable sets a limit on spans."""
        tracer = super().get_tracer(instrumenting_module_name, *args, **kwargs)
        limited = any(name.startswith("OTEL_") and name.endswith("_LIMIT") for name in os.environ)
        if instrumenting_module_name == _SCOPE.name and isinstance(tracer, Tracer) and not limited:
            return LeanTracer(tracer)
        return tracer
