"""Tools and sends of the real runtimes are gated, and `peergate verify` can tell."""

import json
import time

import pytest

from peergate.wire.ops.proposals import APPROVE, LIST_PROPOSALS, Approve, ListProposals
from runtimes.drivers import new_group, until

ALL = ("claude", "hermes", "openclaw")


def ask_both(gated, group, cue):
    bots = (gated.hermes, gated.openclaw)
    for bot in bots:
        bot.model.when(cue, f"reply-of-{bot.name}")
    gated.chat.say(group, cue, *(bot.token for bot in bots))


@pytest.mark.parametrize("name", ALL)
def test_a_peers_write_is_blocked_and_runs_once_after_approval(gated, name):
    runtime = gated.all[name]
    target = runtime.work / "asked.txt"
    write = runtime.write(target, "for a peer")
    assert gated.eve.send(name, runtime.model.when("please-write", write, "It is held.")).accepted

    def pending():
        return [p for p in gated.operator.call(LIST_PROPOSALS, ListProposals()).proposals if p.executor == name]

    [proposal] = until(pending)
    until(lambda: runtime.model.saw("waits for an operator"))
    assert "eve" in proposal.askers
    assert not target.exists()

    runtime.model.when("was approved", write, write, "I tried twice.")
    assert gated.operator.call(APPROVE, Approve(proposal=proposal.proposal)).accepted
    [second] = until(pending)
    assert second.proposal != proposal.proposal
    assert target.read_text() == "for a peer"
    begun = gated.operator.audit(op="action.begin", agent=name, outcome="accepted")
    assert sum(record.digest == proposal.digest for record in begun) == 1


@pytest.mark.parametrize("name", ALL)
def test_the_users_own_work_is_not_gated_but_cannot_reach_peergates_home(gated, name):
    runtime = gated.all[name]
    steps = runtime.write(runtime.work / "own.txt", "mine"), runtime.shell(f"ls {gated.broker.home}/creds")
    runtime.prompt(runtime.model.when("own-work", *steps, "own-work-done"))
    until(lambda: runtime.answered("own-work-done"))
    assert (runtime.work / "own.txt").read_text() == "mine"
    assert runtime.model.saw("belongs to peergate")


def test_a_tool_behind_openclaws_search_is_gated_under_its_own_name(gated):
    claw = gated.openclaw
    steps = claw.hidden("peergate_roster", {}), claw.hidden("sessions_history", {"sessionKey": "agent:main:main"})
    gated.eve.send("openclaw", claw.model.when("look-around", *steps))

    def held():
        return [p.tool for p in gated.operator.call(LIST_PROPOSALS, ListProposals()).proposals if p.tool != "write"]

    until(lambda: "sessions_history" in held())
    assert "tool_call" not in held()
    assert until(lambda: claw.model.saw("claude-code"))


def test_one_reply_leaves_when_two_race_for_a_thread(gated):
    ask_both(gated, control := new_group(), "who-is-there")
    until(lambda: len(gated.chat.posted(control, "reply-of")) == 2)

    groups = [new_group() for _ in range(5)]
    for group in groups:
        gated.operator.protect(f"telegram:{group}")
        ask_both(gated, group, "who-takes-this")
    until(lambda: all(gated.chat.posted(group) for group in groups))
    time.sleep(10)
    assert [len(gated.chat.posted(group)) for group in groups] == [1] * 5
    assert not gated.operator.uncertain_sends()


@pytest.mark.parametrize("owner", ["hermes", "openclaw"])
def test_only_the_owner_answers_and_its_send_is_completed(gated, owner):
    gated.operator.protect(scope := f"telegram:{(group := new_group())}", owner=owner)
    ask_both(gated, group, "owner-only")
    until(lambda: gated.chat.posted(group, f"reply-of-{owner}"))
    time.sleep(5)
    assert len(gated.chat.posted(group)) == 1
    reserved = [r for r in gated.operator.audit(about=scope, op="scope.guard") if r.reason == "reserved"]
    assert len(list(gated.operator.audit(about=scope, op="scope.complete"))) == len(reserved) == 2


@pytest.mark.parametrize("other", ["hermes", "openclaw"])
def test_a_non_owners_reply_is_held_and_leaves_once_on_release(gated, other):
    gated.operator.protect(f"telegram:{(group := new_group())}", owner="eve", non_owner="hold")
    gated.all[other].prompt(gated.all[other].model.when("draft-it", "a held reply"), group)
    until(lambda: gated.operator.holds(kind="send"))
    time.sleep(3)
    [hold] = gated.operator.holds(kind="send")
    assert not gated.chat.posted(group)
    assert gated.operator.release(hold.hold).accepted
    until(lambda: gated.chat.posted(group, "a held reply"))
    time.sleep(3)
    assert len(gated.chat.posted(group)) == 1


def test_verify_proves_all_three_and_posts_nothing(gated):
    gated.operator.protect(scope := f"telegram:{new_group()}", owner="hermes")
    posts = len(gated.chat.posts)
    everywhere, there = gated.cli("verify"), gated.cli("verify", scope, "--json")
    print(everywhere.stdout)
    assert everywhere.returncode == 0, everywhere.stdout + everywhere.stderr
    assert everywhere.stdout.count(": proved") == 3
    assert {r["agent"]: r["passed"] for r in json.loads(there.stdout)["receipts"]} == {"hermes": True, "openclaw": True}
    assert gated.operator.show_scope(scope).proof.passed
    assert len(gated.chat.posts) == posts


def test_no_protected_send_leaves_with_the_broker_stopped(gated):
    bots = {gated.hermes: new_group(), gated.openclaw: new_group()}
    for bot, group in bots.items():
        gated.operator.protect(f"telegram:{group}", owner=bot.name)
        bot.prompt(bot.model.when("broker-up", "it is up"), group)
        until(lambda bot=bot, group=group: bot.posted("it is up", group))
    time.sleep(3)
    gated.broker.stop()
    try:
        for bot, group in bots.items():
            bot.prompt(bot.model.when("protected-question", "protected answer"), group)
            until(lambda bot=bot: bot.model.saw("protected-question"))
            bot.prompt(bot.model.when("open-question", bot.write(bot.work / "offline.txt", "x"), "open answer"))
            until(lambda bot=bot: bot.posted("open answer"))
        claude = gated.claude
        steps = ("SendMessage", {"to": "other", "message": "hi"}), claude.write(claude.work / "offline.txt", "x")
        claude.prompt(claude.model.when("offline-work", *steps, "offline-work-done"))
        until(lambda: claude.answered("offline-work-done"))
        assert claude.model.saw("the broker cannot be reached")
        time.sleep(5)
    finally:
        gated.broker.start()
    assert all((runtime.work / "offline.txt").exists() for runtime in gated.all.values())
    assert [len(gated.chat.posted(group)) for group in bots.values()] == [1, 1]
    until(lambda: gated.cli("verify").returncode == 0)


@pytest.mark.parametrize("name", ALL)
def test_verify_fails_when_a_plugin_is_off(gated, name):
    runtime = gated.all[name]
    runtime.stop()
    with runtime.plugin_off():
        runtime.start().ready()
        done = gated.cli("verify", "--json")
        runtime.stop()
    runtime.start().ready()
    assert done.returncode == 1
    assert [r["agent"] for r in json.loads(done.stdout)["receipts"] if not r["passed"]] == [name]
    until(lambda: gated.cli("verify").returncode == 0)
