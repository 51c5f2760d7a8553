"""Turns text that a runtime would act on into text that it only reads."""

import re
from typing import NamedTuple

_SLASH_COMMAND = re.compile(r"(?<!\S)/(?=[A-Za-z][\w-]*(?:[\s:@]|$))")


class Inert(NamedTuple):
    text: str
    neutralised: tuple[str, ...]
    """The kinds of control form that were found. Empty when `text` is unchanged."""


def neutralise(text: str) -> Inert:
    inert, count = _SLASH_COMMAND.subn(r"\\/", text)
    return Inert(inert, ("slash_command",) if count else ())
