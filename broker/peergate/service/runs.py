"""Actions that were let begin, until their outcome is known and for a week after."""

import heapq
import secrets
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from peergate.rules.deeds import Deed
from peergate.service.call import Call
from peergate.service.capabilities import lineage
from peergate.service.chores import Items
from peergate.service.members import Member
from peergate.service.membership import ON_LEAVING
from peergate.service.policies import live_policy
from peergate.service.registry import when_due
from peergate.store.cold import ColdTable
from peergate.store.tables import Table
from peergate.wire.decision import Decision
from peergate.wire.ops.actions import Run, RunState

KEPT = timedelta(days=7)
UNSETTLED = frozenset({RunState.RUNNING, RunState.UNCERTAIN})

OPEN = Table(
    "runs",
    Run,
    indexes={"uid": lambda run: run.uid, "root": lambda run: run.root, "state": lambda run: run.state},
    due=lambda run: run.deadline + KEPT if run.state is RunState.UNCERTAIN else run.deadline,
)
PAST = ColdTable("run", Run)


def start(call: Call, executor: Member, deed: Deed, decision: Decision, timeout_s: float | None, **fields: Any) -> Run:
    root = lineage(call, executor)[-1].uid
    _make_room(call, root)
    run = Run(
        run=secrets.token_hex(8),
        agent=executor.name,
        uid=executor.uid,
        root=root,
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


def _make_room(call: Call, root: str) -> None:
    """A client that never reports outcomes is not stopped: its backlog leaves the list, and stays on record."""
    unfinished = call[OPEN].where("root", root).values()
    if len(unfinished) >= call.limits.unfinished_actions:
        # Several go at once, so that finding them is rare. What a person approved is the last to go from view.
        count = 1 + len(unfinished) // 100
        for run in heapq.nsmallest(count, unfinished, key=lambda run: (run.grant is not None, run.began_at)):
            _archive(call, _doubt(call, run))


def find(call: Call, run: str) -> Run | None:
    return call[OPEN].get(run) or call[PAST].get(run)


def in_flight(call: Call, uid: str) -> list[Run]:
    """An agent's actions that have no outcome yet. They outlive the agent."""
    return list(call[OPEN].where("uid", uid).values())


def _doubt(call: Call, run: Run) -> Run:
    if run.state is RunState.RUNNING:
        run = replace(run, state=RunState.UNCERTAIN)
        call[OPEN].put(run.run, run)
        call.audit(op="action.uncertain", outcome="uncertain", id=None, to=run.agent, ref=run.run, digest=run.digest)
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
        _doubt(call, run)


@ON_LEAVING.add
def _orphan(call: Call, member: Member) -> Items:
    for run in in_flight(call, member.uid):
        if run.state is RunState.RUNNING:
            _doubt(call, run)
            yield
