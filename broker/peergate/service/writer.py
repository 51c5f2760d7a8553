"""A tenant's one writer: it decides the next batch while the last one commits.

It is driven by callbacks, so an idle request goes from NATS's socket to Redis's, and back, with no task in between.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from time import monotonic
from typing import Any

from msgspec import json

from peergate.bus import frames
from peergate.service.call import Batch, Broker, Call
from peergate.service.callbacks import Callbacks
from peergate.service.committer import Committer
from peergate.service.dispatcher import Answer, Dispatcher
from peergate.service.hearing import BYTES_A_SECOND
from peergate.service.intake import Bundle, Line
from peergate.service.reception import Job, Reception
from peergate.service.registry import JOINS, WHEN_DUE
from peergate.store.cold import Fetch, Miss
from peergate.store.state import State
from peergate.store.tables import Table
from peergate.wire.errors import NO, PeergateError, Unavailable
from peergate.wire.ops.messages import ACK

# Between rounds the sockets are read, so that answers leave and newcomers get a place in line.
_ROUND_S = 0.002
# Behind a running commit one round is decided, or callers end up in two large batches that wait for each other.
# Only when that commit turns out to be slow is the next one made larger.
_BATCH_S, _LARGEST_BATCH_S = 0.0015, 0.025
_SLOW_COMMIT_S = 0.004
# A caller whose one request takes this long lets a commit go by before its next.
_SLOW_S = 0.008
_SHORTEST_TURN, _LONGEST_TURN = 16, 64
_FORESEEN = 256
_BACKLOG_BYTES = 1 << 17
_LARGE_BYTES = 1 << 16
_TICK_S = 0.1
_CLOCK_S = 0.001


def unavailable(cause: str) -> bytes:
    hint = "Repeat the request with the same id: if it was carried out, you get its first answer."
    return json.encode(Unavailable(f"the broker cannot reach its store: {cause}", hint=hint).reply())


class Writer:
    """Lives as long as one lease. After any doubt about a commit it ends, and a new one loads the state afresh."""

    def __init__(self, broker: Broker, state: State) -> None:
        self._link = broker.link
        self._state = state
        self._loop = asyncio.get_running_loop()
        self._callbacks = callbacks = Callbacks()
        self._step = callbacks.step
        self._dispatcher = Dispatcher(broker, state)
        self._reception = Reception(broker, state, self._wake)
        self._intake = self._reception.intake
        on_commit = partial(self._step, self._committed)
        self._committer = Committer(broker.link, state, self._intake, self._dispatcher, callbacks.spawn, on_commit)
        self._jobs: deque[Job] = deque()
        self._foreseen: set[Bundle] = set()
        self._spent_s = 0.0
        """On the open batch."""
        self._round_s = 0.0
        """On a round that a fetch has interrupted."""
        self._commit_began = 0.0
        self._quiet: Batch | None = None
        """The last batch with an answer for a caller who has little in flight. One who has much does not delay it."""
        self._patience: asyncio.TimerHandle | None = None
        self._woken = self._fetching = False
        self.hearing = self._reception.hearing
        self.receive = self._reception.receive
        state.submit = self.submit

    def received(self) -> None:
        """Call after the frames of one read."""
        backlog, self._reception.bytes_in = self._reception.bytes_in > _BACKLOG_BYTES, 0
        if backlog:
            # NATS is one queue for all callers, and lines can take turns only for what has been read out of it.
            self._wake()
        elif not self._woken and (self._intake.ready or self._reception.owes):
            # Acknowledgements alone are applied now, and committed with the next request or by their own timer.
            self._step(self._work, bool(self._intake.ready))

    async def submit(self, op: str, job: Callable[[Call], object]) -> None:
        """Have the broker itself do something, and return once that is on disk."""
        committed, done = asyncio.Event(), asyncio.Event()

        def carry_out(call: Call) -> None:
            job(call)
            call.after_commit(done.set)

        self._jobs += [(op, carry_out), (op, lambda call: call.after_commit(committed.set))]
        self._wake()
        await committed.wait()
        if not done.is_set():
            raise PeergateError(f"the broker failed on {op}", code="internal")

    async def run(self) -> None:
        """Ends only by raising, or by being cancelled. Either way every waiting caller is answered."""
        cause, failure = "it is stopping", self._callbacks.failure
        try:
            with self._callbacks:
                self._wake()
                while not failure.done():
                    await asyncio.wait([failure], timeout=_TICK_S)
                    if self._state.next_due <= datetime.now(UTC):
                        self._wake()
            raise failure.result()
        except Unavailable as error:
            cause = str(error)
            raise
        finally:
            answer, waiting = unavailable(cause), self._committer.unanswered().union(self._intake.undecided())
            self._link.write([frames.encode(bundle.reply, answer) for bundle in waiting if bundle.reply])

    def _wake(self) -> None:
        if not self._woken:
            self._woken = True
            self._loop.call_soon(self._awake)

    def _awake(self) -> None:
        self._woken = False
        self._step(self._work)

    def _work(self, urgent: bool = True) -> None:
        if self._fetching or (self._committer.committing and self._batch_is_full()):
            return
        started, budget_s = monotonic(), max(_ROUND_S - self._round_s, 0)
        try:
            self._housekeep(started + budget_s)
            self._take_turns(monotonic() + budget_s)
        except Miss as miss:
            self._round_s += monotonic() - started
            return self._fetch(miss)
        finally:
            self._spent_s += monotonic() - started
        self._round_s = 0.0
        if not self._foreseen:
            self._state.forget_fetched()
        if urgent and not self._committer.committing:
            self._commit()
        if self._intake.ready or self._jobs or self._state.next_due <= datetime.now(UTC):
            self._wake()

    def _batch_is_full(self) -> bool:
        enough = self._spent_s > _BATCH_S or self._must_give_way()
        if enough and (wait_s := self._commit_began + _SLOW_COMMIT_S - monotonic()) > 0:
            self._patience = self._patience or self._loop.call_later(wait_s + _CLOCK_S, self._lose_patience)
            return True
        return self._spent_s > _LARGEST_BATCH_S

    def _must_give_way(self) -> bool:
        ready = self._intake.ready
        return self._quiet is self._dispatcher.batch and bool(ready) and ready[0].count > _LONGEST_TURN

    def _lose_patience(self) -> None:
        self._patience = None
        self._wake()

    def _housekeep(self, until: float) -> None:
        jobs, state = self._jobs, self._state
        if self._reception.owes:
            jobs += self._reception.debts()
        while True:
            while jobs:
                self._dispatcher.run(*jobs[0])
                jobs.popleft()
            if state.next_due > datetime.now(UTC) or monotonic() > until:
                return
            if timer := state.pop_timer():
                jobs.append(("timer", partial(_fire, *timer)))

    def _take_turns(self, until: float) -> None:
        """Each caller's requests in order, and no caller's for long while another waits."""
        intake = self._intake
        for turn in range(intake.begin_round()):
            if not intake.ready or (turn and self._must_give_way()):
                return
            line = intake.ready[0]
            if line.count < _SHORTEST_TURN and line.waiting[0].op != ACK.name:
                self._quiet = self._dispatcher.batch
            refused_bytes = self._take_turn(line, until)
            over_s = monotonic() - until
            intake.end_turn(rest=over_s > _SLOW_S or refused_bytes > 0)
            if refused_bytes:
                # This only slows a caller who waits for answers. One who does not will overflow its line.
                self._loop.call_later(refused_bytes / BYTES_A_SECOND, self._end_rest, line)
            elif line.resting:
                self._committer.after_next(partial(self._let_others_first, line))
            if over_s > 0:
                return

    def _take_turn(self, line: Line, until: float) -> int:
        """It ends at a large request that is refused, and returns the size of that."""
        # A third of what a caller has in flight, so that it, the interceptor and Redis each have some to work on.
        left, waiting = min(max(line.count // 3, _SHORTEST_TURN), _LONGEST_TURN), line.waiting
        if self._quiet and self._quiet is self._committer.committing:
            left = _SHORTEST_TURN
        has_company = line.count > 1 or len(self._intake.ready) > 1
        decide, decided = self._dispatcher.decide, self._committer.decided
        while left > 0 and waiting:
            bundle = waiting[0]
            if has_company and bundle.op in JOINS and (count := self._decide_run(left)):
                left = left - count if monotonic() < until else 0
                continue
            answers: list[Answer] = []
            first = bundle.decided
            try:
                in_time = decide(bundle, answers, until)
            finally:
                if answers:
                    decided.append((bundle, first, answers))
            if bundle.decided < len(bundle.payloads):
                break
            self._remove(bundle)
            if bundle.size > _LARGE_BYTES and isinstance(last := answers[-1], bytes) and last.startswith(NO):
                return bundle.size
            left = left - len(answers) if in_time else 0
        return 0

    def _decide_run(self, most: int) -> int:
        """Return how many requests that took, which is none if the next one has to be decided alone."""
        run, count = self._intake.run(most, _LARGE_BYTES), 0
        if len(run) > 1 or (run and len(run[0].payloads) > 1):
            for bundle, answers in zip(run, self._dispatcher.decide_together(run), strict=False):
                self._committer.decided.append((bundle, 0, answers))
                self._remove(bundle)
                count += len(answers)
        return count

    def _remove(self, bundle: Bundle) -> None:
        self._intake.remove(bundle)
        if bundle in self._foreseen:
            self._foreseen.remove(bundle)
            if not self._foreseen:
                self._state.forget_fetched()

    def _let_others_first(self, line: Line) -> None:
        self._committer.after_next(partial(self._end_rest, line))

    def _end_rest(self, line: Line) -> None:
        self._intake.wake(line)
        self._wake()

    def _fetch(self, miss: Miss) -> None:
        """Fetch what is missing, and with it the rows that the next requests are likely to read."""
        wanted = miss.wanted
        if not self._foreseen:
            left = _FORESEEN
            for bundle in self._intake.upcoming(max(_FORESEEN // (len(self._intake.ready) or 1), 1)):
                self._dispatcher.foresee(bundle, wanted)
                self._foreseen.add(bundle)
                if (left := left - len(bundle.payloads)) <= 0:
                    break
        elif self._intake.ready:
            for bundle in self._intake.run(_LONGEST_TURN, _LARGE_BYTES):
                self._dispatcher.foresee(bundle, wanted)
        self._fetching, fetch = True, Fetch(wanted)
        read = partial(self._state.database.read, *fetch.command)
        self._committer.express.send(fetch.command, read, partial(self._step, self._fetched, fetch))

    def _fetched(self, fetch: Fetch, answer: Any) -> None:
        fetch.arrived(answer)
        self._fetching = False
        self._work()

    def _commit(self) -> None:
        self._spent_s = 0.0
        self._committer.start()
        self._commit_began = monotonic()

    def _committed(self, _: object) -> None:
        self._committer.finish()
        if self._spent_s:
            self._commit()
            self._wake()


def _fire(name: str, key: str, call: Call) -> None:
    table = Table.by_name[name]
    row = call[table].get(key)
    if row is not None and table.due and (when := table.due(row)) and when <= call.now:
        if name in WHEN_DUE:
            WHEN_DUE[name](call, row)
        else:
            call[table].delete(key)
