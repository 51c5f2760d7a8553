"""One tenant's state in memory, and the writes that are waiting to be committed."""

import heapq
from collections.abc import Awaitable, Callable, Hashable
from datetime import UTC, datetime
from typing import Any, ClassVar

from peergate.store.database import Command, Database, key
from peergate.store.lease import Lease

# Lua's unpack() takes fewer than 8,000 values. The number is even, so that fields stay with their values.
_ARGUMENTS = 2000
_TIMERS = 4096
_DERIVED = 50_000
_NEVER = datetime.max.replace(tzinfo=UTC)


def variadic(verb: str, name: str, arguments: Command) -> list[Command]:
    if len(arguments) <= _ARGUMENTS:
        return [(verb, name, *arguments)] if arguments else []
    return [(verb, name, *arguments[start : start + _ARGUMENTS]) for start in range(0, len(arguments), _ARGUMENTS)]


class Part:
    """A piece of a tenant's state that is backed by Redis."""

    async def load(self) -> None:
        """Read what is kept in memory."""

    def drain(self) -> list[Command]:
        """The commands that store every change since the last drain."""
        raise NotImplementedError

    def committed(self) -> None:
        """The last drain is on disk."""


class Slot[T]:
    """Names something that each tenant has one of. Declare it at module level and reach it as `call[SLOT]`.

    Unless it is a `Part` it lives in memory only: it starts afresh at each load and is not rolled back.
    """

    declared: ClassVar[list[Slot[Any]]] = []

    def __init__(self, make: Callable[[State], T]) -> None:
        self.make = make
        self.declared.append(self)


class State:
    submit: Callable[[str, Callable[[Any], object]], Awaitable[None]]
    """The writer's `submit`, for a query that learns only from Redis that it has something to record."""

    def __init__(self, lease: Lease) -> None:
        self.lease = lease
        self.tenant = lease.tenant
        self.database: Database = lease.database
        self.undo: list[tuple[Callable[..., object], tuple[Any, ...]]] = []
        """How to take back each change made by the request being decided."""
        self.changed: dict[Part, None] = {}
        self.fetched: list[dict[str, Any]] = []
        """The cold rows that are in memory only because they were asked for."""
        self.derived: dict[Hashable, Any] = {}
        """Answers worked out from the tables alone. It is emptied whenever a row changes or falls due."""
        self.due_times: dict[str, Callable[[str], datetime | None]] = {}
        """For each table with timers, when the row under a key is due."""
        # A heap of (when, table, key). An entry is a hint: the row may have changed since.
        self._timers: list[tuple[datetime, str, str]] = []
        self.next_due = _NEVER
        self._timers_tidy_at = _TIMERS
        self.slots: dict[Slot[Any], Any] = {}
        for slot in Slot.declared:
            self.slots[slot] = slot.make(self)
        self._committing: list[Part] = []

    def __getitem__[T](self, slot: Slot[T]) -> T:
        return self.slots[slot]  # type: ignore[no-any-return]

    def key(self, name: str) -> str:
        return key(self.tenant, name)

    async def load(self) -> None:
        for part in self.slots.values():
            if isinstance(part, Part):
                await part.load()

    def roll_back(self) -> None:
        while self.undo:
            action, arguments = self.undo.pop()
            action(*arguments)

    def derive(self, key: Hashable, answer: object) -> None:
        if len(self.derived) >= _DERIVED:
            self.derived.clear()
        self.derived[key] = answer

    def forget_fetched(self) -> None:
        while self.fetched:
            self.fetched.pop().clear()

    def set_timer(self, when: datetime, table: str, key: str) -> None:
        heapq.heappush(self._timers, (when, table, key))
        if len(self._timers) > self._timers_tidy_at:
            self._timers = list({timer for timer in self._timers if self._is_live(timer)})
            heapq.heapify(self._timers)
            self._timers_tidy_at = 2 * len(self._timers) + _TIMERS
        self.next_due = self._timers[0][0] if self._timers else _NEVER

    def pop_timer(self) -> tuple[str, str] | None:
        """The earliest timer's table and key, or None if its row has changed since."""
        timer = heapq.heappop(self._timers)
        self.next_due = self._timers[0][0] if self._timers else _NEVER
        return timer[1:] if self._is_live(timer) else None

    def _is_live(self, timer: tuple[datetime, str, str]) -> bool:
        return self.due_times[timer[1]](timer[2]) == timer[0]

    def seal(self) -> list[Command]:
        """Close the batch. Later changes belong to the next one."""
        self._committing = list(self.changed)
        self.changed.clear()
        commands: list[Command] = []
        for part in self._committing:
            commands += part.drain()
        return commands

    def committed(self) -> None:
        for part in self._committing:
            part.committed()
