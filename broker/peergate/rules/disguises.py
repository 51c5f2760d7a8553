"""Characters that a runtime may drop or normalise before it parses, and the readings of a text that result."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import accumulate, chain, repeat, starmap

type Reading = dict[str, str]
"""What each disguised character of a text turns into."""

_BOM = "\ufeff"
_SELECTORS = frozenset(map(chr, range(0xFE00, 0xFE10)))
# Unicode's format and default-ignorable characters, and the blank Braille cell.
_INVISIBLE = re.compile(
    r"[\xad\u034f\u0600-\u0605\u061c\u06dd\u070f\u0890\u0891\u08e2\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    r"\u202a-\u202e\u2060-\u206f\u2800\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\U000110bd\U000110cd"
    r"\U00013430-\U0001343f\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
# NFKC leaves these as they are, though they pass for ASCII.
_LOOK_ALIKES = {"/": "∕⁄⧸", "<": "‹〈⟨˂", ">": "›〉⟩˃", "-": "‐−"}
# NFKC folds this in runtimes that have Unicode 17, as Node.js 26 does and Python 3.14 does not.
_NEWER = {"\ua7f1": "S"}
_MATTERS = re.compile(r"[!-~。、]|^ ")
_FEW = 32
# The gaps are ideographs, Hangul syllables, private use and historic scripts. A test tries every code point.
_STRETCHES = (
    *((0, 0x3400), (0xA600, 0xAC00), (0xD800, 0xD801), (0xFB00, 0x11100), (0x13430, 0x13440)),
    *((0x1BCA0, 0x1BCA4), (0x1CCD6, 0x1CCFA), (0x1D100, 0x1D800), (0x1F100, 0x1F300), (0x1FBF0, 0x1FBFA)),
    (0xE0000, 0xE1000),
)


def characters() -> str:
    """The stretches of Unicode that can hold a control character or a disguise."""
    return "".join(map(chr, chain.from_iterable(starmap(range, _STRETCHES))))


@cache
def _tables() -> tuple[Reading, frozenset[str], re.Pattern[str]]:
    """Built for the first text that is not ASCII, so that importing stays quick."""
    everything = characters()
    invisible = frozenset(_INVISIBLE.findall(everything))
    alike = {each: plain for plain, several in _LOOK_ALIKES.items() for each in several}
    folds, table = alike | _NEWER, str.maketrans(alike)
    for each in filter(unicodedata.decomposition, everything):
        folded = unicodedata.normalize("NFKC", each).translate(table)
        # A symbol that turns into a letter, in any script, can be part of a command's name.
        if _MATTERS.search(folded) or (not each.isalnum() and any(map(str.isalnum, folded))):
            folds[each] = folded
    # `re` has a bitmap for the first plane only, and tries further ranges in turn: so those are few and wide.
    first_plane = "".join(each for each in (*folds, *invisible) if each <= "\uffff")
    return folds, invisible, re.compile(rf"[{first_plane}\U00010000-\U0001f2ff\U0001fbf0-\U000e0fff]")


def known() -> frozenset[str]:
    folds, invisible, _ = _tables()
    return invisible.union(folds)


def readings(sample: str) -> Iterator[Reading]:
    """Each other way to read a text that holds the characters of `sample`: normalised, stripped, or both."""
    folds, invisible, candidates = _tables()
    present = set(candidates.findall(sample))
    if not present:
        return
    folded = {each: folds[each] for each in present if each in folds}
    hidden = frozenset(present & invisible)
    # Runtimes drop the format characters, those and the variation selectors, or all. To JavaScript a BOM is a space.
    formats = frozenset(each for each in hidden if unicodedata.category(each) == "Cf")
    sets = [hidden, formats | (hidden & _SELECTORS), formats] if hidden else []
    sets += [each - {_BOM} for each in sets]
    strippings = [dict.fromkeys(each, "") for each in dict.fromkeys(sets) if each]
    yield from strippings
    if folded:
        yield folded
        yield from (folded | stripping for stripping in strippings)


def read(text: str, reading: Reading) -> str:
    if len(reading) > _FEW:
        return text.translate(str.maketrans(reading))
    for disguised, plain in reading.items():
        text = text.replace(disguised, plain)
    return text


def trace_back(text: str, reading: Reading, offsets: Iterable[int]) -> Iterable[int]:
    """For each offset into `read(text, reading)`, the offset of the character of `text` that it came from."""
    widths = {disguised: len(plain) for disguised, plain in reading.items() if len(plain) != 1}
    if not widths:
        return offsets
    return map(partial(bisect_right, list(accumulate(map(widths.get, text, repeat(1))))), offsets)
