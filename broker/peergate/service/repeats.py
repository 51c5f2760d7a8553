"""When identical messages were last sent. This is memory only, so that an ordinary message costs no write."""

from collections import deque

from peergate.rules.loops import repeated
from peergate.store.state import Slot, State
from peergate.wire.decision import Decision
from peergate.wire.ops.limits import Limits

# Most messages are never repeated, and a bare float costs the garbage collector nothing.
Times = float | deque[float]


class Repeats:
    """Two generations, each at least a window long: dropping the older one whole is all the tidying there is."""

    def __init__(self, state: State) -> None:
        self._undo = state.undo
        self._new: dict[int, Times] = {}
        self._old: dict[int, Times] = {}
        self._turned_at = 0.0

    def check(self, sameness: int, now: float, limits: Limits) -> Decision | None:
        times = self._new.get(sameness) or self._old.get(sameness)
        if times is None:
            return None
        recent = times if isinstance(times, deque) else deque([times])
        while recent and recent[0] <= now - limits.repeat_window_s:
            recent.popleft()
        return repeated(limits) if len(recent) >= limits.repeat_count else None

    def note(self, sameness: int, now: float, limits: Limits) -> None:
        if now - self._turned_at >= limits.repeat_window_s:
            self._old, self._new, self._turned_at = self._new, {}, now
        new = self._new
        times = new.get(sameness) or self._old.get(sameness)
        if times is None:
            new[sameness] = now
            self._undo.append((new.pop, (sameness,)))
        else:
            recent = new[sameness] = times if isinstance(times, deque) else deque([times])
            recent.append(now)
            self._undo.append((recent.pop, ()))


REPEATS = Slot(Repeats)
