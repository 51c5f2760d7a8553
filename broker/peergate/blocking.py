"""The SDK for scripts: the same clients and methods, without `async` and `await`.

    with peergate.blocking.connect("ada.creds") as ada:
        receipt = ada.send("bob", "The migration landed.")

The connection lives in a thread of its own, so leases are renewed and mail is buffered while the script is busy.
"""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Protocol, cast

from anyio.from_thread import BlockingPortal, start_blocking_portal

from peergate.client import session

if TYPE_CHECKING:
    from peergate.wire.envelope import Envelope, Notice
    from peergate.wire.operation import Operation, Q, R
    from peergate.wire.ops.messages import Receipt

_END = object()


class Message(Protocol):
    """See `peergate.Message`."""

    envelope: "Envelope"
    id: str
    seq: int
    sender: str
    text: str
    prompt: str

    def reply(self, text: str, **options: Any) -> "Receipt": ...
    def ack(self) -> None: ...
    def original(self) -> str: ...
    def __getattr__(self, name: str) -> Any: ...


class Client(Protocol):
    """See `peergate.Operator`."""

    name: str
    tenant: str

    def call(self, operation: "Operation[Q, R]", request: "Q", *, timeout: float | None = None) -> "R": ...
    def __getattr__(self, name: str) -> Any: ...


class Agent(Client, Protocol):
    """See `peergate.Agent`."""

    def send(self, to: str, text: str, **options: Any) -> "Receipt": ...
    def inbox(self, *, ack: bool = True) -> Iterator[Message]: ...
    def notices(self, *, ack: bool = True) -> Iterator["Notice"]: ...
    def unread(self, *, after: int = 0, limit: int = 100) -> Sequence[Message]: ...


def connect(creds: session.Creds | None = None, **options: Any) -> AbstractContextManager[Agent]:
    """See `peergate.connect`."""
    return _opened(session.connect(creds, **options))


def operate(creds: session.Creds | None = None, **options: Any) -> AbstractContextManager[Client]:
    """See `peergate.operate`."""
    return _opened(session.operate(creds, **options))


@contextmanager
def _opened(opening: AbstractAsyncContextManager[Any]) -> Iterator[Any]:
    raised = None
    with start_blocking_portal() as portal:
        # Left to the portal, the script's own exception would come out wrapped in a group.
        try:
            with _entered(portal, opening) as client:
                yield client
        except BaseException as error:
            raised = error
        portal.call(portal.stop, True)
    if raised:
        raise raised


@contextmanager
def _entered(portal: BlockingPortal, manager: AbstractAsyncContextManager[Any]) -> Iterator[Any]:
    with portal.wrap_async_context_manager(manager) as value:
        yield _blocking(portal, value)


def _iterate(portal: BlockingPortal, source: AsyncIterator[Any]) -> Iterator[Any]:
    async def step() -> Any:
        return await anext(source, _END)

    while (item := portal.call(step)) is not _END:
        yield _blocking(portal, item)


def _call(portal: BlockingPortal, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    return _blocking(portal, portal.call(partial(method, *arguments, **options)))


@cache
def _has_async_methods(kind: type) -> bool:
    return kind.__module__.startswith("peergate.client") and bool(inspect.getmembers(kind, inspect.iscoroutinefunction))


def _blocking(portal: BlockingPortal, value: Any) -> Any:
    if isinstance(value, AbstractAsyncContextManager):
        return _entered(portal, value)
    if isinstance(value, AsyncIterator):
        return _iterate(portal, value)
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
