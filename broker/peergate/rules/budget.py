"""Exact arithmetic on budgets. An amount is the decimal number that was written, not its binary neighbour."""

from collections.abc import Iterable
from decimal import Context, Decimal

from msgspec import Struct

from peergate.wire.decision import Decision, accept, refuse

# Enough digits for any sum of amounts, from the smallest float to the largest that is allowed.
_EXACT = Context(prec=400)
_TOO_MUCH = 2**53


class Purse(Struct, frozen=True):
    """One agent's cap, and what it and all below it have spent."""

    agent: str
    cap: float | None
    spent: Decimal


def exact(amount: float) -> Decimal:
    return Decimal(repr(amount))


def plus(spent: Decimal, amount: float) -> Decimal:
    return _EXACT.add(spent, exact(amount))


def tightest(purses: Iterable[Purse]) -> tuple[Decimal, str] | None:
    """The least that any of the purses has left, and whose it is. None if none is capped."""
    left = (
        (max(_EXACT.subtract(exact(purse.cap), purse.spent), Decimal(0)), purse.agent)
        for purse in purses
        if purse.cap is not None
    )
    return min(left, default=None)


def remaining(purses: Iterable[Purse]) -> float | None:
    least = tightest(purses)
    return float(least[0]) if least else None


def decide(purses: Iterable[Purse], amount: float) -> Decision:
    if not 0 <= amount < _TOO_MUCH:
        return refuse("invalid_amount", "budget", f"An amount is at least 0 and below 2^53, and {amount!r} is not.")
    least = tightest(purses)
    if least and exact(amount) > least[0]:
        detail = f"That needs {amount:.15g}, and {least[1]}'s budget has {float(least[0]):.15g} left."
        return refuse("budget_exhausted", "budget", detail)
    return accept("within_budget", "budget", "It is within every budget of the chain.")
