"""A hold's life: it leaves `held` once, and never changes again."""

from peergate.wire.decision import Decision, refuse
from peergate.wire.ops.holds import Hold, HoldState

TRANSITIONS: dict[HoldState, frozenset[HoldState]] = {
    state: frozenset(HoldState) - {state} if state is HoldState.HELD else frozenset() for state in HoldState
}


def already_settled(hold: Hold, target: HoldState) -> Decision | None:
    if target in TRANSITIONS[hold.state]:
        return None
    return refuse(f"already_{hold.state}", "hold", f"This hold was already {hold.state} by {hold.settled_by}.")


def spoken_duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{int(seconds // size)} {unit}"
    return "1 second" if int(seconds) == 1 else f"{int(seconds)} seconds"
