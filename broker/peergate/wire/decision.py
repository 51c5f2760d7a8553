"""The one value that feeds a receipt, its audit record and its span."""

from enum import StrEnum
from typing import Any, Self

from msgspec import Struct


class Outcome(StrEnum):
    ACCEPTED = "accepted"
    HELD = "held"
    REFUSED = "refused"


class Decision(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What was decided (`outcome`), why (`reason`, a stable code), by which `rule`, and in a sentence (`detail`)."""

    outcome: Outcome
    reason: str
    rule: str
    detail: str

    @property
    def accepted(self) -> bool:
        return self.outcome is Outcome.ACCEPTED

    @property
    def held(self) -> bool:
        return self.outcome is Outcome.HELD

    @property
    def refused(self) -> bool:
        return self.outcome is Outcome.REFUSED

    @classmethod
    def of(cls, decision: Decision, **fields: Any) -> Self:
        """`decision` with an operation's own fields, which must all have defaults."""
        return cls(
            outcome=decision.outcome, reason=decision.reason, rule=decision.rule, detail=decision.detail, **fields
        )


def accept(reason: str, rule: str, detail: str) -> Decision:
    return Decision(outcome=Outcome.ACCEPTED, reason=reason, rule=rule, detail=detail)


def hold(reason: str, rule: str, detail: str) -> Decision:
    return Decision(outcome=Outcome.HELD, reason=reason, rule=rule, detail=detail)


def refuse(reason: str, rule: str, detail: str) -> Decision:
    return Decision(outcome=Outcome.REFUSED, reason=reason, rule=rule, detail=detail)


_STRICTNESS = {Outcome.ACCEPTED: 0, Outcome.HELD: 1, Outcome.REFUSED: 2}


def strictness(decision: Decision) -> int:
    """A sort key: refused is above held, which is above accepted."""
    return _STRICTNESS[decision.outcome]
