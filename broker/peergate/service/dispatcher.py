"""Takes each request through the same steps: identify, decode, authorize, recognise a retry, handle, audit.

Where it can, it takes a run of requests through each step before the next. A processor predicts the interpreter's
jumps in a short loop, and not in a long one, so the same code takes about a third less time.
"""

import importlib
import logging
import pkgutil
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from time import monotonic
from typing import Any

from msgspec import json

from peergate import tracing
from peergate.service import handlers, retries, spans
from peergate.service.call import DEFAULT_LIMITS, LIMITS, Batch, Broker, Call, Request
from peergate.service.decoding import TOO_DEEP, Flawed, decode
from peergate.service.intake import Bundle
from peergate.service.members import BROKER, MEMBERS, Member
from peergate.service.notices import notify
from peergate.service.registry import FINISHERS, FORESIGHT, GUARDS, HANDLERS, JOINS, Later
from peergate.store.audit import AUDIT
from peergate.store.cold import ColdRows, Miss
from peergate.store.state import State
from peergate.wire import subjects
from peergate.wire.catalog import CATALOG
from peergate.wire.decision import Decision, Outcome, refuse
from peergate.wire.errors import Forbidden, InvalidRequest, PeergateError
from peergate.wire.operation import Change, Operation
from peergate.wire.ops.messages import ACK

log = logging.getLogger(__name__)

Answer = bytes | Later[Any]


_encode = json.Encoder().encode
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
        self._answers = state[retries.ANSWERS]
        self._trail = state[AUDIT]
        self._now = datetime.now(UTC)

    def run(self, op: str, job: Callable[[Call], object]) -> None:
        """Carry out something that the broker does by itself. Raises as `decide` does."""
        try:
            self._begin()
            job(self._request(BROKER, op))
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

    def decide_together(self, bundles: list[Bundle]) -> list[list[Answer]]:
        """Decide as many of these bundles, from the first on, as can be one run, and give the answers of each.

        They are for one operation, and not yet begun. If the run fails, they are left to `decide`. Raises as that does.
        """
        operation, joins = CATALOG[bundles[0].op], JOINS[bundles[0].op]
        run: list[Bundle] = []
        for bundle in bundles:
            if bundle.member is not self._members.get(bundle.line.name):
                break
            for body in bundle.bodies or self._decode(bundle):
                if type(body) is not operation.request or not joins(body):
                    bundle.apart = True
            if bundle.apart:
                break
            run.append(bundle)
        if not run:
            return []
        self._begin()
        requests = [request for bundle in run for request in self._requests(bundle, 0, bundle.bodies or ())]
        recorded = self._trail.pending
        try:
            self._start_spans(operation, requests)
            self._carry_out(operation, requests)
        except Exception as error:
            self._state.roll_back()
            # A run starts again after each fetch, so rows that were not foreseen would make it quadratic.
            if isinstance(error, Miss) and not all(bundle.foreseen for bundle in run):
                raise
            for bundle in run:
                bundle.apart = True
            return []
        _conclude(requests)
        self._trail.order_from(recorded)
        answers = (request.answer for request in requests)
        for bundle in run:
            bundle.decided = len(bundle.payloads)
        return [list(islice(answers, bundle.decided)) for bundle in run]

    def foresee(self, bundle: Bundle, wanted: dict[ColdRows[Any], list[str]]) -> None:
        """Add the rows that a bundle's undecided requests are likely to read."""
        bundle.foreseen = True
        if bundle.member is None:
            return
        call, foresight = self._request(bundle.member, bundle.op), FORESIGHT.get(bundle.op, ())
        for body in (bundle.bodies or self._decode(bundle))[bundle.decided :]:
            if isinstance(body, Flawed):
                body = body.body
            if isinstance(body, Change):
                if body.id:
                    wanted.setdefault(self._answers, []).append(retries.answer_key(call.caller, body.id))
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

    def _begin(self) -> None:
        """Begin a step that can be rolled back."""
        state, now = self._state, datetime.now(UTC)
        if now > self._now:
            self._now = now
        if self._now >= state.next_due:
            state.derived.clear()
        state.undo.clear()

    def _request(self, caller: Member, op: str, reply: bytes = b"", body: object = None) -> Request:
        """Its time rises strictly, so that it also orders what happened."""
        now = self._now = self._now + _TICK
        limits = self._limits.get("tenant", DEFAULT_LIMITS)
        return Request(self._broker, self._state, self.batch, caller, op, now, limits, None, None, False, reply, body)

    def _requests(self, bundle: Bundle, first: int, bodies: Iterable[object]) -> list[Request]:
        """For a bundle's requests from that place on."""
        member, traces, requests = self._members[bundle.line.name], bundle.traceparents, []
        # An unknown operation's name is the caller's own text, which the audit trail does not keep.
        op = bundle.op if bundle.op in CATALOG else "request"
        for body in bodies:
            requests.append(self._request(member, op, bundle.reply, body))
        if traces and not bundle.stray:
            for place, request in enumerate(requests, first):
                request.traceparent = traces[place if len(traces) == len(bundle.payloads) else 0]
        return requests

    def _start_spans(self, operation: Operation[Any, Any] | None, requests: list[Request]) -> None:
        if tracer := self._broker.tracer:
            for request in requests:
                request.spans = spans.begin(tracer, request, operation, request.body)

    def _decide(self, bundle: Bundle, operation: Operation[Any, Any] | None, body: Any) -> Answer:
        self._begin()
        member = self._members.get(bundle.line.name)
        if member is None or bundle.member is None or member.uid != bundle.member.uid:
            self._request(BROKER, "request").audit(_REVOKED, sender=bundle.line.name)
            return refusal(operation, _REVOKED)
        [request] = requests = self._requests(bundle, bundle.decided, (body,))
        if bundle.stray:
            request.audit(_STRAY)
            return b""
        flaw = None
        if type(body) is Flawed:
            flaw, request.body, request.forged = body.error, body.body, body.forged
        self._start_spans(operation, requests)
        if flaw:
            _fail(request, flaw)
        else:
            assert operation
            try:
                self._carry_out(operation, requests)
            except Exception as error:
                self._state.roll_back()
                if isinstance(error, Miss):
                    raise
                _fail(request, error)
                # Its frames hold it and the request. Left to the collector, a flood of errors stalls everyone.
                error.__traceback__ = None
        _conclude(requests)
        return request.answer  # type: ignore[no-any-return]

    def _carry_out(self, operation: Operation[Any, Any], requests: list[Request]) -> None:
        """Give each request its answer."""
        changes = isinstance(requests[0].body, Change)
        for request, first in retries.recall(requests) if changes else ():
            answer = bytes(first.answer)
            request.answer = answer if first.only_for else _finished(request, operation, answer)

        allowed, bodies = [], []
        for request in requests:
            if request.answer:
                continue
            if request.forged:
                facts = {"op": request.op, "fields": request.forged}
                request.audit(op="request.forged", outcome="overwritten", facts=facts)
                request.audited = False
            for guard in GUARDS:
                if stopped := guard(request, operation, request.body):
                    request.audit(stopped, to=getattr(request.body, "to", None))
                    _tell_unheard(request, stopped)
                    request.result, request.answer = stopped, refusal(operation, stopped)
                    break
            else:
                allowed.append(request)
                bodies.append(request.body)
        if not allowed:
            return

        recorded, finishes = changes and operation is not ACK, operation.name in FINISHERS
        for request, result in zip(allowed, HANDLERS[operation.name](allowed, bodies), strict=True):
            if callable(result):
                request.answer = result
                continue
            decision = result if isinstance(result, Decision) else None
            if recorded and not request.audited:
                request.audit(decision)
            request.result = result
            request.answer = answer = _encode(result)
            if decision and decision.outcome is not Outcome.ACCEPTED:
                _tell_unheard(request, decision)
                if decision.outcome is Outcome.REFUSED:
                    continue
            if request.id:
                retries.remember(request, answer)
            if finishes:
                request.answer = _finished(request, operation, answer)


