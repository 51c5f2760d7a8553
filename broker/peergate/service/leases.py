"""Leases, and the queues of those who wait for one."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from msgspec import Struct, json
from msgspec.structs import replace

from peergate.bus import frames
from peergate.rules.limits import passed
from peergate.service.call import Call
from peergate.service.capabilities import ancestors
from peergate.service.chores import Items
from peergate.service.members import Member
from peergate.service.membership import ON_LEAVING
from peergate.service.notices import notify
from peergate.service.registry import when_due
from peergate.service.scope_policies import POLICIES, advance
from peergate.store.state import Slot
from peergate.store.tables import Rows, Table
from peergate.wire import subjects
from peergate.wire.decision import Decision
from peergate.wire.envelope import Notice
from peergate.wire.ops.scopes import Lease
from peergate.wire.scope_names import lineage


class Waiter(Struct, frozen=True, kw_only=True):
    scope: str
    agent: str
    ticket: str
    since: datetime
    expires_at: datetime

    @property
    def key(self) -> str:
        return f"{self.scope} {self.agent} {self.ticket}"


class Inside(dict[str, set[str]]):
    """For each scope, the keys of a table's rows whose scopes lie strictly inside it."""

    def __init__(self, rows: Rows[Any]) -> None:
        rows.watch(self._changed)

    def _changed(self, key: str, old: Lease | Waiter | None, new: Lease | Waiter | None) -> None:
        if new and not old:
            for outer in lineage(new.scope)[1:]:
                self.setdefault(outer, set()).add(key)
        elif old and not new:
            for outer in lineage(old.scope)[1:]:
                self[outer].remove(key)
                if not self[outer]:
                    del self[outer]


LEASES = Table(
    "leases",
    Lease,
    indexes={"tree": lambda lease: lease.root or lease.holder, "child": lambda lease: lease.root and lease.holder},
    due=lambda lease: lease.expires_at,
)
WAITERS = Table(
    "scope_waiters",
    Waiter,
    indexes={"scope": lambda waiter: waiter.scope, "agent": lambda waiter: waiter.agent},
    due=lambda waiter: waiter.expires_at,
)
_LEASES_INSIDE = Slot(lambda state: Inside(state[LEASES]))
_WAITERS_INSIDE = Slot(lambda state: Inside(state[WAITERS]))


@lru_cache(maxsize=64)
def span(ttl_ms: int) -> timedelta:
    return timedelta(milliseconds=ttl_ms)


def _reach(call: Call, scope: str) -> tuple[str, ...]:
    """The scopes whose lease would cover this one. A scope with a policy of its own is apart from those around it."""
    policy, names = call[POLICIES].get, lineage(scope)
    for depth, name in enumerate(names, 1):
        if policy(name):
            return names[:depth]
    return names


def covering(call: Call, scope: str) -> list[Lease]:
    """The live leases that cover a scope, innermost first."""
    get = call[LEASES].get
    return [lease for name in _reach(call, scope) if (lease := get(name)) and call.now < lease.expires_at]


def within(call: Call, scope: str) -> list[Lease]:
    """The leases on a scope and on everything inside it, whatever policies lie between."""
    leases = call[LEASES]
    return [leases[key] for key in (scope, *call[_LEASES_INSIDE].get(scope, ())) if key in leases]


def count_inside(call: Call, scope: str) -> int:
    return len(call[_LEASES_INSIDE].get(scope, ()))


def overlapping(call: Call, scope: str) -> Iterator[Lease]:
    """The live leases that a lease on this scope would conflict with."""
    yield from covering(call, scope)
    for key in call[_LEASES_INSIDE].get(scope, ()):
        if lies_under(call, lease := call[LEASES][key], scope):
            yield lease


def lies_under(call: Call, lease: Lease, scope: str) -> bool:
    """Whether it is live, and a lease on that scope would cover it."""
    return call.now < lease.expires_at and scope in _reach(call, lease.scope)


def queue(call: Call, scope: str) -> list[Waiter]:
    """Those who wait for a lease that would conflict with one on this scope, earliest first."""
    waiters = call[WAITERS]
    if waiters.empty:
        return []
    found = [waiter for name in _reach(call, scope) for waiter in waiters.where("scope", name).values()]
    inside = (waiters[key] for key in call[_WAITERS_INSIDE].get(scope, ()))
    found += (waiter for waiter in inside if scope in _reach(call, waiter.scope))
    return sorted((waiter for waiter in found if call.now < waiter.expires_at), key=lambda waiter: waiter.since)


