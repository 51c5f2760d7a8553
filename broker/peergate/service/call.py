"""What a handler is given: the caller, the time, the tenant's state, and the ways to have an effect."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from peergate import tracing
from peergate.bus.authority import Authority
from peergate.bus.link import Link
from peergate.service.members import MEMBERS, Member
from peergate.service.revocations import Revocations
from peergate.store.audit import AUDIT
from peergate.store.database import Database
from peergate.store.state import Slot, State
from peergate.store.tables import Table
from peergate.wire.decision import Decision
from peergate.wire.errors import NotFound
from peergate.wire.ops.audit import AuditRecord
from peergate.wire.ops.limits import Limits

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

T = TypeVar("T")

LIMITS = Table("limits", Limits)

_DEFAULT_LIMITS = Limits()


@dataclass(frozen=True, kw_only=True)
class Broker:
    """What every tenant of one interceptor shares."""

    replica: str
    authority: Authority
    database: Database
    link: Link
    revocations: Revocations
    tracer: "Tracer | None"
    serve: Callable[[str], Awaitable[None]]
    """Start serving a new tenant, and return once some replica does."""


class Batch:
    """What happens once the open commit is on disk, and not before."""

    __slots__ = ("callbacks", "publishes", "records", "spans")

    def __init__(self) -> None:
        self.publishes: list[bytes] = []
        self.callbacks: list[Callable[[], object]] = []
        self.records: list[AuditRecord] = []
        self.spans: list[Span] = []


class Call:
    """One request being decided. If its handler raises, everything done through this is taken back."""

    __slots__ = ("_slots", "audited", "batch", "broker", "caller", "id", "now", "op", "state", "traceparent")

    def __init__(self, broker: Broker, state: State, batch: Batch, caller: Member, op: str, now: datetime) -> None:
        self.broker = broker
        self.state = state
        self.batch = batch
        self.caller = caller
        self.op = op
        self.now = now
        self.id: str | None = None
        self.traceparent: str | None = None
        self.audited = False
        self._slots = state.slots

    def __getitem__(self, slot: Slot[T]) -> T:
        return self._slots[slot]  # type: ignore[no-any-return]

    @property
    def tenant(self) -> str:
        return self.state.tenant

    @property
    def limits(self) -> Limits:
        return self._slots[LIMITS].get("tenant") or _DEFAULT_LIMITS

    @property
    def by_operator(self) -> bool:
        return self.caller.role == "operator"

    def find_agent(self, name: str) -> Member | None:
        member: Member | None = self._slots[MEMBERS].get(name)
        return member if member and member.role == "agent" else None

    def agent(self, name: str) -> Member:
        if member := self.find_agent(name):
            return member
        raise NotFound(f"there is no agent named {name}", hint="`peergate agent list` shows them.")

    def publish(self, frame: bytes) -> None:
        self.batch.publishes.append(frame)

    def after_commit(self, callback: Callable[[], object]) -> None:
        self.batch.callbacks.append(callback)

    def audit(self, decision: Decision | None = None, *, op: str | None = None, **fields: Any) -> None:
        """Add an audit record: see `AuditRecord` for the fields. None of them may hold a peer's text.

        A change whose handler never calls this gets a bare record.
        """
        traceparent = fields.pop("traceparent", self.traceparent)
        record = AuditRecord(
            seq=0,
            at=self.now,
            actor=self.caller.name,
            op=op or self.op,
            outcome=decision.outcome if decision else fields.pop("outcome", "done"),
            id=fields.pop("id", self.id),
            trace_id=traceparent and traceparent[3:35],
            **fields,
        )
        if decision:
            record.reason, record.rule, record.detail = decision.reason, decision.rule, decision.detail
        self._slots[AUDIT].append(record)
        self.batch.records.append(record)
        self.audited = True

    def continue_trace(
        self, traceparent: str | None, name: str, decision: Decision | None = None, *, since: datetime | None = None
    ) -> str | None:
        """Add a span to an earlier request's trace, such as a held message's, and return the context to pass on."""
        if not self.broker.tracer:
            return traceparent
        span = self.broker.tracer.start_span(
            name,
            tracing.parent(traceparent),
            attributes={"peergate.tenant": self.tenant, "peergate.caller": self.caller.name},
            links=tracing.links(self.traceparent),
            start_time=int(since.timestamp() * 1e9) if since else None,
        )
        if decision:
            tracing.describe(span, decision)
        self.batch.spans.append(span)
        return tracing.traceparent(span)
