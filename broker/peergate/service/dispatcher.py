"""Takes each request through the same steps: identify, decode, authorize, recognise a retry, handle, audit."""

import importlib
import logging
import pkgutil
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from hashlib import sha256
from time import monotonic
from typing import Any

from msgspec import Raw, Struct, json

from peergate import tracing
from peergate.service import handlers, spans
from peergate.service.call import DEFAULT_LIMITS, LIMITS, Batch, Broker, Call
from peergate.service.decoding import TOO_DEEP, Flawed, decode
from peergate.service.intake import Bundle
from peergate.service.members import BROKER, MEMBERS, Member
from peergate.service.membership import ON_REMOVED
from peergate.service.notices import notify
from peergate.service.registry import FINISHERS, FORESIGHT, GUARDS, HANDLERS, Later
from peergate.store.cold import ColdRows, Miss
from peergate.store.ids import IdRows, IdTable
from peergate.store.state import State
from peergate.wire import subjects
from peergate.wire.catalog import CATALOG
from peergate.wire.decision import ACCEPTED, Decision, refuse
from peergate.wire.errors import Conflict, Forbidden, InvalidRequest, PeergateError, quote
from peergate.wire.operation import Change, Operation
from peergate.wire.ops.messages import ACK

log = logging.getLogger(__name__)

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
_LEFT_OUT = object()
"""An empty line in a batch, which keeps the place of a request that is not repeated."""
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
        self._limits = state[LIMITS]
        self._answers = state[ANSWERS]
        self._now = datetime.now(UTC)

    def run(self, op: str, job: Callable[[Call], object]) -> None:
        """Carry out something that the broker does by itself. Raises as `decide` does."""
        try:
            job(self._call(BROKER, op))
        except Exception as error:
            self._state.roll_back()
            if isinstance(error, Miss):
                raise
            log.exception("%s failed in the tenant %s", op, self._state.tenant)

    def decide(self, bundle: Bundle, answers: list[Answer], until: float) -> bool:
        """Decide a bundle's next request, and further ones until that time. Return whether some time is left.

        Raises `Miss`, with nothing changed by the request that needs the rows, and never anything else.
        """
        operation = CATALOG.get(bundle.op)
        for body in (bundle.bodies or self._decode(bundle))[bundle.decided :]:
            answers.append(self._decide(bundle, operation, body) if body is not _LEFT_OUT else b"")
            bundle.decided += 1
            if monotonic() > until:
                return False
        return True

    def foresee(self, bundle: Bundle, wanted: dict[ColdRows[Any], list[str]]) -> None:
        """Add the rows that a bundle's undecided requests are likely to read."""
        if bundle.member is None:
            return
        call, foresight = self._call(bundle.member, bundle.op), FORESIGHT.get(bundle.op, ())
        for body in (bundle.bodies or self._decode(bundle))[bundle.decided :]:
            if isinstance(body, Flawed):
                body = body.body
            if isinstance(body, Change):
                if body.id:
                    wanted.setdefault(self._answers, []).append(f"{call.caller.uid} {body.id}")
                for foresee in foresight:
                    for table, key in foresee(call, body):
                        wanted.setdefault(call[table], []).append(key)

    def _decode(self, bundle: Bundle) -> list[Any]:
        payloads, limits = bundle.payloads, self._limits.get("tenant", DEFAULT_LIMITS)
        if bundle.member is None or bundle.stray:
            bodies: list[Any] = [None] * len(payloads)
        else:
            bodies = decode(bundle.op, payloads, bundle.member, self._state.tenant, limits)
        if bundle.is_batch and not all(payloads):
            bodies = [body if payload else _LEFT_OUT for payload, body in zip(payloads, bodies, strict=True)]
        bundle.bodies = bodies
        return bodies

    def _call(self, caller: Member, op: str) -> Call:
        """Begin a step that can be rolled back. Its time rises strictly, so that it also orders what happened."""
        state, now = self._state, datetime.now(UTC)
        now = self._now = now if now > self._now else self._now + _TICK
        if now >= state.next_due:
            state.derived.clear()
        state.undo.clear()
        return Call(self._broker, state, self.batch, caller, op, now, self._limits.get("tenant", DEFAULT_LIMITS))

    def _decide(self, bundle: Bundle, operation: Operation[Any, Any] | None, body: Any) -> Answer:
        member = self._members.get(bundle.line.name)
        if member is None or bundle.member is None or member.uid != bundle.member.uid:
            self._call(BROKER, "request").audit(_REVOKED, sender=bundle.line.name)
            return refusal(operation, _REVOKED)
        # An unknown operation's name is the caller's own text, which the audit trail does not keep.
        call = self._call(member, bundle.op if operation else "request")
        if bundle.stray:
            call.audit(_STRAY)
            return b""
        if traces := bundle.traceparents:
            call.traceparent = traces[bundle.decided if len(traces) == len(bundle.payloads) else 0]
        flaw = None
        if type(body) is Flawed:
            flaw, body = body, body.body
        traced = spans.begin(self._broker.tracer, call, operation, body) if self._broker.tracer else None
        result: object
        answer: Answer
        if flaw and flaw.error:
            result, answer = flaw.error, self._failed(call, bundle, flaw.error, flaw)
        else:
            try:
                result, answer = self._carry_out(call, bundle, operation, body, flaw)
            except Exception as error:
                self._state.roll_back()
                if isinstance(error, Miss):
                    raise
                result, answer = error, self._failed(call, bundle, error, flaw)
                # Its frames hold it and the request. Left to the collector, a flood of errors stalls everyone.
                error.__traceback__ = None
        if bundle.reply.endswith(subjects.AGAIN) and call.id and _is_final_no(result):
            assert isinstance(answer, bytes)
            refused = Remembered("", Raw(answer), _copy_of(bundle))
            self._answers.put(f"{member.uid} {call.id}", refused, ttl_s=min(_COPIES_LIVE_S, call.limits.id_ttl_s))
        if traced:
            spans.finish(call, traced, result)
        return answer

    def _carry_out(
        self, call: Call, bundle: Bundle, operation: Operation[Any, Any] | None, body: Any, flaw: Flawed | None
    ) -> tuple[object, Answer]:
        assert operation
        op, changes = call.op, isinstance(body, Change)
        id = call.id = body.id if changes else None
        if id:
            key = f"{call.caller.uid} {id}"
            first = self._answers.get(key)
            digest = sha256(op.encode() + _canonical(body.content())).hexdigest()[:32]
            if first is not None and (answer := _first_answer(first, id, digest, bundle)):
                return None, answer if first.only_for else _finished(call, operation, answer)

        if flaw and flaw.forged:
            call.audit(op="request.forged", outcome="overwritten", facts={"op": op, "fields": flaw.forged})
            call.audited = False
        for guard in GUARDS:
            if stopped := guard(call, operation, body):
                call.audit(stopped, to=getattr(body, "to", None))
                _tell_unheard(call, bundle, stopped)
                return stopped, refusal(operation, stopped)

        result = HANDLERS[op](call, body)
        if callable(result):
            return None, result
        decision = result if isinstance(result, Decision) else None
        if not call.audited and changes and operation is not ACK:
            call.audit(decision)
        answer = _encode(result)
        if decision and decision.outcome is not ACCEPTED:
            _tell_unheard(call, bundle, decision)
            if decision.refused:
                return result, answer
        if id:
            self._answers.put(key, Remembered(digest, Raw(answer)), ttl_s=call.limits.id_ttl_s)
        return result, _finished(call, operation, answer)

    def _failed(self, call: Call, bundle: Bundle, error: Exception, flaw: Flawed | None) -> bytes:
        if isinstance(error, RecursionError):
            # What could only just be read cannot be written out again.
            error = InvalidRequest(TOO_DEEP)
        elif not isinstance(error, PeergateError):
            fields = {"trace_id": tracing.trace_id(call.traceparent)}
            log.error("%s failed in the tenant %s", call.op, call.tenant, exc_info=error, extra={"fields": fields})
            error = _INTERNAL
        call.audit(outcome="error", reason=error.code, facts={"forged": flaw.forged} if flaw and flaw.forged else None)
        _tell_unheard(call, bundle, refuse(error.code, "request", "Repeat it with a reply subject to see why."))
        return _encode(error.reply())


