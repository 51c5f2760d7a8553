"""Answers that have no pages and may be long. They are worked out a part at a time, with other requests in between."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched, islice

from msgspec import Struct

from peergate.service.call import Call
from peergate.service.registry import Later

_ITEMS_A_ROUND = 500


def in_rounds[T, U, R: Struct](
    call: Call, items: Sequence[T], describe: Callable[[Call, T], U | None], reply: Callable[[list[U]], R]
) -> R | Later[R]:
    """Past the first part, `describe` is called as the broker and sees later changes. None leaves an item out."""
    found: list[U] = []

    def work(part: Sequence[T], step: Call) -> None:
        found.extend([each for item in part if (each := describe(step, item)) is not None])

    async def rest() -> R:
        for part in batched(islice(items, _ITEMS_A_ROUND, None), _ITEMS_A_ROUND, strict=False):
            await call.state.submit(call.op, partial(work, part))
        return reply(found)

    work(items[:_ITEMS_A_ROUND], call)
    return rest if len(items) > _ITEMS_A_ROUND else reply(found)
