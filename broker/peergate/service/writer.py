"""A tenant's one writer: it decides the next batch while the last one commits, and only then answers."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

import anyio
from anyio.abc import TaskGroup
from msgspec import json

from peergate.bus import frames
from peergate.service.call import Batch, Broker, Call
from peergate.service.dispatcher import Answer, Dispatcher
from peergate.service.intake import Line, Request
from peergate.service.meter import METER
from peergate.service.reception import Reception
from peergate.service.registry import WHEN_DUE, Later
from peergate.store.cold import Miss, fetch
from peergate.store.state import State
from peergate.store.tables import Table
from peergate.wire.errors import PeergateError, Unavailable

log = logging.getLogger(__name__)

# Intake counts requests, but one of them may be a thousand deliveries, so a round is bounded in time too.
_ROUND_S = 0.025
_TICK_S = 0.1
_TIMERS_A_ROUND = 256
_BETWEEN_PAUSES = 16


def unavailable(cause: str) -> bytes:
    hint = "Repeat the request with the same id: if it was carried out, you get its first answer."
    return json.encode(Unavailable(f"the broker cannot reach its store: {cause}", hint=hint).reply())


class Writer:
    """Lives as long as one lease. After any doubt about a commit it ends, and a new one loads the state afresh."""

    def __init__(self, broker: Broker, state: State) -> None:
        self._broker = broker
        self._state = state
        self._dispatcher = Dispatcher(broker, state)
        self._jobs: deque[tuple[str, Callable[[Call], object]]] = deque()
        self._deciding: deque[Request] = deque()
        self._decided: list[tuple[Request, Answer]] = []
        self._committing: list[tuple[Request, Answer]] = []
        self._finishing: set[Request] = set()
        self._work = asyncio.Event()
        self._uncommitted = asyncio.Event()
        self._reception = Reception(broker, state, self._work)
        self._intake = self._reception.intake
        self.receive = self._reception.receive
        state.submit = self.submit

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

    async def _decide_for_ever(self) -> None:
        dispatcher = self._dispatcher
        while True:
            await self._work.wait()
            await self._reception.read_ahead()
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
        for op, chore in self._reception.chores():
            await run(op, chore)
        for _ in range(_TIMERS_A_ROUND):
            if not self._state.timers_due(self._dispatcher.now()):
                break
            if timer := self._state.pop_timer():
                await run("timer", partial(_fire, *timer))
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


def _fire(name: str, key: str, call: Call) -> None:
    table = Table.by_name[name]
    row = call[table].get(key)
    if row is not None and table.due and (when := table.due(row)) and when <= call.now:
        if name in WHEN_DUE:
            WHEN_DUE[name](call, row)
        else:
            call[table].delete(key)
