"""Refusals for passing a limit. Each names the limit as `limits.set` spells it."""

from typing import Any

from peergate.wire.decision import Decision, refuse
from peergate.wire.ops.limits import Limits


def passed(reason: str, limit: str, limits: Limits, what: str) -> Decision:
    return refuse(reason, f"limits.{limit}", f"{what}; the limit `{limit}` is {getattr(limits, limit):,}.")


def is_limit(decision: Decision) -> bool:
    return decision.rule.startswith("limits.")


def check_size(text_bytes: int, data: Any, data_bytes: int, limits: Limits) -> Decision | None:
    if text_bytes > limits.text_bytes:
        return passed("text_too_large", "text_bytes", limits, f"The text is {text_bytes:,} bytes")
    if data_bytes > limits.data_bytes:
        return passed("data_too_large", "data_bytes", limits, f"The data is {data_bytes:,} bytes")
    if data is not None and deeper_than(data, limits.data_depth):
        return passed("data_too_deep", "data_depth", limits, "The data is nested too deeply")
    return None


def deeper_than(data: Any, limit: int) -> bool:
    level = [data]
    for _ in range(limit + 1):
        containers = [value for value in level if isinstance(value, dict | list)]
        if not containers:
            return False
        level = [item for value in containers for item in (value.values() if isinstance(value, dict) else value)]
    return True


def spend_token(full_at: float, now: float, limits: Limits) -> float | None:
    """A token bucket is kept as the time when it will be full. Return that after one more message; None if empty."""
    interval = 1 / limits.pair_rate_per_s
    owed = full_at - now if full_at > now else 0
    if owed > (limits.pair_burst - 1) * interval + 1e-6:
        return None
    return now + owed + interval
