"""What agents' and operators' clients share."""

from collections.abc import Sequence
from enum import Enum

from msgspec import Struct

from peergate.client.connection import Connection
from peergate.wire.errors import InvalidRequest, quote
from peergate.wire.operation import Operation, Query


def several(items: str | Sequence[str]) -> tuple[str, ...]:
    """One string is one item, not a sequence of letters."""
    return (items,) if isinstance(items, str) else tuple(items)


def one_of[E: Enum](choices: type[E], value: E | str) -> E:
    try:
        return value if isinstance(value, choices) else choices(value)
    except ValueError:
        raise InvalidRequest(f"{quote(str(value))} is not one of {', '.join(each.value for each in choices)}") from None


class Client:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.name = connection.name
        self.tenant = connection.tenant

    async def call[Q: Query, R: Struct](
        self, operation: Operation[Q, R], request: Q, *, timeout: float | None = None
    ) -> R:
        """Call any operation in `peergate.wire.ops`. It is repeated with the same id until answered."""
        return await self.connection.call(operation, request, timeout=timeout)

    async def _leave(self) -> None:
        """Finish what is in flight before the connection closes. A feature that overrides this calls `super()`."""
