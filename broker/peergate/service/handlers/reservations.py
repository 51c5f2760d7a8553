"""Reserving a send, probing one, and reporting what became of it."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec.structs import replace

from peergate.rules import scopes as rules
from peergate.rules.limits import check_size, passed
from peergate.service import leases, outbound, reservations
from peergate.service.call import Call
from peergate.service.notices import notify
from peergate.service.outbound import PERMITS, HeldSend, Judgement, judge
from peergate.service.registry import foresees, handles
from peergate.service.reservations import OPEN, SENT
from peergate.service.scope_policies import observe, resolve
from peergate.store.cold import ColdTable
from peergate.store.views import ordered
from peergate.wire.decision import Decision, accept, refuse
from peergate.wire.ops import reservations as ops
from peergate.wire.ops.attestation import PROBE, Probe
from peergate.wire.ops.reservations import Reservation, ReservationState, SendDecision
from peergate.wire.ops.scopes import DEFAULT_LEASE_MS
from peergate.wire.scope_names import lineage

_RESERVED = accept("reserved", "scope.key", "Send it, then complete the reservation.")
_UNPROTECTED = accept("unprotected", "scope.policy", "No enforced policy and no lease covers this scope.")
_UNKNOWN = refuse("unknown_reservation", "scope.key", "That reservation was already settled, or was never yours.")
_STATES = {result: ReservationState(result) for result in ops.Result}
_CONCLUDED = {
    ReservationState.SENT: accept("sent", "scope.key", "The key stays taken."),
    ReservationState.FAILED: accept("failed", "scope.key", "The key is free again."),
    ReservationState.UNCERTAIN: accept("uncertain", "scope.key", "The key stays taken until it is settled."),
}


def _sent_keys(call: Call, request: ops.Reserve | ops.Guard) -> Iterator[tuple[ColdTable[Any], str]]:
    # Aliases are left to the handler, where a name that grows too long can be refused.
    if request.key:
        for name in reservations.sent_keys(request.scope, request.key):
            yield SENT, name


foresees(ops.RESERVE)(_sent_keys)
foresees(ops.GUARD)(_sent_keys)


@handles(ops.RESERVE, joins=True)
def reserve(call: Call, request: ops.Reserve) -> SendDecision:
    return _reserve(call, _judge(call, request), request, request.key)


@handles(ops.GUARD)
def guard(call: Call, request: ops.Guard) -> SendDecision:
    judged = _judge(call, request)
    if judged.decision.accepted and not judged.protected:
        return _let_pass(call, judged, request)
    if request.key and not request.edit:
        answer = _reserve(call, judged, request, request.key)
    else:
        answer = _without_reservation(call, judged, request)
    if answer.accepted and judged.decision.accepted and request.fence is None:
        _keep_for_sender(call, judged)
    return answer


@handles(PROBE)
def probe(call: Call, request: Probe) -> SendDecision:
    judged = _judge(call, request)
    decision = _UNPROTECTED if judged.decision.accepted and not judged.protected else judged.decision
    return _answer(call, judged, decision)


def _judge(call: Call, request: ops.Reserve | ops.Guard | Probe) -> Judgement:
    return judge(call, call.caller, resolve(call, request.scope), request.fence, request.runtime)


def _reserve(call: Call, judged: Judgement, request: ops.Reserve | ops.Guard, key: str) -> SendDecision:
    scope, decision, caller = judged.scope, judged.decision, call.caller
    if decision.refused:
        return _answer(call, judged, decision, key)
    taken, shared = reservations.look_up(call, scope, key)
    if taken:
        return _answer(call, judged, outbound.duplicate(taken), key, taken=taken)
    if len(call[OPEN].where("tree", caller.root or caller.name)) >= call.limits.open_reservations:
        full = passed("too_many_reservations", "open_reservations", call.limits, "Too many of yours are not completed")
        return _answer(call, judged, full, key)
    if decision.held:
        send = HeldSend(scope=scope, key=key, text=request.text)
        permit = outbound.collect(call, judged, send)
        if permit is None:
            held = check_size(len(send.text.encode()), None, 0, call.limits) or outbound.hold_send(call, judged, send)
            if isinstance(held, Decision):
                return _answer(call, judged, held, key)
            return _answer(call, judged, decision, key, hold=held)
        call[PERMITS].delete(permit.key)
        decision = accept("released", "operator", "An operator released it. Send it, then complete the reservation.")
        row = reservations.open_one(call, scope, key, None, request.ttl_ms, shared=shared)
        return _answer(call, judged, decision, key, row=row, hold=permit.hold)
    _record_observed(call, judged)
    while_leased = isinstance(request, ops.Reserve) and request.while_leased
    row = reservations.open_one(
        call, scope, key, request.fence, request.ttl_ms, shared=shared, while_leased=while_leased
    )
    return _answer(call, judged, _RESERVED, key, row=row)


def _let_pass(call: Call, judged: Judgement, request: ops.Guard) -> SendDecision:
    """An observed send takes its key as if it were enforced, so that its duplicates can be counted too."""
    if not rules.observed(judged.policy):
        # Nothing was decided, and the trail is not a record of every word that a bot says elsewhere.
        call.audited = True
        return SendDecision.of(_UNPROTECTED, scope=judged.scope)
    if request.key and not request.edit and not judged.would_block:
        taken, shared = reservations.look_up(call, judged.scope, request.key)
        if taken:
            judged = replace(judged, would_block=outbound.duplicate(taken))
        else:
            row = reservations.open_one(call, judged.scope, request.key, None, request.ttl_ms, shared=shared)
            reservations.move(call, row, ReservationState.SENT)
    _record_observed(call, judged)
    return _answer(call, judged, accept("observed", "scope.policy", "This scope is only observed."), request.key)


def _without_reservation(call: Call, judged: Judgement, request: ops.Guard) -> SendDecision:
    decision = judged.decision
    if decision.held:
        decision = refuse(decision.reason, decision.rule, "Only a new send with a key can be held for an operator.")
    elif decision.accepted and request.key:
        taken = reservations.taken(call, judged.scope, request.key)
        if taken and taken.agent != call.caller.name:
            decision = refuse("not_author", "scope.key", f"{taken.agent} sent the message with this key.")
    if decision.accepted:
        _record_observed(call, judged)
    return _answer(call, judged, decision, request.key)


def _keep_for_sender(call: Call, judged: Judgement) -> None:
    """In a scope that goes to its first claimant, sending is claiming, and each send renews the claim."""
    if judged.leases:
        if (lease := judged.leases[0]).implicit:
            leases.extend(call, lease, lease.ttl_ms)
    elif not judged.writer:
        scope = judged.scope
        contested = next(leases.overlapping(call, scope), None) or leases.queue(call, scope)
        if not contested and not leases.too_many(call, call.caller):
            lease = leases.grant(call, scope, call.caller, DEFAULT_LEASE_MS, implicit=True)
            call.audit(op="scope.claim", outcome="accepted", ref=scope, facts={"fence": lease.fence, "implicit": True})


def _record_observed(call: Call, judged: Judgement) -> None:
    if judged.policy and judged.would_block:
        observe(call, judged.policy, judged.scope, judged.would_block)


def _answer(
    call: Call,
    judged: Judgement,
    decision: Decision,
    key: str | None = None,
    *,
    row: Reservation | None = None,
    taken: reservations.Taken | None = None,
    hold: str | None = None,
) -> SendDecision:
    """`row` is the reservation that was made, and `taken` the use of the key that stood in its way."""
    would_block = judged.would_block.reason if judged.would_block and decision.accepted else None
    facts: dict[str, Any] = {"fence": row.fence} if row and row.fence is not None else {}
    if would_block:
        facts["would_block"] = would_block
    if row:
        facts["reservation"] = row.reservation
    if hold:
        facts["hold"] = hold
    call.audit(decision, ref=judged.scope, digest=key and reservations.digest(key), facts=facts or None)
    return SendDecision(
        outcome=decision.outcome,
        reason=decision.reason,
        rule=decision.rule,
        detail=decision.detail,
        scope=judged.scope,
        protected=judged.protected,
        owner=judged.policy.owner if judged.policy else None,
        holder=taken.agent if taken else judged.leases[0].holder if judged.leases else None,
        silent=decision.reason == "dropped",
        would_block=would_block,
        reservation=row.reservation if row else None,
        state=row.state if row else taken.state if taken else None,
        hold=hold,
    )


@handles(ops.COMPLETE, joins=True)
def complete(call: Call, request: ops.Complete) -> SendDecision:
    # This needs no lease: one who stalled is still the only one who knows whether the send left.
    row = call[OPEN].get(request.reservation)
    return _conclude(call, row if row and _is_own(call, row) else None, request)


@handles(ops.SETTLE)
def settle(call: Call, request: ops.Complete) -> SendDecision:
    row = call[OPEN].get(request.reservation)
    if row and row.state is ReservationState.RESERVED:
        decision = refuse("in_flight", "scope.key", f"{row.agent} may be sending it now. Wait until it is uncertain.")
        call.audit(decision, ref=row.scope, facts={"reservation": row.reservation})
        return SendDecision.of(decision, scope=row.scope, state=row.state)
    if row and (agent := call.find_agent(row.agent)):
        detail = f"{call.caller.name} settled a send that you reserved as {request.result}."
        notify(call, agent, "reservation", detail, id=row.reservation, ref=row.scope, state=request.result)
    return _conclude(call, row, request)


def _is_own(call: Call, row: Reservation) -> bool:
    return row.agent == call.caller.name and row.reserved_at >= call.caller.added_at


def _conclude(call: Call, row: Reservation | None, request: ops.Complete) -> SendDecision:
    if row is None:
        return SendDecision.of(_UNKNOWN)
    state = _STATES[request.result]
    if state in rules.TRANSITIONS[row.state]:
        reservations.move(call, row, state)
    decision = _CONCLUDED[state]
    call.audit(decision, ref=row.scope, sender=row.agent, facts={"reservation": row.reservation})
    return SendDecision.of(decision, scope=row.scope, state=state)


_OLDEST_FIRST = ordered(OPEN, lambda row: (row.reserved_at, row.reservation))


@handles(ops.LIST_RESERVATIONS)
def list_reservations(call: Call, request: ops.ListReservations) -> ops.Reservations:
    state, prefix, scope = request.state, request.prefix or "", request.scope and resolve(call, request.scope)
    own = None if call.by_operator else call.caller

    def wanted(row: Reservation) -> bool:
        # From an agent, one in flight is kept back, so that no other process of its own can complete it.
        return (
            (own is None or (row.state is ReservationState.UNCERTAIN and _is_own(call, row)))
            and state in (None, row.state)
            and row.reservation.startswith(prefix)
            and (not scope or scope in lineage(row.scope))
        )

    among = call[OPEN].among(prefix, tree=own and (own.root or own.name))
    view = call[_OLDEST_FIRST].of((own and own.uid, state, prefix, scope), among, wanted)
    return ops.Reservations(reservations=list(islice(view.after(None), request.limit)), total=len(view))
