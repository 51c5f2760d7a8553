"""Which records a search may consider. The rules make a sieve, and the index applies it before it ranks."""

from collections.abc import Mapping

from msgspec import Struct


class Entry(Struct, frozen=True, kw_only=True):
    """What the index knows of a record. Times are seconds since the epoch."""

    number: int
    text: str
    tags: list[str]
    expires: float | None
    trusted_until: float


class Sieve(Struct, frozen=True, kw_only=True):
    now: float
    needs: tuple[frozenset[str], ...]
    """An entry must have a tag from each of these."""
    barred: Mapping[str, int]
    """An entry with one of these tags is left out, unless its number is higher than the one given."""
    shunned: tuple[tuple[frozenset[str], str | None], ...] = ()
    """An entry with one of a pair's tags is left out, unless it also has the pair's second, excusing tag."""
    trusted: bool = False
    """Whether an entry must still be trusted."""

    def passes(self, entry: Entry) -> bool:
        return (
            (entry.expires is None or entry.expires > self.now)
            and (not self.trusted or entry.trusted_until > self.now)
            and not any(tags.isdisjoint(entry.tags) for tags in self.needs)
            and not any(entry.number <= self.barred.get(tag, -1) for tag in entry.tags)
            and all(tags.isdisjoint(entry.tags) or excuse in entry.tags for tags, excuse in self.shunned)
        )
