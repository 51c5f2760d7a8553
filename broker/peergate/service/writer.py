"""A tenant's one writer: it decides the next batch while the last one commits, and only then answers."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any

import anyio
from anyio.abc import TaskGroup
from msgspec import json

from peergate.bus import frames
from peergate.rules.limits import passed
from peergate.service.call import LIMITS, Batch, Broker, Call
from peergate.service.dispatcher import Answer, Dispatcher, refusal
from peergate.service.intake import Intake, Line, Request, is_own_reply
from peergate.service.mail import acknowledge
from peergate.service.members import MEMBERS, Member
from peergate.service.meter import METER
from peergate.service.notices import notify
from peergate.service.registry import WHEN_DUE, Later
from peergate.store.cold import Miss, fetch
from peergate.store.mailboxes import MAILBOXES
from peergate.store.state import State
from peergate.store.tables import Table
from peergate.wire import subjects
from peergate.wire.catalog import CATALOG
from peergate.wire.errors import PeergateError, Unavailable
from peergate.wire.operation import Operation
from peergate.wire.ops.limits import Limits
from peergate.wire.ops.messages import ACK

log = logging.getLogger(__name__)

# An acknowledgement by reply subject is promised nothing, so it waits this long for a commit that it can share.
_ACK_WAIT_S = 0.02
# Intake counts requests, but one of them may be a thousand deliveries, so a round is bounded in time too.
_ROUND_S = 0.025
_TICK_S = 0.1
_TIMERS_A_ROUND = 256
_BETWEEN_PAUSES = 8
_READ_AHEAD_S = 0.01
_BACKLOG_BYTES = 1 << 16
_FRAME_BYTES = 100
_ACK_PREFIX = f"{subjects.ACK}."
_DEFAULT_LIMITS = Limits()


def unavailable(cause: str) -> bytes:
    hint = "Repeat the request with the same id: if it was carried out, you get its first answer."
    return json.encode(Unavailable(f"the broker cannot reach its store: {cause}", hint=hint).reply())


class Writer:
    """Lives as long as one lease. After any doubt about a commit it ends, and a new one loads the state afresh."""

    def __init__(self, broker: Broker, state: State) -> None:
        self._broker = broker
        self._state = state
        self._members = state[MEMBERS]
        self._limits = state[LIMITS]
        self._dispatcher = Dispatcher(broker, state)
        self._intake = Intake()
        self._bytes_in = 0
        self._refusals: list[bytes] = []
        self._acks: dict[str, set[int]] = {}
        self._jobs: deque[tuple[str, Callable[[Call], object]]] = deque()
        self._deciding: deque[Request] = deque()
        self._decided: list[tuple[Request, Answer]] = []
        self._committing: list[tuple[Request, Answer]] = []
        self._finishing: set[Request] = set()
        self._work = asyncio.Event()
        self._uncommitted = asyncio.Event()
        self._reply_prefix = subjects.reply_prefix(state.tenant, "").encode()
        state.submit = self.submit

    def receive(self, name: bytes, op: bytes, reply: bytes, headers: bytes, payload: bytes) -> None:
        self._bytes_in += len(payload) + _FRAME_BYTES
        if self._intake.flooders and self._intake.sheds(name):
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
        if (limit := self._intake.add(caller, request, limits)) and request.reply:
            if not self._refusals:
                asyncio.get_running_loop().call_soon(self._send_refusals)
            self._refusals.append(frames.encode(reply, _too_many(CATALOG.get(operation), limit, limits)))
        self._work.set()

    def _send_refusals(self) -> None:
        refusals, self._refusals = self._refusals, []
        self._broker.link.write(refusals)

    async def _read_ahead(self) -> None:
        """NATS is one queue for all callers. Lines can take turns only for what has been read out of it."""
        until = time.monotonic() + _READ_AHEAD_S
        while self._bytes_in > _BACKLOG_BYTES and time.monotonic() < until:
            self._bytes_in = 0
            # One turn of the event loop for the socket, and one for its reader.
            await asyncio.sleep(0)
            await asyncio.sleep(0)
        self._bytes_in = 0

    async def submit(self, op: str, job: Callable[[Call], object]) -> None:
        """Have the broker itself do something, and return once that is on disk."""
        committed, done = asyncio.Event(), asyncio.Event()

        def carry_out(call: Call) -> None:
            job(call)
            call.after_commit(done.set)

        self._jobs += [(op, carry_out), (op, lambda call: call.after_commit(committed.set))]
        self._work.set()
        await committed.wait()
        if not done.is_set():
            raise PeergateError(f"the broker failed on {op}", code="internal")

    async def run(self) -> None:
        """Ends only by raising, or by being cancelled. Either way every waiting caller is answered."""
        cause = "it is stopping"
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._decide_for_ever)
                tasks.start_soon(self._commit_for_ever, tasks)
                tasks.start_soon(self._keep_time)
        except* Unavailable as group:
            cause = str(group.exceptions[0])
            raise
        finally:
            self._turn_all_away(unavailable(cause))

    def _note_ack(self, member: Member, seq: int) -> None:
        box = self._state[MAILBOXES][member.uid]
        if seq in box.messages or seq in box.notices:
            if not self._acks:
                asyncio.get_running_loop().call_later(_ACK_WAIT_S, self._work.set)
            self._acks.setdefault(member.name, set()).add(seq)

    async def _decide_for_ever(self) -> None:
        dispatcher = self._dispatcher
        while True:
            await self._work.wait()
            await self._read_ahead()
            self._work.clear()
            requests = self._intake.take()
            self._deciding += requests
            await dispatcher.prepare(requests)
            await self._housekeep()
            until = time.monotonic() + _ROUND_S
            while self._deciding:
                try:
                    answer = dispatcher.decide(self._deciding[0])
                except Miss as miss:
                    await fetch(self._state, miss.wanted)
                else:
                    self._decided.append((request := self._deciding.popleft(), answer))
                    if time.monotonic() > until:
                        await self._give_way(request.line)
                    # Answers that are on disk leave now, so that their callers work while this round is decided.
                    if self._committing and len(self._deciding) % _BETWEEN_PAUSES == 1:
                        await asyncio.sleep(0)
            self._uncommitted.set()
            if self._intake or self._state.timers_due(dispatcher.now()):
                self._work.set()
                await asyncio.sleep(0)

    async def _give_way(self, slow: Line) -> None:
        """End a long round. What it decided is answered, and whoever came meanwhile goes before the slow caller."""
        committed = asyncio.Event()
        self._dispatcher.batch.callbacks.append(committed.set)
        self._uncommitted.set()
        await committed.wait()
        self._intake.put_back(self._deciding, last=slow)
        self._deciding.clear()

    async def _housekeep(self) -> None:
        run = self._dispatcher.run
        if self._acks:
            acks, self._acks = self._acks, {}
            await run(ACK.name, partial(_acknowledge_all, acks))
        for _ in range(_TIMERS_A_ROUND):
            if not self._state.timers_due(self._dispatcher.now()):
                break
            if timer := self._state.pop_timer():
                await run("timer", partial(_fire, *timer))
        while self._intake.overflowed:
            await run("request", partial(_record_overflow, self._intake.overflowed.popitem()[1]))
        while self._jobs:
            await run(*self._jobs.popleft())

    async def _commit_for_ever(self, tasks: TaskGroup) -> None:
        state, dispatcher = self._state, self._dispatcher
        while True:
            await self._uncommitted.wait()
            self._uncommitted.clear()
            batch, dispatcher.batch = dispatcher.batch, Batch()
            self._committing, self._decided = self._decided, []
            if commands := state.seal():
                await state.lease.commit(commands)
            state.committed()

            publishes = batch.publishes
            for request, answer in self._committing:
                if isinstance(answer, bytes):
                    self._answer(request, answer, publishes)
                else:
                    self._finishing.add(request)
                    tasks.start_soon(self._finish, request, answer)
            answered, self._committing = self._committing, []
            self._broker.link.write(publishes)
            state[METER].committed(batch.records, [request.arrived for request, _ in answered])
            for span in batch.spans:
                span.end()
            for callback in batch.callbacks:
                callback()

    async def _finish(self, request: Request, later: Later[Any]) -> None:
        try:
            answer = json.encode(await later())
        except PeergateError as error:
            answer = json.encode(error.reply())
        except Exception:
            log.exception("%s failed in the tenant %s", request.op, self._state.tenant)
            answer = json.encode(PeergateError("the broker failed while answering", code="internal").reply())
        self._finishing.discard(request)
        publishes: list[bytes] = []
        self._answer(request, answer, publishes)
        self._broker.link.write(publishes)

    def _answer(self, request: Request, answer: bytes, publishes: list[bytes]) -> None:
        self._intake.done(request)
        if request.reply:
            if len(answer) > self._broker.link.max_payload:
                problem = f"the answer is {len(answer):,} bytes, more than NATS's max_payload"
                answer = json.encode(PeergateError(problem, hint="Ask for less.", code="reply_too_large").reply())
            publishes.append(frames.encode(request.reply, answer))

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(_TICK_S)
            if self._state.timers_due(datetime.now(UTC)):
                self._work.set()

    def _turn_all_away(self, answer: bytes) -> None:
        waiting = [request for request, _ in self._committing + self._decided]
        waiting += [*self._finishing, *self._deciding]
        while taken := self._intake.take():
            waiting += taken
        self._broker.link.write([frames.encode(request.reply, answer) for request in waiting if request.reply])


def _acknowledge_all(acks: dict[str, set[int]], call: Call) -> None:
    for name, seqs in acks.items():
        if member := call.find_agent(name):
            acknowledge(call, member, seqs)


def _fire(name: str, key: str, call: Call) -> None:
    table = Table.by_name[name]
    row = call[table].get(key)
    if row is not None and table.due and (when := table.due(row)) and when <= call.now:
        if name in WHEN_DUE:
            WHEN_DUE[name](call, row)
        else:
            call[table].delete(key)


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
    line.turned_away = line.unheard = 0
