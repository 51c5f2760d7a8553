"""A task group for code that is driven by callbacks, which cannot join an ordinary one."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any


class Callbacks:
    """Its steps and tasks run only while it is open, and the first error in any of them closes it."""

    def __init__(self) -> None:
        self.is_open = False
        self.failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self._tasks: set[asyncio.Task[None]] = set()

    def __enter__(self) -> None:
        self.is_open = True

    def __exit__(self, *_: object) -> None:
        self.is_open = False
        for task in self._tasks:
            task.cancel()

    def step(self, step: Callable[..., None], *arguments: object) -> None:
        if self.is_open:
            try:
                step(*arguments)
            except Exception as error:
                self._fail(error)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        if not self.is_open:
            return work.close()
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._reap)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        if not task.cancelled() and (error := task.exception()):
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        if self.is_open:
            self.is_open = False
            self.failure.set_result(error)
