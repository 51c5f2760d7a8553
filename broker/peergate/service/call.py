"""What a handler is given: the caller, the time, the tenant's state, and the ways to have an effect."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from msgspec import Struct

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


LIMITS = Table("limits", Limits)
"""It has the row `tenant`, or none."""
DEFAULT_LIMITS = Limits()

_THIS_CALLS: Any = object()


@dataclass(frozen=True, kw_only=True)
class Broker:
    """What every tenant of one interceptor shares."""

    replica: str
    authority: Authority
    database: Database
    link: Link
    revocations: Revocations
    tracer: Tracer | None
    serve: Callable[[str], Awaitable[None]]
    """Start serving a new tenant, and return once some replica does."""


class Batch:
    """What happens once the open commit is on disk, and not before."""

    __slots__ = ("callbacks", "publishes", "spans", "unpublish")

    def __init__(self) -> None:
        self.publishes: list[bytes] = []
        self.unpublish = (self.publishes.pop, ())
        self.callbacks: list[Callable[[], object]] = []
        self.spans: list[Span] = []


class Call(Struct, eq=False):
    """One request being decided. If its handler raises, everything done through this is taken back."""

    broker: Broker
    state: State
    batch: Batch
    caller: Member
    op: str
    now: datetime
    limits: Limits
    id: str | None = None
    traceparent: str | None = None
    audited: bool = False

    def __getitem__[T](self, slot: Slot[T]) -> T:
        return self.state.slots[slot]  # type: ignore[no-any-return]

    @property
    def tenant(self) -> str:
        return self.state.tenant

    @property
    def by_operator(self) -> bool:
        return self.caller.role == "operator"

    def find_agent(self, name: str) -> Member | None:
        member: Member | None = self.state.slots[MEMBERS].get(name)
        return member if member and member.role == "agent" else None

    def agent(self, name: str) -> Member:
        if member := self.find_agent(name):
            return member
        raise NotFound(f"there is no agent named {name}", hint="`peergate agent list` shows them.")

    def publish(self, frame: bytes) -> None:
        self.batch.publishes.append(frame)
        self.state.undo.append(self.batch.unpublish)

    def after_commit(self, callback: Callable[[], object]) -> None:
        self.batch.callbacks.append(callback)
        self.state.undo.append((self.batch.callbacks.pop, ()))

    def end_after_commit(self, span: Span) -> None:
        self.batch.spans.append(span)
        self.state.undo.append((self.batch.spans.pop, ()))

    def audit(
        self,
        decision: Decision | None = None,
        *,
        op: str | None = None,
        outcome: str = "done",
        reason: str | None = None,
        rule: str | None = None,
        detail: str | None = None,
        id: str | None = _THIS_CALLS,
        sender: str | None = None,
        to: str | None = None,
        ref: str | None = None,
        inbox_seq: int | None = None,
        digest: str | None = None,
        facts: dict[str, Any] | None = None,
        traceparent: str | None = _THIS_CALLS,
    ) -> None:
        """Add an audit record. No field may hold a peer's text. A change that never calls this gets a bare record."""
        if decision is not None:
            outcome, reason, rule, detail = decision.outcome, decision.reason, decision.rule, decision.detail
        if traceparent is _THIS_CALLS:
            traceparent = self.traceparent
        if id is _THIS_CALLS:
            id = self.id
        trace_id = traceparent and traceparent[3:35]
        who, op = self.caller.name, op or self.op
        self.state.slots[AUDIT].append(
            AuditRecord(
                0,
                self.now,
                who,
                op,
                outcome,
                reason,
                rule,
                detail,
                id,
                sender,
                to,
                ref,
                inbox_seq,
                digest,
                facts,
                trace_id,
            )
        )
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
        self.end_after_commit(span)
        return tracing.traceparent(span)


class Request(Call, eq=False):
    """A call with what the dispatcher knows of it."""

    reply: bytes = b""
    body: Any = None
    forged: list[str] | None = None
    key: str = ""
    """Where its answer is remembered, if it has an id."""
    digest: str = ""
    spans: list[Span] | None = None
    result: object = None
    """The handler's reply, or what it raised."""
    answer: Any = b""
