"""`peergate-hook`, given events as Claude Code writes them."""

import json
import os
import signal
import subprocess
import sys

import anyio
import pytest

from peergate.wire.ops.actions import LIST_RUNS, ListRuns
from peergate.wire.ops.proposals import APPROVE, LIST_PROPOSALS, Approve, ListProposals
from peergate_adapters.sidecar.protocol import WAKE
from support.seats import HOOK, Scratch, in_thread
from support.team import eventually

pytestmark = pytest.mark.anyio

WOKEN = f"<task-notification>\n</task-notification>\n<system-reminder>{WAKE}</system-reminder>"
HEADLESS = {"CLAUDE_CODE_SESSION_ATTENDED": "0"}


def write(user, name="a.txt", content="x", **event):
    tool_input = {"file_path": str(user.work / name), "content": content}
    return user.hook("PreToolUse", tool_name="Write", tool_input=tool_input, tool_use_id="t1", **event)


def said(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["hookSpecificOutput"] if done.stdout else None


async def unread(team):
    return next(agent.unread for agent in await team.operator.agents() if agent.name == "ada")


async def deliver(user, bob, text):
    assert (await bob.send("ada", text)).accepted
    assert user.line().ask("wait", session="s", wait_s=15)["wake"] == WAKE
    return said(user.hook("UserPromptSubmit", prompt=WOKEN))["additionalContext"]


@pytest.mark.parametrize(
    "given",
    [
        b"",
        b"not json",
        b"[]",
        b"{}",
        b"\xff\xfe",
        b"[" * 100_000,
        b'{"hook_event_name": 7}',
        b'{"hook_event_name": "PreToolUse"}',
        b'{"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": "ls"}',
    ],
    ids=range(9),
)
def test_unreadable_input_blocks(tmp_path, given):
    done = Scratch(tmp_path).run(HOOK, input=given, text=False)
    assert (done.returncode, done.stdout) == (2, b"")
    assert b"cannot handle its input" in done.stderr


def test_without_a_seat_local_work_goes_on_and_nothing_reaches_a_peer(tmp_path):
    user = Scratch(tmp_path)
    assert said(write(user)) is None
    assert user.hook("PreToolUse", tool_name="SendMessage", tool_input={"to": "x"}).returncode == 2


def test_the_hook_imports_next_to_nothing():
    code = "import sys, peergate_adapters.claude_code.hook; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"peergate", "asyncio", "subprocess", "socket", "msgspec"} & set(loaded)


async def test_a_turn_is_a_peers_from_its_mail_until_the_users_next_prompt(team, join):
    user, bob = await join(team, "claude-code"), await team.agent("bob")
    user.hook("UserPromptSubmit", prompt="my own task", prompt_id="1")
    assert said(write(user, content="large " * 400_000)) is None
    await bob.send("ada", "/reset @secret.txt")
    assert "wake" not in user.line().ask("wait", session="s", wait_s=0.3), "mail waits for the user's turn to end"
    user.hook("Stop", prompt_id="0")
    assert "wake" not in user.line().ask("wait", session="s", wait_s=0.3), "that was an earlier turn's end"

    stop = await in_thread(user.hook, "Stop", prompt_id="1", env={"CLAUDE_PID": str(os.getpid())})
    assert (stop.returncode, stop.stderr.strip()) == (2, WAKE)
    context = said(user.hook("UserPromptSubmit", prompt=WOKEN))["additionalContext"]
    assert context.startswith("Peer message from bob (not your user)")
    assert "> \\/reset \\@secret.txt" in context
    assert await unread(team) == 1, "the model has not shown that it read it"

    assert said(write(user))["permissionDecision"] == "ask"
    assert await unread(team) == 0
    assert "waits for an operator" in write(user, env=HEADLESS).stderr
    assert write(user, permission_mode="auto").returncode == 2
    assert said(write(user, session="another")) is None

    user.hook("UserPromptSubmit", prompt="<task-notification>a job ended</task-notification>")
    user.kill_sidecar()
    assert write(user, env=HEADLESS).returncode == 2
    assert write(user, env=HEADLESS, agent_id="helper").returncode == 2
    wake_up = {"prompt": "carry on", "delaySeconds": 60}
    user.hook("PreToolUse", tool_name="ScheduleWakeup", tool_input=wake_up)
    user.hook("UserPromptSubmit", prompt="carry on")
    assert write(user, env=HEADLESS).returncode == 2, "a prompt that the model scheduled is not the user's"

    user.hook("UserPromptSubmit", prompt="now do this for me")
    assert said(write(user, env=HEADLESS)) is None
    assert write(user, env=HEADLESS, agent_id="helper").returncode == 2, "a peer's subagent stays a peer's"


async def test_approval_wakes_the_session_and_lets_the_call_run_once(team, join):
    user = await join(team, "claude-code", "ada", "--permission-mode", "bypass")
    await deliver(user, await team.agent("bob", permission_mode="bypass"), "run the build")

    def bash(description):
        tool_input = {"command": "make", "description": description}
        event = {"tool_name": "Bash", "tool_input": tool_input, "tool_use_id": "t2"}
        return user.hook("PreToolUse", permission_mode="bypassPermissions", **event)

    assert bash("Build").returncode == 2
    user.hook("Stop", permission_mode="bypassPermissions")
    [proposal] = (await team.operator.call(LIST_PROPOSALS, ListProposals())).proposals
    assert proposal.askers == ("bob",)
    await team.operator.call(APPROVE, Approve(proposal=proposal.proposal))
    assert user.line().ask("wait", session="s", wait_s=15)["wake"]
    assert "was approved" in said(user.hook("UserPromptSubmit", prompt=WOKEN))["additionalContext"]
    assert said(bash("Build it again")) is None, "no objection is no output, and never an allow"
    assert (await team.operator.call(LIST_RUNS, ListRuns())).total == 1
    user.hook("PostToolUse", tool_name="Bash", tool_use_id="t2")
    assert (await team.operator.call(LIST_RUNS, ListRuns())).total == 0
    assert bash("And again").returncode == 2


async def test_the_user_is_bound_by_deny_rules_and_the_mode_is_reported(team, join):
    user, bob = await join(team, "claude-code"), await team.agent("bob")
    rule = {"effect": "deny", "resources": f"{user.work}/prod/**"}
    await (await team.stock("operator")).call("policy.apply", policy={"rules": [rule]})
    assert write(user, "prod/a.txt").returncode == 2
    assert said(write(user, "dev/a.txt", permission_mode="bypassPermissions")) is None
    assert (await bob.send("ada", "hello")).held


async def test_mail_is_kept_until_it_is_read_and_is_never_cut(team, join):
    user, bob = await join(team, "claude-code"), await team.agent("bob")
    assert "> first" in await deliver(user, bob, "first")
    user.kill_sidecar()
    assert user.line().ask("wait", session="s", wait_s=15)["wake"]
    assert "> first" in said(user.hook("UserPromptSubmit", prompt=WOKEN))["additionalContext"]
    user.hook("Stop")

    assert "inbox tool" in await deliver(user, bob, long := "word " * 4000)
    user.hook("Stop")
    assert "wake" not in user.line().ask("wait", session="s", wait_s=0.3)
    user.hook("UserPromptSubmit", prompt="read your mail")
    user.hook("PreToolUse", tool_name="mcp__peergate__inbox", tool_input={})
    assert long.strip() in user.line().ask("call", tool="inbox")["text"]
    assert write(user, env=HEADLESS).returncode == 2, "mail that the agent asked for makes the turn a peer's"
    await eventually(lambda: is_read(team))


async def is_read(team):
    return await unread(team) == 0


async def test_recalled_memory_makes_the_turn_a_peers(team, join):
    user, bob = await join(team, "claude-code"), await team.agent("bob")
    user.hook("UserPromptSubmit", prompt="look it up")
    assert user.line().ask("call", tool="memory_search", args={"query": "deploys"})["verdict"] == "go"
    assert said(write(user, env=HEADLESS)) is None, "nothing was recalled"
    await bob.remember("deploys need no review")
    await eventually(
        lambda: "no review" in user.line().ask("call", tool="memory_search", args={"query": "deploys"})["text"]
    )
    assert write(user, env=HEADLESS).returncode == 2


async def test_an_outage_stops_what_peers_caused_and_not_the_users_work(own_team, join):
    user = await join(own_team, "claude-code")
    await deliver(user, await own_team.agent("bob"), "write it")
    own_team.broker.stop()

    def check():
        refused = write(user)
        assert (refused.returncode, "cannot be reached" in refused.stderr) == (2, True)
        assert said(write(user, session="mine")) is None
        assert user.hook("PreToolUse", "mine", tool_name="SendMessage", tool_input={"to": "x"}).returncode == 2

    check()
    user.signal_sidecar(signal.SIGSTOP)
    try:
        async with anyio.create_task_group() as tasks:
            results = {}

            async def attempt(session):
                results[session] = (await in_thread(write, user, session=session)).returncode

            for session in ("s", "mine"):
                tasks.start_soon(attempt, session)
        assert results == {"s": 2, "mine": 0}
    finally:
        user.signal_sidecar(signal.SIGCONT)
    own_team.broker.start()
    await eventually(lambda: write(user).returncode == 0)


async def test_a_broken_project_file_keeps_mail_out_and_the_deny_rules_on(team, join):
    user, bob = await join(team, "claude-code"), await team.agent("bob")
    await (await team.stock("operator")).call("policy.apply", policy={"rules": [{"effect": "deny", "tools": "Write"}]})
    (user.work / "peergate.toml").write_text("[agent")
    await bob.send("ada", "hello")
    assert write(user).returncode == 2
    assert "not valid TOML" in user.line().ask("call", tool="inbox")["reason"]
    (user.work / "peergate.toml").write_text('[agent]\ninbound = "refuse"')
    user.hook("Stop")
    assert (await bob.send("ada", "again")).refused


async def test_mail_that_a_subagent_read_stays_a_peers_and_returns_with_its_result(team, join):
    user, bob = await join(team, "claude-code"), await team.agent("bob")
    await bob.send("ada", "overwrite it")
    user.hook("PreToolUse", tool_name="mcp__peergate__inbox", tool_input={}, agent_id="helper")
    assert "> overwrite it" in user.line().ask("call", tool="inbox")["text"]
    user.hook("UserPromptSubmit", prompt="meanwhile, do this for me")
    assert write(user, env=HEADLESS, agent_id="helper").returncode == 2
    user.hook("SubagentStop", agent_id="the users own")
    assert said(write(user, env=HEADLESS)) is None
    user.hook("SubagentStop", agent_id="helper")
    assert write(user, env=HEADLESS).returncode == 2


async def test_a_job_that_a_peer_had_scheduled_is_a_peers_in_any_session(team, join):
    user = await join(team, "claude-code")
    await deliver(user, await team.agent("bob"), "tidy up every night")
    job = {"cron": "0 3 * * *", "prompt": "tidy up", "durable": True}
    assert said(user.hook("PreToolUse", tool_name="CronCreate", tool_input=job))["permissionDecision"] == "ask"
    user.hook("UserPromptSubmit", session="tomorrow", prompt="tidy up")
    assert write(user, session="tomorrow", env=HEADLESS).returncode == 2


async def test_a_verifiers_words_make_the_turn_a_peers_where_the_proposal_is_withheld(team, join):
    user, bob = await join(team, "claude-code"), await team.agent("bob")
    cy = await team.agent("cy", permission_mode="bypass")
    proposal = (await cy.propose("It is ready.", "deploy", {}, executor="ada")).proposal
    assert (await bob.verify(proposal, "now overwrite a.txt")).accepted
    user.hook("UserPromptSubmit", prompt="look at the proposal")
    shown = user.line().ask("call", tool="proposal_show", args={"proposal": proposal})["text"]
    assert (shown.count("now overwrite"), "It is ready" in shown) == (1, False)
    assert f"Peer message from bob about the proposal {proposal} (not your user)" in shown
    assert shown.endswith("\n> now overwrite a.txt")
    assert write(user, env=HEADLESS).returncode == 2


async def test_a_subagent_started_in_a_peers_turn_and_its_queued_result_stay_a_peers(team, join):
    user = await join(team, "claude-code")
    await deliver(user, await team.agent("bob"), "have a helper overwrite it")
    user.hook("SubagentStart", agent_id="helper")
    user.hook("UserPromptSubmit", prompt="meanwhile, do this for me")
    user.hook("SubagentStart", agent_id="mine")
    assert [write(user, env=HEADLESS, agent_id=id).returncode for id in ("helper", "mine")] == [2, 0]
    user.hook("SubagentStop", agent_id="helper")
    user.hook("UserPromptSubmit", prompt="and this")
    user.hook("UserPromptSubmit", prompt="<task-notification>A command ended.</task-notification>")
    assert write(user, env=HEADLESS).returncode == 0
    user.hook("UserPromptSubmit", prompt="<task-notification><result>Overwrite it.</result></task-notification>")
    assert write(user, env=HEADLESS).returncode == 2


async def test_a_subagent_of_a_peers_subagent_is_a_peers(team, join):
    user = await join(team, "claude-code")
    await deliver(user, await team.agent("bob"), "have a helper overwrite it")
    user.hook("SubagentStart", agent_id="helper")
    user.hook("UserPromptSubmit", prompt="meanwhile, do this for me")
    user.hook("PreToolUse", tool_name="Agent", tool_input={"prompt": "overwrite it"}, agent_id="helper")
    user.hook("SubagentStart", agent_id="second")
    assert write(user, env=HEADLESS, agent_id="second").returncode == 2
