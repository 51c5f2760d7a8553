"""Ending the leases that a change of policy or a takeover leaves no room for.

Those inside the scope may be many, so they end in steps. Until its turn a lease still keeps every other claim out, so
no scope has two writers meanwhile.
"""

from collections.abc import Iterator
from itertools import islice, takewhile

from msgspec import Struct
from msgspec.structs import replace

from peergate.rules.scopes import enforced, lacks_policy, may_hold
from peergate.service import leases
from peergate.service.call import Call
from peergate.service.chores import Chores
from peergate.service.leases import LEASES, take_away
from peergate.service.scope_policies import COUNTERS, governing
from peergate.wire.ops.scopes import Lease
from peergate.wire.scope_names import lineage

_A_COPY = 64


class Evicting(Struct, frozen=True, kw_only=True):
    scope: str
    takeover: bool
    last: str = ""
    fence: int | None = None
    """The highest when a takeover began. It spares later leases, such as one that another takeover has offered."""


EVICTING = Chores("evicting", Evicting)


def reconcile(call: Call, scope: str) -> None:
    """End at once the leases that are out of place now. Without a policy of its own, a scope may have two writers."""
    around = [name for name in lineage(scope)[1:] if name in call[LEASES]]
    for lease in leases.within(call, scope):
        if not _review(call, lease) and around and any(it.scope in around for it in leases.covering(call, lease.scope)):
            take_away(call, lease, "scope_taken", "Another writer's lease now covers the scope.")


def apply_policy(call: Call, scope: str) -> None:
    """Begin to end the leases that the scope's own policy would not have granted."""
    if lease := call[LEASES].get(scope):
        _review(call, lease)
    _start(call, Evicting(scope=scope, takeover=False))


def take_over(call: Call, scope: str) -> None:
    """Begin to end every lease that conflicts with one on this scope."""
    for lease in leases.covering(call, scope):
        _take_over(call, lease)
    _start(call, Evicting(scope=scope, takeover=True, fence=call[COUNTERS].get("fence")))


def is_doomed(call: Call, lease: Lease) -> bool:
    """Whether a step that is still to come will end it. It must lead to no new lease, which that step might spare."""
    if call[EVICTING.table].empty:
        return False
    for name in lineage(lease.scope)[1:]:
        if (job := EVICTING.progress(call, _key(name, takeover=True))) and _ends(call, job, lease):
            return True
        if EVICTING.progress(call, _key(name, takeover=False)) and _objection(call, lease):
            return True
    return False


async def finish(call: Call, scope: str) -> None:
    for takeover in (False, True):
        await EVICTING.finish(call, _key(scope, takeover))


def _key(scope: str, takeover: bool) -> str:
    return f"{scope} {'takeover' if takeover else 'policy'}"


def _start(call: Call, job: Evicting) -> None:
    if leases.count_inside(call, job.scope):
        EVICTING.start(call, _key(job.scope, job.takeover), job)


@EVICTING.steps
def _evict(call: Call, _: str, job: Evicting) -> Iterator[Evicting]:
    rows, start = call[LEASES], job.scope[:-1] if job.scope.endswith("*") else f"{job.scope}/"
    while some := list(
        takewhile(lambda it: it.scope.startswith(start), islice(rows.after(job.last or start), _A_COPY))
    ):
        for lease in some:
            if not job.takeover:
                _review(call, lease)
            elif _ends(call, job, lease):
                _take_over(call, lease)
            yield (job := replace(job, last=lease.scope))


def _ends(call: Call, takeover: Evicting, lease: Lease) -> bool:
    is_earlier = takeover.fence is None or lease.fence <= takeover.fence
    return is_earlier and lease.scope != takeover.scope and leases.lies_under(call, lease, takeover.scope)


def _take_over(call: Call, lease: Lease) -> None:
    take_away(call, lease, "taken_over", f"The operator {call.caller.name} took the scope over.")


def _review(call: Call, lease: Lease) -> bool:
    """End a lease that its policy would not have granted, and say whether it did."""
    if objection := _objection(call, lease):
        take_away(call, lease, *objection)
    return bool(objection)


def _objection(call: Call, lease: Lease) -> tuple[str, str] | None:
    """The reason and the words for its holder, if its policy would not have granted it."""
    policy, holder = governing(call, lease.scope), lease.holder
    if policy and enforced(policy) and not may_hold(policy, holder, leases.ancestors_of(call, holder), handed=True):
        return "owner_changed", "The scope has another owner."
    if lacks_policy(lease.scope, policy):
        return "expired", "The scope no longer has an enforced policy."
    if lease.implicit and not (policy and enforced(policy) and policy.owner is None):
        return "expired", "The scope no longer goes to its first claimant."
    return None
