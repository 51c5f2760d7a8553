"""What the replicas tell each other over NATS. Leases in Redis decide who writes; this only spreads the work,
and tells a replica that cannot reach Redis when another has taken its place.
"""

import math
import time
from contextlib import suppress

from msgspec import DecodeError, Struct, json

BEAT_S = 0.5
_SILENCE_S = 2.0


class Word(Struct, frozen=True, kw_only=True):
    """One replica's state, sent at each beat and each change."""

    replica: str
    version: str
    able: bool
    """Whether it could take a tenant."""
    terms: dict[str, int]
    """The term of each lease that it holds."""
    loading: frozenset[str]


_decode = json.Decoder(Word).decode


class Peers:
    def __init__(self, own: str) -> None:
        self._own = own
        self._heard: dict[str, tuple[float, Word]] = {}

    def hear(self, payload: bytes) -> Word | None:
        with suppress(DecodeError):
            if (word := _decode(payload)).replica != self._own:
                self._heard[word.replica] = (time.monotonic(), word)
                return word
        return None

    def live(self) -> list[Word]:
        since = time.monotonic() - _SILENCE_S
        self._heard = {name: heard for name, heard in self._heard.items() if heard[0] > since}
        return [word for _, word in self._heard.values()]

    def have(self, tenant: str) -> bool:
        return any(tenant in word.terms for word in self.live())

    def serve(self, tenant: str) -> bool:
        return any(tenant in word.terms and tenant not in word.loading for word in self.live())

    def share(self, tenants: int) -> int:
        """The most that one replica should write."""
        return math.ceil(tenants / (1 + sum(word.able for word in self.live())))
