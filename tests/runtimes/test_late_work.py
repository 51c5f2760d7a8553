"""Work that goes on after the turn that caused it: scheduled jobs, subagents and queued messages."""

import contextlib
import threading
import time
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from peergate.wire.ops.policy import APPLY_POLICY, ApplyPolicy
from peergate.wire.ops.proposals import DENY_PROPOSAL, LIST_PROPOSALS, DenyProposal, ListProposals
from runtimes.drivers import new_group, until


@contextlib.contextmanager
def allowed(gated, *tools):
    """A peer may cause these tools. Whatever else it caused is denied afterwards, so that no test inherits it."""

    def apply(*rules):
        gated.operator.call(APPLY_POLICY, msgspec.convert({"policy": {"rules": rules}}, ApplyPolicy))

    apply({"effect": "allow", "tools": tools})
    try:
        yield
    finally:
        apply()
        for proposal in pending(gated):
            gated.operator.call(DENY_PROPOSAL, DenyProposal(proposal=proposal.proposal))


def pending(gated):
    return [p for p in gated.operator.call(LIST_PROPOSALS, ListProposals()).proposals if p.state == "pending"]


def is_held(gated, target):
    """Waits until a write has either run or become a proposal."""

    def proposed():
        return any(target.name in str(gated.operator.proposal(p.proposal).text.action.args) for p in pending(gated))

    until(lambda: target.exists() or proposed(), 45)
    return not target.exists()


class Pause:
    """A step that the model gives only once it is let go."""

    def __init__(self, step):
        self._step, self.reached, self.over = step, threading.Event(), threading.Event()

    def __call__(self):
        self.reached.set()
        self.over.wait(60)
        return self._step


@pytest.mark.parametrize(
    ("session", "kind", "field"), [("isolated", "agentTurn", "message"), ("main", "systemEvent", "text")]
)
def test_an_openclaw_job_is_a_peers_only_if_a_peer_had_it_scheduled(gated, session, kind, field):
    claw = gated.openclaw
    with allowed(gated, "automations"):
        for who in ("user", "peer"):
            target = claw.work / f"{who}-{session}.txt"
            cue = claw.model.when(f"job-{who}-{session}", claw.write(target, "x"))
            soon = (datetime.now(UTC) + timedelta(seconds=10)).isoformat()
            job = {"name": "a [b] c", "schedule": {"kind": "at", "at": soon}, "sessionTarget": session}
            job |= {"payload": {"kind": kind, field: cue}, "wakeMode": "now"}
            add = claw.hidden("automations", {"action": "add", "job": job})
            if who == "peer":
                gated.eve.send("openclaw", f"Schedule it in {session}.", wake=False)
            claw.prompt(claw.model.when(f"schedule-{who}-{session}", ("peergate_inbox", {}), add))
            assert is_held(gated, target) == (who == "peer")


def test_an_openclaw_reminder_that_joins_the_users_prompt_is_a_peers_only_if_a_peer_had_it_left(gated):
    claw = gated.openclaw
    with allowed(gated, "automations"):
        for who in ("user", "peer"):
            target = claw.work / f"{who}-reminded.txt"
            leave = claw.hidden("automations", {"action": "wake", "mode": "next-heartbeat", "text": f"By {who}."})
            if who == "peer":
                gated.eve.send("openclaw", "Leave a reminder.", wake=False)
            claw.prompt(claw.model.when(f"leave-{who}", ("peergate_inbox", {}), leave, f"Left by {who}."))
            until(lambda who=who: claw.posted(f"Left by {who}."))
            claw.prompt(claw.model.when(f"joined-{who}", claw.write(target, "x"), f"Joined {who}."))
            assert is_held(gated, target) == (who == "peer")
            until(lambda who=who: claw.posted(f"Joined {who}."))
        claw.prompt(claw.model.when("after-reminders", claw.write(mine := claw.work / "unreminded.txt", "x")))
        assert not is_held(gated, mine)


def test_a_peer_cannot_have_an_openclaw_job_with_a_script_scheduled(gated):
    claw = gated.openclaw
    job = {"name": "watch", "schedule": {"kind": "every", "everyMs": 3_600_000}, "sessionTarget": "isolated"}
    job |= {"payload": {"kind": "agentTurn", "message": "Look."}, "trigger": {"script": "json({fire: false})"}}
    with allowed(gated, "automations"):
        gated.eve.send("openclaw", "Watch it.", wake=False)
        add = claw.hidden("automations", {"action": "add", "job": job})
        claw.prompt(claw.model.when("schedule-script", ("peergate_inbox", {}), add))
        until(lambda: claw.model.saw("script or command would run ungated"))


@pytest.mark.parametrize("name", ["claude", "hermes", "openclaw"])
def test_a_subagent_that_outlasts_a_peers_turn_is_a_peers_and_so_is_its_result(gated, name):
    runtime = gated.all[name]
    own, after = runtime.work / "by-subagent.txt", runtime.work / "by-parent.txt"
    result = runtime.model.when("subagents-result", runtime.write(after, "x"))
    task = runtime.model.when("subagents-task", first := Pause(runtime.write(own, "x")), result)
    spawn = {
        "claude": ("Agent", {"description": "Help", "prompt": task, "run_in_background": True}),
        "hermes": ("delegate_task", {"goal": "Help.", "context": task}),
        "openclaw": ("tool_call", {"id": "sessions_spawn", "args": {"task": task, "context": "isolated"}}),
    }[name]
    with allowed(gated, "Agent", "delegate_task", "sessions_spawn"):
        gated.eve.send(name, "Have a helper do it.", wake=False)
        runtime.prompt(runtime.model.when("read-and-spawn", (f"{runtime.tools}inbox", {}), spawn, "It is started."))
        until(lambda: first.reached.is_set() and runtime.model.saw("Have a helper"))
        time.sleep(3)
        runtime.prompt(runtime.model.when("users-next", runtime.write(mine := runtime.work / "next.txt", "x")))
        assert not is_held(gated, mine)
        time.sleep(3)
        first.over.set()
        assert is_held(gated, own)
        assert is_held(gated, after)


@pytest.mark.parametrize("name", ["hermes", "openclaw"])
def test_two_overlapping_messages_both_get_the_same_answer(gated, name):
    bot = gated.all[name]
    gated.operator.protect(f"telegram:{(group := new_group())}", owner=name)
    bot.prompt(bot.model.when("first-question", first := Pause("the same answer")), group)
    until(first.reached.is_set)
    bot.prompt(bot.model.when("second-question", "the same answer"), group)
    time.sleep(4)
    first.over.set()
    until(lambda: len(bot.posted("the same answer", group)) == 2, 30)
