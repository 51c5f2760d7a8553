"""The interceptor's figures in Prometheus's format."""

from collections.abc import Iterable
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from peergate.console.channel import Figures

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _Snapshot(Collector):
    def __init__(self, tenants: list[Figures], ready: bool) -> None:
        self._tenants = tenants
        self._ready = ready

    def collect(self) -> Iterable[Metric]:
        decisions = CounterMetricFamily(
            "peergate_decisions", "Audited decisions and changes.", labels=("tenant", "op", "outcome", "reason")
        )
        latency = HistogramMetricFamily(
            "peergate_request_duration_seconds", "From a request's arrival to its commit.", labels=("tenant",)
        )
        holds = _gauge("holds", "What waits for an operator.", "kind")
        oldest = _gauge("oldest_hold_age_seconds", "How long the oldest hold has waited, or 0.")
        agents = _gauge("agents", "Registered agents.")
        unread = _gauge("unread_messages", "Unacknowledged messages in all mailboxes.")
        depth = _gauge("mailbox_depth", "Unacknowledged messages in each of the deepest mailboxes.", "agent")
        for figures in self._tenants:
            tenant = figures.tenant
            for op, outcome, reason, count in figures.decisions:
                decisions.add_metric((tenant, op, outcome, reason), count)
            bounds = [*map(str, figures.latency_bounds_s), "+Inf"]
            buckets = list(zip(bounds, accumulate(figures.latencies), strict=True))
            latency.add_metric((tenant,), buckets, figures.latency_sum_s)
            for kind, count in figures.holds.items():
                holds.add_metric((tenant, kind), count)
            oldest.add_metric((tenant,), figures.oldest_hold_s)
            agents.add_metric((tenant,), figures.agents)
            unread.add_metric((tenant,), figures.unread)
            for count, agent in figures.deepest:
                depth.add_metric((tenant, agent), count)
        ready = GaugeMetricFamily("peergate_ready", "1 while NATS and Redis are reachable.", self._ready)
        return (ready, decisions, latency, holds, oldest, agents, unread, depth)


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"peergate_{name}", meaning, labels=("tenant", *labels))


def exposition(tenants: list[Figures], *, ready: bool) -> bytes:
    return generate_latest(_Snapshot(tenants, ready))
