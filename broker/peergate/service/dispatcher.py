"""Takes each request through the same steps: identify, decode, authorize, recognise a retry, handle, audit."""

import importlib
import logging
import pkgutil
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from hashlib import sha256
from typing import Any, TypeVar

from msgspec import Raw, Struct, json

from peergate import tracing
from peergate.bus import frames
from peergate.service import handlers, spans
from peergate.service.call import Batch, Broker, Call
from peergate.service.decoding import decode
from peergate.service.intake import Request
from peergate.service.members import BROKER, MEMBERS, Member
from peergate.service.membership import ON_REMOVED
from peergate.service.notices import notify
from peergate.service.registry import FINISHERS, FORESIGHT, GUARDS, HANDLERS, Later
from peergate.store.cold import ColdRows, Miss, fetch
from peergate.store.ids import IdRows, IdTable
from peergate.store.state import State
from peergate.wire import subjects
from peergate.wire.catalog import CATALOG
from peergate.wire.decision import Decision, Outcome, refuse
from peergate.wire.errors import Conflict, Forbidden, PeergateError, quote
from peergate.wire.operation import Change, Operation
from peergate.wire.ops.messages import ACK

log = logging.getLogger(__name__)

T = TypeVar("T")
Answer = bytes | Later[Any]


class Remembered(Struct, frozen=True, array_like=True, omit_defaults=True):
    digest: str
    answer: Raw
    only_for: str = ""
    """A refusal binds just the copies of one call, which share this reply subject."""


ANSWERS = IdTable("answer", Remembered)

_encode = json.Encoder().encode
_canonical = json.Encoder(order="deterministic").encode
# Longer than a copy can wait in a stalled server whose clients have gone elsewhere.
_COPIES_LIVE_S = 600
_TICK = timedelta(microseconds=1)
_REVOKED = refuse("revoked", "identity", "This credential has been revoked.")
_STRAY = refuse("foreign_reply_subject", "identity", "The reply subject is not under the caller's own prefix.")
_INTERNAL = PeergateError("the broker failed on this request, and did none of it", code="internal")

for _module in pkgutil.iter_modules(handlers.__path__, f"{handlers.__name__}."):
    importlib.import_module(_module.name)


def refusal(operation: Operation[Any, Any] | None, decision: Decision) -> bytes:
    """A refusal in the form that the caller expects: a decision if the operation gives one, else an error."""
    if operation and issubclass(operation.reply, Decision):
        return _encode(decision)
    return _encode(Forbidden(decision.detail, code=decision.reason).reply())


