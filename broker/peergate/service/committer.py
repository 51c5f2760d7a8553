"""Commits what has been decided, one batch at a time, and only then lets its answers and deliveries leave."""

import logging
import time
from collections.abc import Callable
from typing import Any

from msgspec import Struct, json

from peergate.bus import frames
from peergate.bus.link import Link
from peergate.service.call import Batch
from peergate.service.dispatcher import Answer, Dispatcher
from peergate.service.intake import Bundle, Intake
from peergate.service.meter import METER
from peergate.service.registry import Later
from peergate.store.audit import AUDIT
from peergate.store.express import Express, Spawn, Then
from peergate.store.state import State
from peergate.wire.errors import PeergateError

log = logging.getLogger(__name__)

type Decided = tuple[Bundle, int, list[Answer]]
"""Answers to some of a bundle's requests, and the place of the first."""

_PLACE_BYTES = 8


class _Outgoing(Struct):
    """What is ready to leave, how many of each bundle's requests that answers, and what has yet to be worked out."""

    publishes: list[bytes]
    answered: list[tuple[Bundle, int]] = []
    later: list[tuple[Bundle, int, Later[Any]]] = []


class Committer:
    def __init__(
        self, link: Link, state: State, intake: Intake, dispatcher: Dispatcher, spawn: Spawn, on_commit: Then
    ) -> None:
        """`on_commit` is called once a commit is on disk, and must call `finish`."""
        self.express = Express(state.lease.database, spawn)
        self.decided: list[Decided] = []
        self.committing: Batch | None = None
        self._link = link
        self._state = state
        self._intake = intake
        self._dispatcher = dispatcher
        self._spawn = spawn
        self._on_commit = on_commit
        self._meter, self._trail = state[METER], state[AUDIT]
        self._sealed: list[Decided] = []
        self._outgoing = _Outgoing([])
        self._finishing: set[tuple[Bundle, int]] = set()

    def start(self) -> None:
        """Close the open batch and commit it. No other commit may be under way."""
        if commands := self._state.seal():
            self._state.lease.start_commit(commands, self.express, self._on_commit)
        # The answers are made ready while Redis works.
        self.committing, self._dispatcher.batch = self._dispatcher.batch, Batch()
        self._sealed, self.decided = self.decided, []
        self._outgoing = _Outgoing(self.committing.publishes)
        for bundle, first, answers in self._sealed:
            self._answer(bundle, first, answers, self._outgoing)
        if not commands:
            self.finish()

    def finish(self) -> None:
        self._send(self._outgoing)
        batch, sealed, self.committing, self._sealed = self.committing, self._sealed, None, []
        assert batch
        self._outgoing = _Outgoing([])
        self._state.committed()
        now = time.monotonic()
        for bundle, _, answers in sealed:
            self._meter.answered(len(answers), now - bundle.arrived)
        if self._trail.sealed:
            self._meter.committed(self._trail.sealed)
            self._trail.sealed = []
        for span in batch.spans:
            span.end()
        for callback in batch.callbacks:
            callback()

    def after_next(self, callback: Callable[[], object]) -> None:
        """Call back once whatever has been decided is answered."""
        if self.decided:
            self._dispatcher.batch.callbacks.append(callback)
        elif self.committing:
            self.committing.callbacks.append(callback)
        else:
            callback()

    def unanswered(self) -> set[Bundle]:
        return {each[0] for each in self._sealed + self.decided} | {each[0] for each in self._finishing}

    def _answer(self, bundle: Bundle, first: int, answers: list[Any], outgoing: _Outgoing) -> None:
        try:
            payload = b"\n".join(answers)
        except TypeError:
            # One of them has yet to be worked out.
            payload = None
        if payload is not None and len(payload) + _PLACE_BYTES <= self._link.max_payload:
            outgoing.answered.append((bundle, len(answers)))
            if bundle.reply:
                payload = b"%d\n%s" % (first, payload) if bundle.is_batch else payload
                outgoing.publishes.append(frames.encode(bundle.reply, payload))
        elif len(answers) > 1:
            for place, answer in enumerate(answers, first):
                self._answer(bundle, place, [answer], outgoing)
        elif payload is None:
            outgoing.later.append((bundle, first, answers[0]))
        else:
            problem = f"the answer is {len(payload):,} bytes, more than NATS's max_payload"
            error = PeergateError(problem, hint="Ask for less.", code="reply_too_large")
            self._answer(bundle, first, [json.encode(error.reply())], outgoing)

    def _send(self, outgoing: _Outgoing) -> None:
        self._link.write(outgoing.publishes)
        for bundle, count in outgoing.answered:
            self._intake.done(bundle, count)
        for bundle, place, later in outgoing.later:
            self._finishing.add((bundle, place))
            self._spawn(self._finish_later(bundle, place, later))

    async def _finish_later(self, bundle: Bundle, place: int, later: Later[Any]) -> None:
        try:
            answer = json.encode(await later())
        except PeergateError as error:
            answer = json.encode(error.reply())
        except Exception:
            log.exception("%s failed in the tenant %s", bundle.op, self._state.tenant)
            answer = json.encode(PeergateError("the broker failed while answering", code="internal").reply())
        self._answer(bundle, place, [answer], outgoing := _Outgoing([]))
        self._send(outgoing)
        self._finishing.discard((bundle, place))
