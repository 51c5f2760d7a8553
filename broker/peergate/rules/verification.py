"""How many verifications are independent of each other."""

import posixpath
from collections.abc import Iterable, Sequence
from functools import lru_cache

from peergate.rules.resources import Kind, urls


def independent(checks: Iterable[tuple[str, Sequence[str]]]) -> int:
    """Count groups of (party, sources). Checks that share either, even through a third check, are one group.

    A check that names no source cannot be shown to stand apart, so it counts only when there is no other.
    """
    groups: list[set[tuple[str, str]]] = []
    unsourced = False
    for party, sources in checks:
        if not sources:
            unsourced = True
            continue
        group = {("party", party), *(("source", _spelling(source)) for source in sources)}
        joined = [other for other in groups if not other.isdisjoint(group)]
        groups = [other for other in groups if other.isdisjoint(group)] + [group.union(*joined)]
    return len(groups) or int(unsourced)


@lru_cache(maxsize=4096)
def _spelling(source: str) -> str:
    source = " ".join(source.split())
    found = next(urls(source))
    if found.kind is Kind.UNKNOWN:
        return posixpath.normpath(source.casefold())
    return found.folded.split("://")[-1].removeprefix("www.")
