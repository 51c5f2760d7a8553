"""What has been denied to whom, so that another agent cannot be asked to do it instead."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

from msgspec import Struct

from peergate.rules.deeds import Deed
from peergate.rules.policy import Matches, ReadyPolicy
from peergate.service.call import Call
from peergate.service.influence import Routes
from peergate.service.policies import live_policy
from peergate.store.tables import Table
from peergate.wire.ops.actions import Denial

_SHOWN = 20
_MARKS_A_PROMPT, _MARKS_AN_AGENT = 64, 10_000


class Denied(Struct, frozen=True, kw_only=True):
    """A person's no. A deny rule needs no record, since it is checked afresh each time."""

    mark: str
    agent: str
    by: str
    ref: str
    at: datetime
    expires_at: datetime


DENIED = Table(
    "denied",
    Denied,
    indexes={"mark": lambda denied: denied.mark, "agent": lambda denied: denied.agent},
    due=lambda denied: denied.expires_at,
)


def record(call: Call, marks: Iterable[str], agents: Iterable[str], *, by: str, ref: str) -> None:
    expires_at = call.now + timedelta(seconds=live_policy(call).settings.denial_ttl_s)
    names = set(agents)
    for mark in marks:
        for agent in names:
            denied = Denied(mark=mark, agent=agent, by=by, ref=ref, at=call.now, expires_at=expires_at)
            call[DENIED].put(f"{mark} {agent}", denied)


def has_room(call: Call, agent: str, deed: Deed) -> bool:
    """Whether a no at the agent's own prompt could be kept. An agent reports those itself, so they are bounded."""
    return len(call[DENIED].where("agent", agent)) < _MARKS_AN_AGENT and len(deed.marks) <= _MARKS_A_PROMPT


def forget(call: Call, agent: str) -> None:
    for key in list(call[DENIED].where("agent", agent)):
        call[DENIED].delete(key)


def behind(
    call: Call, policy: ReadyPolicy, deed: Deed, matches: Matches, routes: Callable[[], Routes]
) -> tuple[Denial, ...]:
    """The denials of this action to any agent on `routes`, nearest first. The routes are traced only if needed."""
    table = call[DENIED]
    earlier = (
        {row.agent: row for mark in deed.marks for row in table.where("mark", mark).values()} if len(table) else {}
    )
    if not (earlier or matches.deny or (policy.confining and policy.gated(deed.classes))):
        return ()
    found = []
    for agent, via in routes().items():
        if denying := policy.denying(agent, deed, matches):
            found.append(Denial(agent=agent, rule=denying[0].name, via=via))
        elif row := earlier.get(agent):
            found.append(Denial(agent=agent, by=row.by, at=row.at, ref=row.ref, via=via))
    return tuple(sorted(found, key=lambda denial: (denial.rule is None, len(denial.via), denial.agent)))


def audited(denials: Iterable[Denial]) -> list[dict[str, object]]:
    return [
        {"agent": each.agent, "by": each.rule or each.by, "via": list(each.via)}
        | ({"ref": each.ref} if each.ref else {})
        for each in list(denials)[:_SHOWN]
    ]