class Dispatcher:
    """Decides one tenant's requests in order, into the open batch."""

    def __init__(self, broker: Broker, state: State) -> None:
        self.batch = Batch()
        self._broker = broker
        self._state = state
        self._members = state[MEMBERS]
        self._answers = state[ANSWERS]
        self._cold = [part for part in state.slots.values() if isinstance(part, ColdRows)]
        self._now = datetime.now(UTC)

    def now(self) -> datetime:
        """The time, strictly rising, so that it also orders what happened."""
        now = datetime.now(UTC)
        self._now = now if now > self._now else self._now + _TICK
        return self._now

    async def prepare(self, requests: list[Request]) -> None:
        """Decode a round, and fetch in one trip the rows that it is likely to read."""
        for rows in self._cold:
            rows.forget()
        state = self._state
        answers: list[str] = []
        wanted: dict[ColdRows[Any], list[str]] = {self._answers: answers}
        call = Call(self._broker, state, self.batch, BROKER, "", self._now)
        limits = call.limits
        for request in requests:
            if request.member is None or request.stray:
                request.operation = CATALOG.get(request.op)
                continue
            # One that was put back from a long round is decoded already.
            if request.operation is None:
                decode(request, request.member, state.tenant, limits)
            if request.error:
                continue
            if id := getattr(request.body, "id", None):
                answers.append(f"{request.member.uid} {id}")
            call.caller = request.member
            for foresee in FORESIGHT.get(request.op, ()):
                for table, key in foresee(call, request.body):
                    wanted.setdefault(state[table], []).append(key)
        await fetch(state, wanted)

    async def run(self, op: str, job: Callable[[Call], object]) -> None:
        """Carry out something that the broker does by itself."""
        while True:
            try:
                self._atomically(Call(self._broker, self._state, self.batch, BROKER, op, self.now()), job)
            except Miss as miss:
                await fetch(self._state, miss.wanted)
                continue
            except Exception:
                log.exception("%s failed in the tenant %s", op, self._state.tenant)
            return

    def decide(self, request: Request) -> Answer:
        """Raises `Miss` with nothing changed, and never anything else."""
        member = request.member and self._members.get(request.member.name)
        if member is None or request.member is None or member.uid != request.member.uid:
            call = Call(self._broker, self._state, self.batch, BROKER, "request", self.now())
            call.audit(_REVOKED, sender=request.line.name)
            return refusal(request.operation, _REVOKED)
        # An unknown operation's name is the caller's own text, which the audit trail does not keep.
        op = request.op if request.operation else "request"
        call = Call(self._broker, self._state, self.batch, member, op, self.now())
        if request.stray:
            call.audit(_STRAY)
            return b""
        if request.headers:
            call.traceparent = frames.traceparent(request.headers)
        traced = spans.begin(self._broker.tracer, call, request) if self._broker.tracer else None
        try:
            if request.error:
                raise request.error
            result, answer = self._atomically(call, self._carry_out, request)
        except Miss:
            raise
        except Exception as error:
            result, answer = error, self._failed(call, request, error)
            # Its frames hold it and the request. Left to the collector, a flood of errors stalls everyone.
            error.__traceback__ = request.error = None
        if request.reply.endswith(subjects.AGAIN) and call.id and _is_final_no(result):
            assert isinstance(answer, bytes)
            refused = Remembered("", Raw(answer), _copy_of(request))
            self._answers.put(f"{member.uid} {call.id}", refused, ttl_s=min(_COPIES_LIVE_S, call.limits.id_ttl_s))
        if traced:
            spans.finish(call, traced, result)
        return answer

    def _atomically(self, call: Call, step: Callable[..., T], *arguments: object) -> T:
        batch = call.batch
        publishes, callbacks = len(batch.publishes), len(batch.callbacks)
        records, traced = len(batch.records), len(batch.spans)
        self._state.undo.clear()
        try:
            return step(call, *arguments)
        except BaseException:
            self._state.roll_back()
            del batch.publishes[publishes:], batch.callbacks[callbacks:], batch.records[records:], batch.spans[traced:]
            raise

    def _carry_out(self, call: Call, request: Request) -> tuple[object, Answer]:
        operation, body = request.operation, request.body
        assert operation
        changes = isinstance(body, Change)
        call.id = body.id if changes else None
        if call.id:
            key = f"{call.caller.uid} {call.id}"
            digest = sha256(call.op.encode() + _canonical(body.content())).hexdigest()[:32]
            first = self._answers.get(key)
            if first and first.only_for:
                if first.only_for == _copy_of(request):
                    return None, bytes(first.answer)
            elif first:
                if first.digest != digest:
                    raise Conflict(
                        f"the id {quote(call.id)} was already used for a different request",
                        hint="Give each new request its own id.",
                        code="id_reused",
                    )
                return None, _finished(call, operation, bytes(first.answer))

        if request.forged:
            call.audit(op="request.forged", outcome="overwritten", facts={"op": call.op, "fields": request.forged})
            call.audited = False
        for guard in GUARDS:
            if stopped := guard(call, operation, body):
                call.audit(stopped, to=getattr(body, "to", None))
                _tell_unheard(call, request, stopped)
                return stopped, refusal(operation, stopped)

        result = HANDLERS[call.op](call, body)
        if callable(result):
            return None, result
        decision = result if isinstance(result, Decision) else None
        if changes and not call.audited and operation is not ACK:
            call.audit(decision)
        answer = _encode(result)
        if decision and decision.outcome is not Outcome.ACCEPTED:
            _tell_unheard(call, request, decision)
            if decision.refused:
                return result, answer
        if call.id:
            self._answers.put(key, Remembered(digest, Raw(answer)), ttl_s=call.limits.id_ttl_s)
        return result, _finished(call, operation, answer)

    def _failed(self, call: Call, request: Request, error: Exception) -> bytes:
        if not isinstance(error, PeergateError):
            fields = {"trace_id": tracing.trace_id(call.traceparent)}
            log.error("%s failed in the tenant %s", call.op, call.tenant, exc_info=error, extra={"fields": fields})
            error = _INTERNAL
        call.audit(outcome="error", reason=error.code, facts={"forged": request.forged} if request.forged else None)
        _tell_unheard(call, request, refuse(error.code, "request", "Repeat it with a reply subject to see why."))
        return _encode(error.reply())


@ON_REMOVED.add
def _forget_ids(call: Call, member: Member) -> None:
    for rows in call.state.slots.values():
        if isinstance(rows, IdRows):
            rows.drop_owner(member.uid)


def _copy_of(request: Request) -> str:
    return request.reply.removesuffix(subjects.AGAIN).decode()


def _is_final_no(result: object) -> bool:
    """Whether the caller will take it that nothing was done, so that no later copy may do it."""
    if isinstance(result, PeergateError):
        return result.code not in ("id_reused", "unavailable")
    return isinstance(result, Decision) and result.refused


def _finished(call: Call, operation: Operation[Any, Any], answer: bytes) -> Answer:
    finish = FINISHERS.get(operation.name)
    return partial(finish, call, json.decode(answer, type=operation.reply)) if finish else answer


def _tell_unheard(call: Call, request: Request, decision: Decision) -> None:
    """A request without a reply subject gets a notice when it is not accepted."""
    if not request.reply:
        detail = f"Your {call.op} was {decision.outcome}. {decision.detail}"
        notify(call, call.caller, "request", detail, id=call.id, state=decision.outcome, reason=decision.reason)
