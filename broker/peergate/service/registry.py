"""How a feature joins the dispatcher.

To add an operation, declare it in `wire/ops/` and decorate one function in `service/handlers/` with `@handles`.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Any

from msgspec import Struct

from peergate.service.call import Call
from peergate.store.cold import ColdTable
from peergate.store.tables import Table
from peergate.wire.decision import Decision
from peergate.wire.operation import Operation, Query

type Later[R: Struct] = Callable[[], Awaitable[R]]
"""A query's answer that needs Redis. It is awaited once all earlier changes are on disk, and must change nothing."""

type Handler[Q: Query, R: Struct] = Callable[[Call, Q], R | Decision | Later[R]]
type RunHandler[Q: Query, R: Struct] = Callable[[Sequence[Call], Sequence[Q]], Iterable[R | Decision | Later[R]]]
type Finisher[R: Struct] = Callable[[Call, R], Awaitable[R]]
type Foresight[Q: Query] = Callable[[Call, Q], Iterable[tuple[ColdTable[Any], str]]]

HANDLERS: dict[str, RunHandler[Any, Any]] = {}
JOINS: dict[str, Callable[[Any], bool]] = {}
FINISHERS: dict[str, Finisher[Any]] = {}
FORESIGHT: dict[str, list[Foresight[Any]]] = {}
WHEN_DUE: dict[str, Callable[[Call, Any], object]] = {}


def handles[Q: Query, R: Struct](
    operation: Operation[Q, R], *, joins: bool = False
) -> Callable[[Handler[Q, R]], Handler[Q, R]]:
    """Register the function that decides an operation. It never awaits, so nothing changes under it.

    It may run more than once (see `store.cold.Miss`), so it has its effects through the call alone. With `joins`,
    waiting requests share the steps around it, as `handles_runs` describes.
    """
    if joins:
        JOINS[operation.name] = lambda _: True

    def record(function: Handler[Q, R]) -> Handler[Q, R]:
        _recorder(HANDLERS, operation.name)(partial(map, function))
        return function

    return record


class Entangled(Exception):
    """The requests of a run may bear on each other. They are rolled back, and decided one at a time."""


def handles_runs[Q: Query, R: Struct](
    operation: Operation[Q, R], joins: Callable[[Q], bool]
) -> Callable[[RunHandler[Q, R]], RunHandler[Q, R]]:
    """Like `handles`, for a function that takes several requests through each step before the next, which is faster.

    A request that `joins` does not pass comes alone. One that it passes must be quick to decide, and may change
    nothing that a guard reads. The answers must be those of deciding the requests one after another.
    """
    JOINS[operation.name] = joins
    return _recorder(HANDLERS, operation.name)


def finishes[Q: Query, R: Struct](operation: Operation[Q, R]) -> Callable[[Finisher[R]], Finisher[R]]:
    """Register a step between a change's commit and its reply, for retries too. What it adds is never stored."""
    return _recorder(FINISHERS, operation.name)


def foresees[Q: Query, R: Struct](operation: Operation[Q, R]) -> Callable[[Foresight[Q]], Foresight[Q]]:
    """Register the cold rows that a request will probably read, so that a whole round's are fetched together."""

    def record(function: Foresight[Q]) -> Foresight[Q]:
        FORESIGHT.setdefault(operation.name, []).append(function)
        return function

    return record


def when_due[V](table: Table[V]) -> Callable[[Callable[[Call, V], object]], Callable[[Call, V], object]]:
    """Register what the broker does when a row's `due` time comes. Without this, the row is deleted."""
    return _recorder(WHEN_DUE, table.name)


def _recorder[F: Callable[..., object]](registry: dict[str, Any], name: str) -> Callable[[F], F]:
    def record(function: F) -> F:
        if registry.setdefault(name, function) is not function:
            raise ValueError(f"{name} is registered twice")
        return function

    return record


class Hook[F: Callable[..., object]](list[F]):
    """Functions that other features add to one step, with `@HOOK.add`. None may rely on their order."""

    def add(self, function: F) -> F:
        self.append(function)
        return function


GUARDS: Hook[Callable[[Call, Operation[Any, Any], Query], Decision | None]] = Hook()
"""Run before every handler. One that returns a refusal stops the request."""
