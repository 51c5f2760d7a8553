"""What happens to a frame as it arrives: it joins its caller's line, is noted as an ack, or is turned away."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

from peergate.bus import frames
from peergate.rules.limits import passed
from peergate.service.call import DEFAULT_LIMITS, LIMITS, Broker, Call
from peergate.service.decoding import Flawed
from peergate.service.dispatcher import refusal
from peergate.service.hearing import FIRST_MUTE_S, Hearing
from peergate.service.intake import Bundle, Intake, is_own_reply
from peergate.service.mail import acknowledge
from peergate.service.members import MEMBERS, Member
from peergate.service.notices import notify
from peergate.service.suspensions import suspend
from peergate.store.mailboxes import MAILBOXES
from peergate.store.state import State
from peergate.wire import subjects
from peergate.wire.catalog import CATALOG
from peergate.wire.decision import refuse
from peergate.wire.errors import InvalidRequest
from peergate.wire.ops.limits import Limits
from peergate.wire.ops.messages import ACK

type Job = tuple[str, Callable[[Call], object]]
type _Refused = tuple[bytes, bytes, bytes, str]
"""The caller, the operation, the reply subject and the limit."""

# An acknowledgement by reply subject is promised nothing, so it waits this long for a commit that it can share.
_ACK_WAIT_S = 0.02
_ACK_BYTES = 1000
_REFUSALS_A_TURN, _REFUSALS_WAITING = 256, 8192
# Of a frame. It is cheap, and may be honest: the mail has expired, or another process was first.
_LATE_ACK = 1 / 8
_ACK_PREFIX = f"{subjects.ACK}.".encode()
_BATCHES = {f"{subjects.BATCH}.{name}".encode(): name for name in CATALOG}
_TOO_LONG = f"a batch holds at most {subjects.BATCH_LIMIT} requests, one a line"


@dataclass
class _TurnedAway:
    count: int = 0
    unheard: bool = False
    """Whether any had no reply subject."""


class Reception:
    def __init__(self, broker: Broker, state: State, wake: Callable[[], None]) -> None:
        self.intake = Intake()
        self.hearing = Hearing(broker.link, state)
        self.bytes_in = 0
        self.owes = False
        """Whether there are `debts`."""
        self._link = broker.link
        self._wake = wake
        self._members = state[MEMBERS]
        self._mailboxes = state[MAILBOXES]
        self._limits = state[LIMITS]
        self._refusals: deque[_Refused] = deque()
        self._acks: dict[str, set[int]] = {}
        self._ack_timer: asyncio.TimerHandle | None = None
        self._turned_away: dict[str, _TurnedAway] = {}
        self._mutes: dict[str, int] = {}
        self._reply_prefix = subjects.reply_prefix(state.tenant, "").encode()

    def receive(self, name: bytes, op: bytes, reply: bytes, headers: bytes, payload: bytes) -> None:
        size = len(payload) + len(headers)
        self.bytes_in += size + 100
        caller = name.decode(errors="replace")
        member = self._members.get(caller)
        if op.startswith(_ACK_PREFIX) and len(op) < 20 and op[4:].isdigit():
            # A server that is asked to would answer a delivery that nobody heard on its reply subject.
            if member is None or headers.startswith(frames.NO_RESPONDERS):
                return self._wasted(caller, _LATE_ACK, size)
            if not reply:
                return self._note_ack(member, int(op[4:]), size)
            op, payload = ACK.name.encode(), b'{"seqs":[%d]}' % int(op[4:])
        batch_of = _BATCHES.get(op)
        line = self.intake.line(caller, size, self._limits.get("tenant", DEFAULT_LIMITS))
        if isinstance(line, str):
            if reply:
                self._refuse((name, op, reply, line))
            return self._turn_away(caller, payload.count(b"\n") + 1 if batch_of else 1, size, not reply)
        if stray := bool(reply) and not is_own_reply(reply, self._reply_prefix + name):
            reply = b""
        operation = batch_of or op.decode(errors="replace")
        traces = frames.traceparents(headers) if headers else ()
        bundle = Bundle(line, member, operation, reply, traces, [payload], size, time.monotonic(), False, stray)
        if batch_of and not stray:
            payloads = payload.split(b"\n", subjects.BATCH_LIMIT)
            if len(payloads) > subjects.BATCH_LIMIT:
                bundle.bodies = [Flawed(error=InvalidRequest(_TOO_LONG, code="limit"))]
            else:
                bundle.payloads, bundle.is_batch = payloads, True
        self.intake.add(bundle)

    def _wasted(self, name: str, frames: float, size: int) -> None:
        if seconds := self.hearing.wasted(name, frames, size):
            self._mutes[name], self.owes = seconds, True
            self._wake()

    def debts(self) -> list[Job]:
        """What is owed to the store for the frames that joined no line."""
        owed: list[Job] = [(ACK.name, partial(_acknowledge_all, self._acks))] if self._acks else []
        owed += [("request", partial(_record_overflow, *each)) for each in self._turned_away.items()]
        owed += [("request.mute", partial(_record_mute, *each)) for each in self._mutes.items()]
        self._acks, self._turned_away, self._mutes, self.owes = {}, {}, {}, False
        return owed

    def _note_ack(self, member: Member, seq: int, size: int) -> None:
        box, noted = self._mailboxes[member.uid], self._acks.get(member.name)
        if not (seq in box.messages or seq in box.notices) or (noted and seq in noted):
            return self._wasted(member.name, _LATE_ACK, size)
        if noted:
            noted.add(seq)
        else:
            self._acks[member.name], self.owes = {seq}, True
            self._ack_timer = self._ack_timer or asyncio.get_running_loop().call_later(_ACK_WAIT_S, self._acks_due)
        if size > _ACK_BYTES:
            self._wasted(member.name, 0, size)

    def _acks_due(self) -> None:
        self._ack_timer = None
        self._wake()

    def _refuse(self, refused: _Refused) -> None:
        if not self._refusals:
            asyncio.get_running_loop().call_soon(self._send_refusals)
        self._refusals.append(refused)

    def _send_refusals(self) -> None:
        """A few at a time, and only after the read, so that a flood is noticed before it has cost much."""
        limits, answers = self._limits.get("tenant", DEFAULT_LIMITS), []
        waiting = len(self._refusals)
        for _ in range(max(min(waiting, _REFUSALS_A_TURN), waiting - _REFUSALS_WAITING)):
            name, op, reply, limit = self._refusals.popleft()
            if is_own_reply(reply, self._reply_prefix + name):
                answer = _too_many(_BATCHES.get(op) or op.decode(errors="replace"), limit, limits)
                answers.append(frames.encode(reply, answer))
        self._link.write(answers)
        if self._refusals:
            asyncio.get_running_loop().call_soon(self._send_refusals)

    def _turn_away(self, name: str, count: int, size: int, unheard: bool) -> None:
        tally = self._turned_away.get(name)
        if tally is None:
            tally = self._turned_away[name] = _TurnedAway()
            self.owes = True
            self._wake()
        tally.count += count
        tally.unheard |= unheard
        self._wasted(name, 1, size)


def _acknowledge_all(acks: dict[str, set[int]], call: Call) -> None:
    for name, seqs in acks.items():
        if member := call.find_agent(name):
            acknowledge(call, member, seqs)


@lru_cache(maxsize=64)
def _too_many(op: str, limit: str, limits: Limits) -> bytes:
    decision = passed("too_many_in_flight", limit, limits, "Too many requests are waiting for an answer")
    return refusal(CATALOG.get(op), decision)


def _record_overflow(name: str, tally: _TurnedAway, call: Call) -> None:
    """One record for all that were turned away, since a record each would let a flood fill the store."""
    decision = passed("too_many_in_flight", "in_flight", call.limits, f"{tally.count:,} requests were turned away")
    call.audit(decision, sender=name, facts={"count": tally.count})
    if tally.unheard and (member := call[MEMBERS].get(name)):
        notify(call, member, "request", decision.detail, state=decision.outcome, reason=decision.reason)


def _record_mute(name: str, seconds: int, call: Call) -> None:
    detail, facts = f"NATS drops all of {name}'s calls for {seconds} s.", {"seconds": seconds}
    if seconds > FIRST_MUTE_S and (agent := call.find_agent(name)):
        suspend(call, agent, seconds)
        detail, facts["suspended"] = f"NATS closes {name}'s connections, and refuses new ones for {seconds} s.", True
    muted = refuse("flooding", "limits.in_flight", detail)
    call.audit(muted, sender=name, facts=facts)
    if member := call[MEMBERS].get(name):
        notify(call, member, "request", muted.detail, state=muted.outcome, reason=muted.reason)
