"""The SDK for scripts: the same clients and methods, without `async` and `await`.

    with peergate.blocking.connect("ada.creds") as ada:
        receipt = ada.send("bob", "The migration landed.")

The connection lives in a thread of its own, so leases are renewed and mail is buffered while the script is busy.
"""

import asyncio
import dataclasses
import inspect
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager
from functools import cache, partial, wraps
from typing import Any, Protocol, cast

import anyio.lowlevel
from anyio.abc import TaskStatus
from anyio.from_thread import BlockingPortal, start_blocking_portal
from msgspec import Struct

from peergate.client import session
from peergate.client.actions import Gated
from peergate.client.asking import Answer
from peergate.wire.envelope import Envelope, Notice
from peergate.wire.operation import Operation, Query
from peergate.wire.ops.messages import Receipt

_END = object()


class Message(Protocol):
    """See `peergate.Message`."""

    envelope: Envelope
    id: str
    seq: int
    sender: str
    text: str
    prompt: str

    def reply(self, text: str, **options: Any) -> Receipt: ...
    def ack(self) -> None: ...
    def original(self) -> str: ...
    def __getattr__(self, name: str) -> Any: ...


class Client(Protocol):
    """See `peergate.Operator`."""

    name: str
    tenant: str

    def call[Q: Query, R: Struct](
        self, operation: Operation[Q, R], request: Q, *, timeout: float | None = None
    ) -> R: ...
    def __getattr__(self, name: str) -> Any: ...


class Agent(Client, Protocol):
    """See `peergate.Agent`."""

    def send(self, to: str, text: str, **options: Any) -> Receipt: ...
    def inbox(self, *, ack: bool = True) -> Iterator[Message]: ...
    def notices(self, *, ack: bool = True) -> Iterator[Notice]: ...
    def unread(self, *, after: int = 0, limit: int = 100) -> Sequence[Message]: ...


def connect(creds: session.Creds | None = None, **options: Any) -> AbstractContextManager[Agent]:
    """See `peergate.connect`."""
    return _opened(session.connect(creds, **options))


def operate(creds: session.Creds | None = None, **options: Any) -> AbstractContextManager[Client]:
    """See `peergate.operate`."""
    return _opened(session.operate(creds, **options))


@contextmanager
def _opened(opening: AbstractAsyncContextManager[Any]) -> Iterator[Any]:
    with start_blocking_portal() as portal:
        with _entered(portal, opening) as client:
            yield client
        portal.call(portal.stop, True)


@contextmanager
def _entered(portal: BlockingPortal, manager: AbstractAsyncContextManager[Any]) -> Iterator[Any]:
    """A script cannot be cancelled, so a block that would have been, as on losing a lease, raises when it ends."""
    ended: Future[Exception | None] = Future()

    async def stay_inside(task_status: TaskStatus[Any]) -> None:
        async with manager as value:
            task_status.started(value)
            with anyio.CancelScope(shield=True):
                error = await asyncio.wrap_future(ended)
            if error:
                raise error
            await anyio.lowlevel.checkpoint()

    inside, value = portal.start_task(stay_inside)
    try:
        yield _blocking(portal, value)
    except Exception as error:
        ended.set_result(error)
    except BaseException:
        ended.set_result(InterruptedError())
        inside.exception()
        raise
    else:
        ended.set_result(None)
    inside.result()


def _iterate(portal: BlockingPortal, source: AsyncIterator[Any]) -> Iterator[Any]:
    async def step() -> Any:
        return await anext(source, _END)

    while (item := portal.call(step)) is not _END:
        yield _blocking(portal, item)


def _call(portal: BlockingPortal, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    return _blocking(portal, portal.call(partial(method, *arguments, **options)))


def _decorate(portal: BlockingPortal, decorator: Gated, function: Callable[..., Any]) -> Callable[..., Any]:
    gated = decorator(function)
    return wraps(function)(lambda *arguments, **options: portal.call(partial(gated, *arguments, **options)))


@cache
def _has_async_methods(kind: type) -> bool:
    return kind.__module__.startswith("peergate.client") and bool(inspect.getmembers(kind, inspect.iscoroutinefunction))


def _blocking(portal: BlockingPortal, value: Any) -> Any:
    if isinstance(value, AbstractAsyncContextManager):
        return _entered(portal, value)
    if isinstance(value, AsyncIterator):
        return _iterate(portal, value)
    if isinstance(value, Gated):
        return partial(_decorate, portal, value)
    if isinstance(value, Answer):
        return dataclasses.replace(value, reply=_blocking(portal, value.reply))
    if isinstance(value, list):
        return [_blocking(portal, item) for item in value]
    return _Proxy(portal, value) if _has_async_methods(cast(type, type(value))) else value


class _Proxy:
    def __init__(self, portal: BlockingPortal, target: object) -> None:
        self._portal = portal
        self._target = target

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._target, name)
        return partial(_call, self._portal, value) if inspect.ismethod(value) else value

    def __repr__(self) -> str:
        return repr(self._target)
