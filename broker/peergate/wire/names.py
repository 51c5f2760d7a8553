"""Names, topics and ids. What passes here is safe as part of a NATS subject or a Redis key."""

import os
import random
import re
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import force_setattr

from peergate.wire.errors import InvalidRequest, quote

MAIN_TENANT = "main"
FIRST_OPERATOR = "operator"
EVERYONE = "*"
ID_LENGTH_LIMIT = 128
ID_CLOCK_DIGITS = 13
TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
"""A W3C trace context."""

Name = Annotated[str, Meta(description="[a-z0-9][a-z0-9_-]{0,63}; case and surrounding spaces are folded.")]
Id = Annotated[str, Meta(description="1 to 128 printable characters.")]

_TOKEN = "[a-z0-9][a-z0-9_-]{0,63}"
_NAME = re.compile(_TOKEN)
_TOPIC = re.compile(rf"{_TOKEN}(\.{_TOKEN})*")
_PATTERN = re.compile(rf"(({_TOKEN}|\*)\.)*({_TOKEN}|\*|>)")
_TOPIC_LENGTH = 200
# Not the shared generator, which an application may seed.
_random = random.Random()
os.register_at_fork(after_in_child=_random.seed)


def _fold(text: str) -> str:
    # Lowering non-ASCII text would turn look-alikes, such as the Kelvin sign, into valid names.
    text = text.strip()
    return text.lower() if text.isascii() else text


def parse_name(text: str) -> str:
    name = _fold(text)
    if not _NAME.fullmatch(name):
        raise InvalidRequest(
            f"{quote(text)} is not a name: use 1 to 64 of a-z, 0-9, '_' and '-', starting with a letter or digit"
        )
    return name


def parse_name_or_everyone(text: str) -> str:
    return EVERYONE if text.strip() == EVERYONE else parse_name(text)


def parse_topic(text: str) -> str:
    """A topic, with its `#`."""
    return _parse_dotted(text, _TOPIC, "a topic: use names joined by dots, such as #builds.ci")


def parse_topic_pattern(text: str) -> str:
    """A topic that may hold NATS wildcards, with its `#`."""
    return _parse_dotted(text, _PATTERN, "a topic pattern: use names or '*' joined by dots, and '>' only at the end")


def _parse_dotted(text: str, form: re.Pattern[str], expected: str) -> str:
    dotted = _fold(text).removeprefix("#")
    if len(dotted) > _TOPIC_LENGTH or not form.fullmatch(dotted):
        raise InvalidRequest(f"{quote(text)} is not {expected} (at most {_TOPIC_LENGTH} characters)")
    return "#" + dotted


def parse_address(text: str) -> str:
    """An agent's name or a `#topic`."""
    return _parse_address(text) if len(text) <= _TOPIC_LENGTH else _parse_address.__wrapped__(text)


@lru_cache(maxsize=4096)
def _parse_address(text: str) -> str:
    return parse_topic(text) if text.lstrip().startswith("#") else parse_name(text)


def parse_host(text: str) -> str:
    host = _fold(text)
    if not (0 < len(host) <= 255 and host.isprintable()):
        raise InvalidRequest(f"{quote(text)} is not a host: use 1 to 255 printable characters")
    return host


def new_id() -> str:
    """It starts with random digits, so a short prefix names it, and ends with the time, which `store.ids` can use."""
    return (_random.getrandbits(48) << 4 * ID_CLOCK_DIGITS | time.time_ns() // 1000).to_bytes(13).hex()[1:]


def is_id(text: object) -> bool:
    return isinstance(text, str) and 0 < len(text) <= ID_LENGTH_LIMIT and text.isprintable()


def parse_id(text: str) -> str:
    if not is_id(text):
        raise InvalidRequest(f"{quote(text)} is not an id: use 1 to 128 printable characters")
    return text


def normalise(struct: Struct, field: str, parse: Callable[[Any], Any]) -> None:
    """From `__post_init__`: replace a field that is set with its parsed form, or say which field is wrong."""
    value = getattr(struct, field)
    if value is not None:
        try:
            force_setattr(struct, field, parse(value))
        except InvalidRequest as error:
            raise InvalidRequest(f"`{field}`: {error.message}") from None
        except TypeError, AttributeError:
            # A request that a program builds itself, unlike a decoded one, has had no check of its types.
            raise InvalidRequest(f"`{field}` must be text, not {type(value).__name__}") from None
