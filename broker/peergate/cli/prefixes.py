"""Lets people type the start of an id."""

from collections.abc import Callable, Iterable

from peergate.wire.errors import InvalidRequest, NotFound, quote

_NAMED = 5


def resolve[T](
    typed: str,
    candidates: Iterable[T],
    *,
    what: str,
    key: Callable[[T], str] = str,
    hint: str | None = None,
) -> T:
    """The one candidate whose id is `typed`, or else starts with it. `what` is a noun, such as "hold"."""
    if not typed.strip():
        raise InvalidRequest(f"the {what}'s id is empty", hint=hint)
    started = {key(each): each for each in candidates if key(each).startswith(typed)}
    if typed in started:
        return started[typed]
    if not started:
        raise NotFound(f"no {what}'s id starts with {quote(typed)}", hint=hint)
    if len(started) > 1:
        named = ", ".join(map(quote, sorted(started)[:_NAMED])) + (", ..." if len(started) > _NAMED else "")
        raise InvalidRequest(
            f"{quote(typed)} starts more than one {what}'s id: {named}", hint="Type more of it.", code="ambiguous"
        )
    return started.popitem()[1]
