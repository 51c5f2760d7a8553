"""Actions that were let begin, until their outcome is known and for a week after."""

import secrets
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from peergate.rules.deeds import Deed
from peergate.service.call import Call
from peergate.service.members import Member
from peergate.service.membership import ON_REMOVED
from peergate.service.policies import live_policy
from peergate.service.registry import when_due
from peergate.store.cold import ColdTable
from peergate.store.tables import Table
from peergate.wire.decision import Decision
from peergate.wire.ops.actions import Run, RunState

KEPT = timedelta(days=7)
OPEN_PER_AGENT = 10_000
UNSETTLED = frozenset({RunState.RUNNING, RunState.PENDING, RunState.UNCERTAIN})

OPEN = Table(
    "runs",
    Run,
    indexes={"uid": lambda run: run.uid, "state": lambda run: run.state},
    due=lambda run: run.deadline + KEPT if run.state is RunState.UNCERTAIN else run.deadline,
)
PAST = ColdTable("run", Run)


def start(call: Call, executor: Member, deed: Deed, decision: Decision, timeout_s: float | None, **fields: Any) -> Run:
    unfinished = call[OPEN].where("uid", executor.uid)
    if len(unfinished) >= OPEN_PER_AGENT:
        # A client that never reports outcomes is not stopped: its backlog leaves the list, and stays on record.
        _archive(call, mark(call, next(iter(unfinished.values())), RunState.UNCERTAIN))
    run = Run(
        run=secrets.token_hex(8),
        agent=executor.name,
        uid=executor.uid,
        tool=deed.label,
        digest=deed.digest,
        classes=deed.classes,
        state=RunState.RUNNING,
        reason=decision.reason,
        rule=decision.rule,
        began_at=call.now,
        deadline=call.now + timedelta(seconds=timeout_s or live_policy(call).settings.action_timeout_s),
        **fields,
    )
    call[OPEN].put(run.run, run)
    return run


def find(call: Call, run: str) -> Run | None:
    return call[OPEN].get(run) or call[PAST].get(run)


def in_flight(call: Call, uid: str) -> list[Run]:
    """An agent's actions that have no outcome yet. They outlive the agent."""
    return list(call[OPEN].where("uid", uid).values())


def mark(call: Call, run: Run, state: RunState) -> Run:
    """Move an unfinished action to `pending` or `uncertain`. One that is uncertain stays so until it is settled."""
    if run.state not in (state, RunState.UNCERTAIN):
        run = replace(run, state=state)
        call[OPEN].put(run.run, run)
        call.audit(op=f"action.{state}", outcome=str(state), id=None, to=run.agent, ref=run.run, digest=run.digest)
    return run


def end(call: Call, run: Run, state: RunState, note: str | None = None) -> None:
    _archive(call, replace(run, state=state, ended_at=call.now, ended_by=call.caller.name, note=note, marks=()))


def _archive(call: Call, run: Run) -> None:
    call[OPEN].delete(run.run)
    call[PAST].put(run.run, run, ttl_s=KEPT.total_seconds())


@when_due(OPEN)
def _overdue(call: Call, run: Run) -> None:
    if run.state is RunState.UNCERTAIN:
        _archive(call, run)
    else:
        mark(call, run, RunState.UNCERTAIN)


@ON_REMOVED.add
def _orphan(call: Call, member: Member) -> None:
    for run in in_flight(call, member.uid):
        if run.state is RunState.RUNNING:
            mark(call, run, RunState.UNCERTAIN)