def _first_answer(first: Remembered, id: str, digest: str, bundle: Bundle) -> bytes | None:
    """What a request whose id is known must be told, unless it is to be decided afresh."""
    if first.only_for:
        return bytes(first.answer) if first.only_for == _copy_of(bundle) else None
    if first.digest != digest:
        raise Conflict(
            f"the id {quote(id)} was already used for a different request",
            hint="Give each new request its own id.",
            code="id_reused",
        )
    return bytes(first.answer)


@ON_REMOVED.add
def _forget_ids(call: Call, member: Member) -> None:
    for rows in call.state.slots.values():
        if isinstance(rows, IdRows):
            rows.drop_owner(member.uid)


def _copy_of(bundle: Bundle) -> str:
    return bundle.reply.removesuffix(subjects.AGAIN).decode()


def _is_final_no(result: object) -> bool:
    """Whether the caller will take it that nothing was done, so that no later copy may do it."""
    if isinstance(result, PeergateError):
        return result.code not in ("id_reused", "unavailable")
    return isinstance(result, Decision) and result.refused


def _finished(call: Call, operation: Operation[Any, Any], answer: bytes) -> Answer:
    finish = FINISHERS.get(operation.name)
    return partial(finish, call, json.decode(answer, type=operation.reply)) if finish else answer


def _tell_unheard(call: Call, bundle: Bundle, decision: Decision) -> None:
    """A request without a reply subject gets a notice when it is not accepted."""
    if not bundle.reply:
        detail = f"Your {call.op} was {decision.outcome}. {decision.detail}"
        notify(call, call.caller, "request", detail, id=call.id, state=decision.outcome, reason=decision.reason)
