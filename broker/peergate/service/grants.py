"""Grants and allowances: the only forms in which a person's approval reaches an agent."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from peergate.rules.deeds import Deed
from peergate.rules.gate import misuse, outgrown
from peergate.service.call import Call
from peergate.service.chores import Chores, Items
from peergate.service.members import Member
from peergate.service.membership import ON_LEAVING
from peergate.service.policies import live_policy
from peergate.service.registry import when_due
from peergate.service.runs import KEPT
from peergate.store.tables import Table
from peergate.wire.ops.actions import Allowance
from peergate.wire.ops.proposals import Grant, GrantState

GRANTS = Table(
    "grants",
    Grant,
    indexes={
        "state": lambda grant: grant.state,
        "executor": lambda grant: grant.executor,
        "action": lambda grant: (grant.executor, grant.digest) if grant.state is GrantState.UNSPENT else None,
    },
    due=lambda grant: grant.expires_at if grant.state is GrantState.UNSPENT else grant.expires_at + KEPT,
)
ALLOWANCES = Table(
    "allowances",
    Allowance,
    indexes={"agent": lambda allowance: allowance.agent, "asker": lambda allowance: allowance.asker},
    due=lambda allowance: allowance.until,
)
VOIDING = Chores("voiding_grants", datetime)
"""Under the key `ALL`, the time before which every unspent grant is revoked."""
ALL = "all"


def find(call: Call, key: str) -> Grant | None:
    """A grant as it stands for use."""
    grant = call[GRANTS].get(key)
    return replace(grant, state=GrantState.REVOKED) if grant and _doomed(call, grant) else grant


def _doomed(call: Call, grant: Grant) -> bool:
    before = VOIDING.progress(call, ALL)
    return before is not None and grant.state is GrantState.UNSPENT and grant.approved_at < before


def approved(call: Call, executor: Member, deed: Deed, cwd: str | None) -> Grant | None:
    """An unspent grant for this very action."""
    for grant in call[GRANTS].where("action", (executor.name, deed.digest)).values():
        if _doomed(call, grant):
            continue
        if not (misuse(grant, executor.name, deed, cwd, call.now) or outgrown(live_policy(call), grant, deed)):
            return grant
    return None


def spend(call: Call, grant: Grant, run: str) -> None:
    call[GRANTS].put(grant.grant, replace(grant, state=GrantState.SPENT, run=run))


def void(call: Call, grant: Grant, state: GrantState = GrantState.REVOKED) -> None:
    call[GRANTS].put(grant.grant, replace(grant, state=state))
    op = "grant.revoke" if state is GrantState.REVOKED else "grant.expire"
    call.audit(op=op, to=grant.executor, ref=grant.proposal, digest=grant.digest, facts={"grant": grant.grant})


def void_all(call: Call) -> int:
    """Void every unspent grant, as is needed after a restore, which may have brought spent ones back."""
    unspent = list(call[GRANTS].where("state", GrantState.UNSPENT).values())
    for grant in unspent:
        void(call, grant)
    return len(unspent)


@VOIDING.steps
def _void_in_steps(call: Call, key: str, before: datetime) -> Items:
    for grant in list(call[GRANTS].where("state", GrantState.UNSPENT).values()):
        if grant.approved_at < before:
            void(call, grant)
            yield


def allow(call: Call, agent: str, asker: str, kind: str, for_s: float) -> Allowance:
    until = call.now + timedelta(seconds=for_s)
    allowance = Allowance(agent=agent, asker=asker, class_=kind, until=until, by=call.caller.name)
    call[ALLOWANCES].put(f"{agent} {asker} {kind}", allowance if for_s else None)
    call.audit(op="action.allow", sender=asker, to=agent, facts={"class": kind, "for_s": for_s})
    return allowance


def is_allowed(call: Call, agent: str, asker: str, kind: str) -> bool:
    allowance = call[ALLOWANCES].get(f"{agent} {asker} {kind}")
    return allowance is not None and call.now < allowance.until


@when_due(GRANTS)
def _lapse(call: Call, grant: Grant) -> None:
    if grant.state is GrantState.UNSPENT:
        void(call, grant, GrantState.EXPIRED)
    else:
        call[GRANTS].delete(grant.grant)


@ON_LEAVING.add
def _withdraw(call: Call, member: Member) -> Items:
    for grant in list(call[GRANTS].where("executor", member.name).values()):
        if grant.state is GrantState.UNSPENT:
            void(call, grant)
            yield
    for key in [*call[ALLOWANCES].where("agent", member.name), *call[ALLOWANCES].where("asker", member.name)]:
        call[ALLOWANCES].delete(key)
        yield
