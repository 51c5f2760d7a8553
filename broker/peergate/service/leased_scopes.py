"""The leased scopes that adapters keep closed in an outage, as a list of bounded size and cost."""

from datetime import datetime, timedelta

from peergate.rules.scopes import enforced
from peergate.service.call import Call
from peergate.service.leases import LEASES
from peergate.service.scope_policies import governing
from peergate.store.state import Slot
from peergate.store.tables import Rows
from peergate.wire.ops.scope_policies import ANY_SURFACE, LISTED_LEASES, closed_until
from peergate.wire.ops.scopes import Lease
from peergate.wire.scope_names import surface_of

_LONGEST_LEASE = timedelta(days=1)


class _Surfaces:
    """The leased scopes of each surface. It costs a claim nothing in a tenant where nobody asks."""

    def __init__(self, leases: Rows[Lease]) -> None:
        self._leases = leases
        self._scopes: dict[str, set[str]] | None = None

    def scopes(self) -> dict[str, set[str]]:
        if self._scopes is None:
            self._scopes = {}
            for lease in self._leases.values():
                self._changed(lease.scope, None, lease)
            self._leases.watch(self._changed)
        return self._scopes

    def _changed(self, scope: str, old: Lease | None, new: Lease | None) -> None:
        assert self._scopes is not None
        if new and not old:
            self._scopes.setdefault(surface_of(scope), set()).add(scope)
        elif old and not new:
            self._scopes[surface := surface_of(scope)].remove(scope)
            if not self._scopes[surface]:
                del self._scopes[surface]


_SURFACES = Slot(lambda state: _Surfaces(state[LEASES]))


def listing(call: Call) -> tuple[dict[str, datetime], dict[str, datetime]]:
    """`Protected.leased` and `Protected.crowded`. The surfaces with the fewest leases are the ones that are listed."""
    surfaces, leases, room = call[_SURFACES].scopes(), call[LEASES], LISTED_LEASES
    longest = closed_until(call.now + _LONGEST_LEASE)
    if len(surfaces) > room:
        return {}, {ANY_SURFACE: longest}
    leased, crowded = {}, {}
    for surface, scopes in sorted(surfaces.items(), key=lambda each: (len(each[1]), each[0])):
        if (room := room - len(scopes)) < 0:
            crowded[surface] = longest
            continue
        for scope in scopes:
            if call.now < (end := leases[scope].expires_at) and not enforced(governing(call, scope)):
                leased[scope] = closed_until(end)
    return leased, crowded
