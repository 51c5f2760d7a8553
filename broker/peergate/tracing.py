"""OpenTelemetry, set up by the standard `OTEL_*` variables. While it is off, none of it is imported."""

import atexit
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from peergate.wire.errors import PeergateError, quote
from peergate.wire.names import TRACEPARENT
from peergate.wire.operation import Change, Operation

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import Link, Span, Tracer

    from peergate.wire.decision import Decision

log = logging.getLogger(__name__)

_SWITCHES = ("OTEL_TRACES_EXPORTER", "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_LAST_EXPORT_S = 1.0
_COMPLAIN_EVERY_S = 60


def tracer(service_name: str) -> Tracer | None:
    """The application's own tracing if it has set some up, else what the environment asks for, else None."""
    if _setting("OTEL_SDK_DISABLED") == "true":
        return None
    asked = _setting("OTEL_TRACES_EXPORTER") != "none" and any(map(_setting, _SWITCHES))
    if not asked and "opentelemetry.trace" not in sys.modules:
        return None

    from opentelemetry import trace

    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        if not asked:
            return None
        _configure(service_name)
    return trace.get_tracer("peergate")


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


def _configure(service_name: str) -> None:
    from importlib.metadata import entry_points

    from opentelemetry import trace
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    from peergate.lean_spans import Provider

    resource = Resource.create({"service.name": service_name}).merge(OTELResourceDetector().detect())
    provider = Provider(resource=resource, shutdown_on_exit=False)
    protocol = _setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or _setting("OTEL_EXPORTER_OTLP_PROTOCOL")
    for name in map(str.strip, (_setting("OTEL_TRACES_EXPORTER") or "otlp").split(",")):
        if name == "otlp":
            name = "otlp_proto_grpc" if protocol == "grpc" else "otlp_proto_http"
        found = entry_points(group="opentelemetry_traces_exporter", name=name)
        if not found:
            raise PeergateError(
                f"the trace exporter {quote(name)} is not installed",
                hint=f"Install opentelemetry-exporter-{name.replace('_', '-')}, or change OTEL_TRACES_EXPORTER.",
                code="no_exporter",
            )
        if name == "otlp_proto_http":
            from peergate import otlp

            otlp.install()
        provider.add_span_processor(BatchSpanProcessor(found[name].load()()))
    trace.set_tracer_provider(provider)
    atexit.register(_Delivery(provider).finish)


class _Delivery(logging.Handler):
    """Hears the exporter's complaints, so that a dead collector neither floods the log nor holds up the exit."""

    def __init__(self, provider: TracerProvider) -> None:
        super().__init__(logging.WARNING)
        self._provider = provider
        self._settled = threading.Event()
        self._exiting = threading.Event()
        self._quiet_until = 0.0
        # No thread can be started once the interpreter is exiting.
        threading.Thread(target=self._export_the_rest, daemon=True).start()
        for name in ("opentelemetry.exporter", "opentelemetry.sdk._shared_internal"):
            logging.getLogger(name).addHandler(self)
            logging.getLogger(name).propagate = False

    def emit(self, record: logging.LogRecord) -> None:
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _COMPLAIN_EVERY_S
            log.warning("spans are not reaching the collector: %s", record.getMessage())
        self._settled.set()

    def finish(self) -> None:
        """Wait for the last export, but only briefly, and not past its first failure."""
        self._settled.clear()
        self._exiting.set()
        self._settled.wait(_LAST_EXPORT_S)

    def _export_the_rest(self) -> None:
        self._exiting.wait()
        self._provider.shutdown()
        self._settled.set()


def is_traced(operation: Operation[Any, Any]) -> bool:
    """Queries, acknowledgements and heartbeats would bury the traces that matter, so they start none."""
    return operation.needs_id and issubclass(operation.request, Change)


def cause_of(request: object) -> str | None:
    """The id of the received message that a request answers or acts on."""
    cause = getattr(request, "in_reply_to", None) or getattr(request, "caused_by", None)
    return cause[-1] if isinstance(cause, tuple | list) and cause else cause or None


def parent(traceparent: str | None) -> Context:
    return _context_maker()(traceparent)


@cache
def _context_maker() -> Callable[[str | None], Context]:
    """An import statement in `parent` would cost as much as its work."""
    from opentelemetry.context import Context
    from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags, set_span_in_context

    def make(traceparent: str | None) -> Context:
        if not (traceparent and TRACEPARENT.fullmatch(traceparent)):
            return Context()
        _, trace, span, flags = traceparent.split("-")
        remote = SpanContext(int(trace, 16), int(span, 16), True, TraceFlags(int(flags, 16)))
        return set_span_in_context(NonRecordingSpan(remote), Context())

    return make


def links(traceparent: str | None) -> list[Link]:
    from opentelemetry.trace import Link, get_current_span

    return [Link(get_current_span(parent(traceparent)).get_span_context())] if traceparent else []


def traceparent(span: Span) -> str:
    context = span.get_span_context()
    return f"00-{context.trace_id:032x}-{context.span_id:016x}-{context.trace_flags:02x}"


def trace_id(traceparent: str | None) -> str | None:
    return traceparent and traceparent[3:35]


def describe(span: Span, decision: Decision) -> None:
    """Codes only: a decision's sentence may quote what a peer wrote."""
    span.set_attributes(
        {"peergate.outcome": str(decision.outcome), "peergate.reason": decision.reason, "peergate.rule": decision.rule}
    )


def fail(span: Span, code: str) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attribute("error.type", code)
    span.set_status(StatusCode.ERROR)
