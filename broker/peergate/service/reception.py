"""What happens to a frame as it arrives: it joins its caller's line, is noted as an ack, or is turned away."""

import asyncio
import time
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from peergate.bus import frames
from peergate.rules.limits import passed
from peergate.service.call import LIMITS, Broker, Call
from peergate.service.dispatcher import refusal
from peergate.service.intake import Intake, Line, Request, is_own_reply
from peergate.service.mail import acknowledge
from peergate.service.members import MEMBERS, Member
from peergate.service.notices import notify
from peergate.store.mailboxes import MAILBOXES
from peergate.store.state import State
from peergate.wire import subjects
from peergate.wire.catalog import CATALOG
from peergate.wire.decision import refuse
from peergate.wire.operation import Operation
from peergate.wire.ops.limits import Limits
from peergate.wire.ops.messages import ACK

# An acknowledgement by reply subject is promised nothing, so it waits this long for a commit that it can share.
_ACK_WAIT_S = 0.02
_READ_AHEAD_S = 0.01
_BACKLOG_BYTES = 1 << 16
_FRAME_BYTES = 100
_ACK_PREFIX = f"{subjects.ACK}."
_DEFAULT_LIMITS = Limits()


class Reception:
    def __init__(self, broker: Broker, state: State, work: asyncio.Event) -> None:
        self.intake = Intake()
        self._broker = broker
        self._state = state
        self._work = work
        self._members = state[MEMBERS]
        self._limits = state[LIMITS]
        self._bytes_in = 0
        self._refusals: list[bytes] = []
        self._acks: dict[str, set[int]] = {}
        self._reply_prefix = subjects.reply_prefix(state.tenant, "").encode()

    def receive(self, name: bytes, op: bytes, reply: bytes, headers: bytes, payload: bytes) -> None:
        self._bytes_in += len(payload) + _FRAME_BYTES
        if self.intake.flooders and not op.startswith(_ACK_PREFIX.encode()) and self.intake.sheds(name):
            return
        caller, operation = name.decode(errors="replace"), op.decode(errors="replace")
        member = self._members.get(caller)
        if operation.startswith(_ACK_PREFIX) and len(op) < 20 and op[4:].isdigit():
            # The server itself sends an empty message to a delivery's reply subject when nobody was listening.
            if member is None or headers.startswith(frames.NO_RESPONDERS):
                return
            if not reply:
                return self._note_ack(member, int(op[4:]))
            operation, payload = ACK.name, b'{"seqs":[%d]}' % int(op[4:])
        stray = bool(reply) and not is_own_reply(reply, self._reply_prefix + name)
        request = Request(member, operation, reply, headers, payload, stray=stray)
        limits = self._limits.get("tenant") or _DEFAULT_LIMITS
        if (limit := self.intake.add(caller, request, limits)) and request.reply:
            if not self._refusals:
                asyncio.get_running_loop().call_soon(self._send_refusals)
            self._refusals.append(frames.encode(reply, _too_many(CATALOG.get(operation), limit, limits)))
        self._work.set()

    def _send_refusals(self) -> None:
        refusals, self._refusals = self._refusals, []
        self._broker.link.write(refusals)

    async def read_ahead(self) -> None:
        """NATS is one queue for all callers. Lines can take turns only for what has been read out of it."""
        until = time.monotonic() + _READ_AHEAD_S
        while self._bytes_in > _BACKLOG_BYTES and time.monotonic() < until:
            self._bytes_in = 0
            # One turn of the event loop for the socket, and one for its reader.
            await asyncio.sleep(0)
            await asyncio.sleep(0)
        self._bytes_in = 0

    def chores(self) -> list[tuple[str, Callable[[Call], object]]]:
        """What is owed to the store for the frames that joined no line."""
        owed: list[tuple[str, Callable[[Call], object]]] = []
        if self._acks:
            owed.append((ACK.name, partial(_acknowledge_all, self._acks)))
            self._acks = {}
        while self.intake.overflowed:
            owed.append(("request", partial(_record_overflow, self.intake.overflowed.popitem()[1])))
        return owed

    def _note_ack(self, member: Member, seq: int) -> None:
        box = self._state[MAILBOXES][member.uid]
        if seq in box.messages or seq in box.notices:
            if not self._acks:
                asyncio.get_running_loop().call_later(_ACK_WAIT_S, self._work.set)
            self._acks.setdefault(member.name, set()).add(seq)


def _acknowledge_all(acks: dict[str, set[int]], call: Call) -> None:
    for name, seqs in acks.items():
        if member := call.find_agent(name):
            acknowledge(call, member, seqs)


@lru_cache(maxsize=64)
def _too_many(operation: Operation[Any, Any] | None, limit: str, limits: Limits) -> bytes:
    decision = passed("too_many_in_flight", limit, limits, "Too many requests are waiting for an answer")
    return refusal(operation, decision)


def _record_overflow(line: Line, call: Call) -> None:
    """One record for all that were turned away, since a record each would let a flood fill the store."""
    decision = passed("too_many_in_flight", "in_flight", call.limits, f"{line.turned_away:,} requests were turned away")
    call.audit(decision, sender=line.name, facts={"count": line.turned_away})
    if line.unheard and (member := call[MEMBERS].get(line.name)):
        notify(call, member, "request", decision.detail, state=decision.outcome, reason=decision.reason)
    if seconds := call.broker.revocations.turned_away(call.tenant, line.name, line.turned_away):
        muted = refuse("flooding", "limits.in_flight", f"NATS drops all of {line.name}'s calls for {seconds} s.")
        call.audit(muted, op="request.mute", sender=line.name, facts={"seconds": seconds})
        if member := call[MEMBERS].get(line.name):
            notify(call, member, "request", muted.detail, state=muted.outcome, reason=muted.reason)
    line.turned_away = line.unheard = 0
