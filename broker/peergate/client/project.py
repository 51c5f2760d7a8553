"""A project's checked-in `peergate.toml`, whose `[agent]` table can tighten the settings of agents that work in it."""

import tomllib
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

from msgspec import ValidationError, convert

from peergate.rules.settings import tighten
from peergate.wire.errors import PeergateError, quote
from peergate.wire.ops.settings import Layer

FILE_NAME = "peergate.toml"
# The other tables belong to `peergate policy`.
_TABLES = {"agent", "policy"}


class BadProjectFile(PeergateError):
    """A `peergate.toml` cannot be understood. Going on without it could be looser than its author meant."""

    code = "bad_project_file"


def find(start: Path) -> Path | None:
    """The nearest one, in `start` or above it."""
    return next(_at_or_above(start), None)


def tightening(start: Path) -> Layer:
    """The strictest of what all the files in `start` and above it say, so that none can hide another."""
    return reduce(tighten, map(settings, _at_or_above(start)), Layer())


def _at_or_above(start: Path) -> Iterator[Path]:
    try:
        start = start.resolve()
        yield from (path for folder in (start, *start.parents) if (path := folder / FILE_NAME).is_file())
    except OSError as error:
        raise BadProjectFile(f"cannot look for {FILE_NAME} in {start}: {error.strerror}") from None


def read(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadProjectFile(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadProjectFile(f"cannot read {path}: it is not UTF-8 text", hint="Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadProjectFile(f"{path} is not valid TOML: {error}") from None
    if unknown := sorted(document.keys() - _TABLES):
        raise BadProjectFile(f"{path} has the unknown key {quote(unknown[0])}", hint="Settings go under [agent].")
    return document


def settings(path: Path) -> Layer:
    try:
        return convert(read(path).get("agent", {}), Layer)
    except ValidationError as error:
        hint = "[agent] takes inbound (accept, hold or refuse), isolate_hosts, may_send and may_list."
        raise BadProjectFile(f"{path}, in [agent]: {error}", hint=hint) from None
