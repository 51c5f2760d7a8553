"""Turns text that a runtime would act on into text that it only reads.

Control characters are spelled out, and each control form gets a backslash. Nothing else changes.
"""

import re
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from peergate.rules import disguises
from peergate.rules.control_forms import MARK, mark

_ORDINARY = bytes(range(0x20, 0x7F)) + b"\t\n\v\f\r"
# Direction overrides reorder what a person sees. The marks and isolates of right-to-left text do not.
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\u202d\u202e\ud800-\udfff\U000e0000-\U000e007f]")
# Tag characters spell ASCII that a model reads and a person cannot see. Their one honest use is a region's flag.
_TAG = r"[\U000e0030-\U000e0039\U000e0061-\U000e007a]"
_FLAG = re.compile(rf"(\U0001f3f4{_TAG}{{3,6}}\U000e007f)")


class Inert(NamedTuple):
    text: str
    neutralised: tuple[str, ...]
    """The kinds of control form that were found, sorted. Empty when `text` is unchanged."""


def neutralise(text: str) -> Inert:
    kinds: list[str] = []
    unusual = text.encode("utf-8", "surrogatepass").translate(None, _ORDINARY)
    # Two passes in C clear most text of controls and disguises, and leave little to search in the rest.
    suspect = unusual and unusual.translate(None, _innocent_bytes()) and unusual.decode("utf-8", "surrogatepass")
    if suspect and (controls := _CONTROL.findall(suspect)):
        text = _spell_out(text, set(controls), kinds)
    text = mark(text, kinds).replace(MARK, "\\")
    if suspect:
        for reading in disguises.readings(suspect):
            text = _escape_as_read(text, reading, kinds)
    return tuple.__new__(Inert, (text, tuple(sorted(set(kinds))) if kinds else ()))


@cache
def _innocent_bytes() -> bytes:
    """The bytes with which no control character or disguise starts in UTF-8."""
    suspects = [*_CONTROL.findall(disguises.characters()), *disguises.known()]
    return bytes(set(range(256)) - {each.encode("utf-8", "surrogatepass")[0] for each in suspects})


def _spell_out(text: str, controls: set[str], kinds: list[str]) -> str:
    spelling = {each: each.encode("unicode_escape").decode() for each in controls}
    pieces = _FLAG.split(text)
    if len(pieces) == 1:
        spelled = disguises.read(text, spelling)
    else:
        table = str.maketrans(spelling)
        pieces[::2] = [piece.translate(table) for piece in pieces[::2]]
        spelled = "".join(pieces)
    if spelled != text:
        kinds.append("control_character")
    return spelled


def _escape_as_read(text: str, reading: disguises.Reading, kinds: list[str]) -> str:
    """Find the forms in one reading of `text`, and put their backslashes into `text` itself."""
    *pieces, _ = mark(disguises.read(text, reading), kinds).split(MARK)
    if not pieces:
        return text
    cuts = list(disguises.trace_back(text, reading, accumulate(map(len, pieces))))
    return "\\".join([text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)])
