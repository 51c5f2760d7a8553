"""OTLP's encoding for the plain spans that peergate makes. This module is imported only when it exports them.

The library's general encoder costs more than everything else that is done with a span. It still encodes every
other span, each resource and each scope, and does the sending.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import starmap

from opentelemetry.exporter.otlp.proto.common import trace_encoder
from opentelemetry.exporter.otlp.proto.http import trace_exporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanKind

from peergate.lean_spans import LeanSpan


def install() -> None:
    """The exporter takes no encoder. A version that stops using this name is merely slower."""
    trace_exporter.encode_spans = encode_spans  # type: ignore[attr-defined]


def encode_spans(sdk_spans: Sequence[ReadableSpan]) -> ExportTraceServiceRequest:
    alike: dict[tuple[SpanKind, bool | None], list[LeanSpan]] = defaultdict(list)
    others = []
    for span in sdk_spans:
        if type(span) is LeanSpan and span.is_plain:
            alike[span.kind, span.parent and span.parent.is_remote].append(span)
        else:
            others.append(span)
    request = trace_encoder.encode_spans(others)
    for first, *rest in alike.values():
        request.MergeFrom(trace_encoder.encode_spans([first]))
        spans = request.resource_spans[-1].scope_spans[0].spans
        shared = Span(kind=spans[0].kind, flags=spans[0].flags, status=spans[0].status).SerializeToString()
        for span in rest:
            context, parent = span.context, span.parent
            spans.add(
                trace_id=context.trace_id.to_bytes(16),
                span_id=context.span_id.to_bytes(8),
                parent_span_id=parent and parent.span_id.to_bytes(8),
                name=span.name,
                start_time_unix_nano=span.start_time,
                end_time_unix_nano=span.end_time,
            ).MergeFromString(shared + b"".join(starmap(_attribute, span.attributes.items())))
    return request


@lru_cache(maxsize=1024)
def _attribute(key: str, value: str | int) -> bytes:
    """A span with nothing else. In protobuf, joining encoded messages merges them."""
    span = Span()
    field = span.attributes.add(key=key).value
    if isinstance(value, int):
        field.int_value = value
    else:
        field.string_value = value
    return bytes(span.SerializeToString())