def held_by(call: Call, agent: Member) -> list[Lease]:
    """The leases of an agent and of the agents below it."""
    tree = call[LEASES].where("tree", agent.root or agent.name).values()
    return [lease for lease in tree if lease.holder == agent.name or agent.name in ancestors_of(call, lease.holder)]


def too_many(call: Call, agent: Member) -> Decision | None:
    if len(call[LEASES].where("tree", agent.root or agent.name)) >= call.limits.leases_per_agent:
        return passed("too_many_leases", "leases_per_agent", call.limits, f"{agent.name} holds too many leases")
    return None


def grant(
    call: Call, scope: str, agent: Member, ttl_ms: int, *, offered: bool = False, implicit: bool = False
) -> Lease:
    """A new lease, with a fence above every earlier one. The caller has made sure that nothing conflicts."""
    if (lapsed := call[LEASES].get(scope)) and lapsed.expires_at <= call.now:
        _expire(call, lapsed)
    lease = Lease(
        scope=scope,
        holder=agent.name,
        root=agent.root,
        fence=advance(call, "fence"),
        ttl_ms=ttl_ms,
        expires_at=call.now + span(ttl_ms),
        offered=offered,
        implicit=implicit,
    )
    call[LEASES].put(scope, lease)
    return lease


def extend(call: Call, lease: Lease, ttl_ms: int) -> Lease:
    lease = replace(lease, ttl_ms=ttl_ms, expires_at=call.now + span(ttl_ms))
    call[LEASES].put(lease.scope, lease)
    return lease


def free(call: Call, lease: Lease) -> None:
    call[LEASES].delete(lease.scope)
    call_next(call, lease.scope)


def call_next(call: Call, scope: str) -> None:
    """Prompt the first in line for each scope that may now be free."""
    for waiter in {waiter.scope: waiter for waiter in reversed(queue(call, scope))}.values():
        prompt(call, waiter.agent, waiter.scope, "free", "It may be your turn: claim again.")


def take_away(call: Call, lease: Lease, reason: str, detail: str) -> None:
    """End a lease that its holder did not give up, and tell the holder."""
    free(call, lease)
    op = "scope.expire" if reason == "expired" else "scope.evict"
    call.audit(op=op, id=None, reason=reason, to=lease.holder, ref=lease.scope, facts={"fence": lease.fence})
    # An implicit lease always ends by lapsing, which is no news.
    if (holder := call.find_agent(lease.holder)) and not (lease.implicit and reason == "expired"):
        notify(call, holder, "scope", f"You have lost a lease. {detail}", ref=lease.scope, state="lost", reason=reason)


def prompt(call: Call, agent: str, scope: str, state: str, detail: str) -> None:
    """A notice that is not kept. It only hurries a call that the agent would make soon anyway."""
    notice = Notice(seq=0, origin="broker", kind="scope", detail=detail, sent_at=call.now, ref=scope, state=state)
    call.publish(frames.encode(subjects.inbox(call.tenant, agent, subjects.NOTICE).encode(), json.encode(notice)))


def warn_frozen(call: Call, affected: list[Lease]) -> None:
    """A freeze ends no lease, but it refuses the renewal that this prompts."""
    for lease in affected:
        prompt(call, lease.holder, lease.scope, "frozen", "An operator has set a freeze.")


def ancestors_of(call: Call, name: str) -> list[str]:
    member = call.find_agent(name)
    return ancestors(call, member) if member else []


@when_due(LEASES)
def _expire(call: Call, lease: Lease) -> None:
    take_away(call, lease, "expired", "It was not renewed in time.")


@when_due(WAITERS)
def leave(call: Call, waiter: Waiter) -> None:
    call[WAITERS].delete(waiter.key)
    call_next(call, waiter.scope)


@ON_LEAVING.add
def _clear_up(call: Call, member: Member) -> Items:
    for waiter in list(call[WAITERS].where("agent", member.name).values()):
        leave(call, waiter)
        yield
    for lease in list(call[LEASES].where("child" if member.root else "tree", member.name).values()):
        if lease.holder == member.name:
            take_away(call, lease, "revoked", "Its holder was revoked.")
            yield
