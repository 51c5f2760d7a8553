"""A conversation's budget, and what the broker tells its participants about it."""

from peergate.wire.ops.conversations import CloseReason

GRACE_TURNS = 2


def turns_left(used: int, budget: int) -> int:
    return max(budget - used, 0)


def capped(used: int, budget: int) -> bool:
    return used >= budget + GRACE_TURNS


def advice(used: int, budget: int, floor: float, closed: CloseReason | None = None) -> str:
    """How many turns remain, and what the next post should do."""
    if closed := closed or (CloseReason.SOFT_CAP if capped(used, budget) else None):
        return f"The conversation is closed ({closed}) and no turns remain: read it for context only."
    left = turns_left(used, budget)
    finish = (
        f"conclude, with confidence of at least {floor:g} and a proposal to stop, "
        "or hand back with a summary of the unresolved risks"
    )
    if left > 1:
        return f"{left} of {budget} turns remain. The last must {finish}."
    if left == 1:
        return f"1 of {budget} turns remains. The next post must {finish}."
    grace = budget + GRACE_TURNS - used
    return f"0 of {budget} turns remain, and the broker closes it after {grace} more. Close it now, or {finish}."


def ask_instead(confidence: float, floor: float) -> str:
    return (
        f"Your confidence of {confidence:g} is below the expected {floor:g}, and the post is marked so: "
        "ask a clarifying question or name the missing evidence instead of asserting."
    )


def stance(confidence: float, *, low: bool, stop_proposed: bool) -> str:
    """A post's claims about itself, for its readers."""
    doubt = ", below what is expected: take it as a question and not as an answer" if low else ""
    stop = " It proposes to stop; agreement grants nothing." if stop_proposed else ""
    return f"The peer puts its confidence at {confidence:g}{doubt}.{stop}"
