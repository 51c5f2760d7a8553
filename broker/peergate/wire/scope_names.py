"""Scope names: one spelling for each scope, and which scopes enclose which."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated

from msgspec import Meta

from peergate.wire.errors import InvalidRequest, quote
from peergate.wire.names import parse_topic

Scope = Annotated[str, Meta(description="Such as `slack:C042`, `slack:C042/thread/17` or `discord:*`.")]
Key = Annotated[str, Meta(description="What makes this send unique, such as the triggering event's id.")]

TOPIC = "topic:"

_LENGTH = 256
_DEPTH = 16
_SEPARATOR = re.compile("[:/]")
_SURFACE = re.compile(r"[^:/]*:")
# A scope's name reaches other agents, so it may hold neither a sentence nor markup.
_FORBIDDEN = re.compile(r"""[\s<>|"`\[\]{}\\]""")


def parse_scope(text: str) -> str:
    """The one name of a scope, whatever its case, Unicode form, `#`, or spacing and doubling of separators."""
    if len(text) > 4 * _LENGTH:
        raise _not_a_scope(text, f"use at most {_LENGTH} characters")
    return _parse_scope(text)


@lru_cache(maxsize=4096)
def _parse_scope(text: str) -> str:
    # Pasted text brings byte-order marks, zero-width spaces and direction marks along.
    seen = text if text.isascii() else "".join(c for c in text if unicodedata.category(c) != "Cf")
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", seen).casefold()).strip()
    if folded.startswith("#"):
        folded = TOPIC + folded
    head, *rest = (part.strip().lstrip("#") for part in _SEPARATOR.split(folded))
    has_surface = bool(_SURFACE.match(folded))
    parts = [part for part in (rest if has_surface else [head, *rest]) if part not in ("", ".")]
    if parts[-1:] == ["*"]:
        parts.pop()
    words = [head, *parts] if has_surface else parts
    if not words or not all(words):
        raise _not_a_scope(text, "name a place, such as slack:C042, or a class of them, such as slack:*")
    if any("*" in word or word == ".." for word in words):
        raise _not_a_scope(text, "'*' may only be the whole last part, and '..' may not be a part")
    if any(_FORBIDDEN.search(word) or not word.isprintable() for word in words):
        raise _not_a_scope(text, 'it may not hold spaces, control characters or any of <>|"`[]{}\\')
    scope = f"{head}:{'/'.join(parts) or '*'}" if has_surface else "/".join(parts)
    if len(scope) > _LENGTH or len(parts) > _DEPTH:
        raise _not_a_scope(text, f"use at most {_LENGTH} characters and {_DEPTH} parts")
    if parts and scope.startswith(TOPIC):
        parse_topic(parts[0])
    return scope


def _not_a_scope(text: str, why: str) -> InvalidRequest:
    return InvalidRequest(f"{quote(text)} is not a scope: {why}")


def parse_key(text: str) -> str:
    key = text.strip()
    if not (0 < len(key) <= _LENGTH and key.isprintable()):
        raise InvalidRequest(f"{quote(text)} is not a key: use 1 to {_LENGTH} printable characters")
    return key


@lru_cache(maxsize=4096)
def lineage(scope: str) -> tuple[str, ...]:
    """A parsed scope and every scope that encloses it, innermost first."""
    names = [scope]
    while "/" in names[-1]:
        names.append(names[-1].rpartition("/")[0])
    surface, colon, place = names[-1].partition(":")
    if colon and place != "*":
        names.append(f"{surface}:*")
    return tuple(names)


def surface_of(scope: str) -> str:
    """Of a parsed scope. It is empty for a name that has none."""
    surface, colon, _ = scope.partition(":")
    return surface if colon else ""


def most_specific[T](scope: str, lookup: Callable[[str], T | None]) -> T | None:
    """What `lookup` has for the scope, or else for the nearest scope that encloses it."""
    for name in lineage(scope):
        if (found := lookup(name)) is not None:
            return found
    return None


def unalias(scope: str, lookup: Callable[[str], str | None]) -> str:
    """The scope's own name, if it or a scope around it was given by an alias."""
    for name in lineage(scope):
        if target := lookup(name):
            return parse_scope(target + scope[len(name) :])
    return scope


def nested(one: str, other: str) -> bool:
    return one in lineage(other) or other in lineage(one)
