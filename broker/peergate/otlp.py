"""OTLP's encoding for the plain spans that peergate makes. This module is imported only when it exports them.

The library's general encoder costs more than everything else that is done with a span. It still encodes every
other span, each resource and each scope, and does the sending.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import starmap
from typing import Any

from opentelemetry.exporter.otlp.proto.common import trace_encoder
from opentelemetry.exporter.otlp.proto.http import trace_exporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from opentelemetry.sdk.trace import ReadableSpan

_FIELDS = {str: "string_value", int: "int_value", bool: "bool_value"}


def install() -> None:
    """The exporter takes no encoder. A version that stops using this name is merely slower."""
    trace_exporter.encode_spans = encode_spans  # type: ignore[attr-defined]


def encode_spans(sdk_spans: Sequence[ReadableSpan]) -> ExportTraceServiceRequest:
    alike: dict[tuple[object, ...], list[tuple[ReadableSpan, bytes]]] = {}
    others = []
    for span in sdk_spans:
        if (attributes := _attributes_if_plain(span)) is None:
            others.append(span)
        else:
            shared = (
                id(span.resource),
                id(span.instrumentation_scope),
                span.kind,
                span.parent and span.parent.is_remote,
            )
            alike.setdefault(shared, []).append((span, attributes))
    request = trace_encoder.encode_spans(others)
    for (first, _), *rest in alike.values():
        request.MergeFrom(trace_encoder.encode_spans([first]))
        spans = request.resource_spans[-1].scope_spans[0].spans
        kind, flags, status = spans[0].kind, spans[0].flags, Span(status=spans[0].status).SerializeToString()
        for span, attributes in rest:
            context, parent = span.context, span.parent
            spans.add(
                trace_id=context.trace_id.to_bytes(16),
                span_id=context.span_id.to_bytes(8),
                parent_span_id=parent and parent.span_id.to_bytes(8),
                name=span.name,
                kind=kind,
                flags=flags,
                start_time_unix_nano=span.start_time,
                end_time_unix_nano=span.end_time,
            ).MergeFromString(attributes + status)
    return request


def _attributes_if_plain(span: ReadableSpan) -> bytes | None:
    if not span.status.is_unset or span.events or span.links or span.context.trace_state:
        return None
    if span.dropped_attributes or span.dropped_events or span.dropped_links:
        return None
    try:
        return b"".join(starmap(_attribute, span.attributes.copy().items()))  # type: ignore[attr-defined]
    except (KeyError, TypeError, ValueError):
        return None


@lru_cache(maxsize=1024, typed=True)
def _attribute(key: str, value: Any) -> bytes:
    """A span with nothing else. In protobuf, joining encoded messages merges them."""
    span = Span()
    setattr(span.attributes.add(key=key).value, _FIELDS[type(value)], value)
    return bytes(span.SerializeToString())