def _conclude(requests: list[Request]) -> None:
    for request in requests:
        if request.reply.endswith(subjects.AGAIN):
            retries.bind_copies(request)
        if request.spans:
            spans.finish(request, request.spans, request.result)


def _fail(request: Request, error: Exception) -> None:
    request.result = error
    if isinstance(error, RecursionError):
        # What could only just be read cannot be written out again.
        error = InvalidRequest(TOO_DEEP)
    elif not isinstance(error, PeergateError):
        fields = {"trace_id": tracing.trace_id(request.traceparent)}
        log.error("%s failed in the tenant %s", request.op, request.tenant, exc_info=error, extra={"fields": fields})
        error = _INTERNAL
    request.audit(outcome="error", reason=error.code, facts={"forged": request.forged} if request.forged else None)
    _tell_unheard(request, refuse(error.code, "request", "Repeat it with a reply subject to see why."))
    request.answer = _encode(error.reply())


def _finished(request: Request, operation: Operation[Any, Any], answer: bytes) -> Answer:
    finish = FINISHERS.get(operation.name)
    return partial(finish, request, json.decode(answer, type=operation.reply)) if finish else answer


def _tell_unheard(request: Request, decision: Decision) -> None:
    """A request without a reply subject gets a notice when it is not accepted."""
    if not request.reply:
        detail = f"Your {request.op} was {decision.outcome}. {decision.detail}"
        where = {"id": request.id, "state": decision.outcome, "reason": decision.reason}
        notify(request, request.caller, "request", detail, **where)
