"""The loop guard's two decisions."""

from peergate.rules.limits import passed
from peergate.wire.decision import Decision, hold
from peergate.wire.ops.limits import Limits


def too_deep(depth: int, limits: Limits) -> Decision | None:
    if depth < limits.loop_depth:
        return None
    detail = (
        f"This exchange has run for {depth:,} replies and may be a loop, so it waits for an operator; "
        f"the limit `loop_depth` is {limits.loop_depth:,}."
    )
    return hold("loop_depth", "limits.loop_depth", detail)


def repeated(limits: Limits) -> Decision:
    what = f"This repeats an identical message to the same recipient too often within {limits.repeat_window_s:g} s"
    return passed("repeated", "repeat_count", limits, what)
