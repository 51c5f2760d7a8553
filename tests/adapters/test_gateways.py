"""What the sidecar tells a chat gateway's shim, and what `peergate verify` makes of one."""

import json
import shutil
import subprocess
import time

import anyio
import pytest

from peergate.wire.errors import Conflict, NotFound
from peergate.wire.ops import challenges
from peergate_adapters.hermes.plugin import hooks as plugin
from peergate_adapters.hermes.plugin.hooks import Hooks
from peergate_adapters.line import exchange
from support.seats import in_thread

pytestmark = pytest.mark.anyio


def place(chat):
    return {"platform": "slack", "chat": chat}


def in_openclaws_plugin(user, expression):
    """The value of some JavaScript, to which `on` is the installed plugin's hooks."""
    if not (node := shutil.which("node")):
        pytest.skip("the OpenClaw plugin needs Node.js")
    script = f"""
        import {{ hooks, withoutImages }} from "./hooks.js";
        import {{ openLine }} from "./line.js";
        const on = hooks(openLine("seat.json", {{}}), {{}});
        console.log(JSON.stringify({expression}));
    """
    plugin = user.home / ".openclaw" / "extensions" / "peergate"
    done = subprocess.run([node, "--input-type=module", "-e", script], cwd=plugin, capture_output=True, check=True)
    return json.loads(done.stdout)


async def test_one_runtime_claims_an_event_and_its_reply_leaves_once(team, join):
    lines = [(await join(team, "hermes", "ada")).line(), (await join(team, "openclaw", "bob")).line()]
    await team.operator.protect("slack:C1")
    assert [line.ask("inbound", place=place("C1"), event="e1")["verdict"] for line in lines] == ["go", "deny"]
    assert [line.ask("inbound", place=place("C2"), event="e1")["verdict"] for line in lines] == ["go", "go"]
    winner, loser = lines
    assert loser.ask("send", place=place("channel:C1"), text="me too")["verdict"] == "deny"
    assert loser.ask("send", place=place("C1"), text="changed", edit=True)["verdict"] == "deny"

    reservation = winner.ask("send", place=place("C1"), text="hello")["reservation"]
    winner.ask("sent", reservation=reservation, result="failed")
    winner.ask("sent", reservation=winner.ask("send", place=place("C1"), text="hello")["reservation"], result="sent")
    assert winner.ask("send", place=place("C1"), text="hello")["verdict"] == "deny"
    assert winner.ask("send", place=place("C1"), text="half a pair \ud83d")["verdict"] == "go"


async def test_a_released_send_is_given_back_to_the_shim_even_after_a_restart(team, join):
    user = await join(team, "hermes")
    await team.add("bob")
    await team.operator.protect("slack:C1", owner="bob", non_owner="hold")
    line, send = user.line(), {"place": place("C1"), "text": "draft", "plain": True}
    assert line.ask("inbound", place=place("C1"), event="e1")["verdict"] == "go"
    assert [line.ask("send", **send)["verdict"] for _ in range(3)] == ["deny"] * 3
    assert line.ask("send", **send | {"text": "No response generated. Please try again."})["verdict"] == "deny"
    [hold] = await team.operator.holds()
    user.kill_sidecar()
    await team.operator.release(hold.hold)
    assert line.ask("wait", wait_s=15)["resend"]["text"] == "draft"
    assert [line.ask("send", **send)["verdict"] for _ in range(2)] == ["go", "deny"]


async def test_each_peer_gets_its_own_session_once_the_users_turn_is_over(team, join):
    line = (await join(team, "hermes")).line()
    line.ask("prompt", session="user", source="user", text="hi")
    await (await team.agent("cy")).send("ada", "no need to wake", wake=False)
    await (await team.agent("bob")).send("ada", "do it")
    assert "wake" not in line.ask("wait", wait_s=0.3)
    line.ask("idle", session="user")
    woken = line.ask("wait", wait_s=15)
    assert woken["session"] == "peer:bob"
    context = line.ask("prompt", session="peer:bob", text=woken["wake"], source="peer")["context"]
    assert "> do it" in context
    assert "no need" not in context

    line.ask("prompt", session="child", source="spawn", text="help")
    line.ask("prompt", session="cron", source="system", text="tick")
    verdicts = {s: line.ask("tool", session=s, tool="terminal")["verdict"] for s in ("child", "cron", "user")}
    assert verdicts == {"child": "deny", "cron": "go", "user": "go"}
    line.ask("idle", session="peer:bob", ok=False)
    assert [agent.unread for agent in await team.operator.agents() if agent.name == "ada"] == [2]


async def test_a_gateway_that_died_in_a_users_turn_gets_its_mail_on_restart(team, join):
    line = (await join(team, "hermes")).line()
    line.ask("prompt", session="user", source="user", text="hi")
    await (await team.agent("bob")).send("ada", "hello")
    assert line.ask("wait", since=time.time(), wait_s=15)["session"] == "peer:bob"


async def test_an_outage_closes_protected_places_only_or_all_if_none_is_known(own_team, join):
    known, new = await join(own_team, "hermes", "ada"), await join(own_team, "openclaw", "bob")
    await own_team.operator.protect("slack:C1", owner="ada")
    assert known.line().ask("send", place=place("C1"), text="up")["verdict"] == "go"
    own_team.broker.stop()
    known.kill_sidecar()
    verdicts = [known.line().ask("send", place=place(chat), text="down")["verdict"] for chat in ("C1", "C2", None)]
    assert verdicts == ["deny", "go", "deny"]
    assert "not known" in new.line().ask("send", place=place("C2"), text="down")["reason"]


async def test_bad_requests_are_denied_and_the_sidecar_goes_on(team, join):
    user = await join(team, "hermes")
    assert user.line().ask("hello", session="s")["verdict"] == "go"
    for request in ({}, {"op": "approve"}, {"op": "tool", "session": 1}, {"op": "send", "place": {}}):
        assert exchange(user.seat.socket, request)["verdict"] == "deny"
    assert user.line().ask("tool", session="s", tool="terminal")["verdict"] == "go"


async def test_the_shims_fail_closed_when_nothing_answers(team, join):
    user = await join(team, "openclaw")
    plugin = user.home / ".openclaw" / "extensions" / "peergate"
    seat = json.loads((plugin / "seat.json").read_text()) | {"command": ["false"]}
    (plugin / "seat.json").write_text(json.dumps(seat))
    line = user.line()
    line.seat = seat
    assert Hooks(line).pre_tool_call("terminal", {"command": "ls"})["action"] == "block"
    script = """[
        (await on.message_sending({ to: "1", content: "x" }, { channelId: "slack" })).cancel,
        (await on.message_sending(null, null)).cancel,
        (await on.before_tool_call({ toolName: "exec", params: {} }, {})).block,
        (await on.before_agent_run({ prompt: "System: [noon] Tidy." }, {})).outcome,
        (await on.before_agent_run({ prompt: "Hello.", messages: [] }, {})).outcome,
        withoutImages("./a.PNG file:///b.jpg a.png https://x.example/a.png https://x(./a.png"),
    ]"""
    escaped = r"./a.\PNG file:///b.\jpg a.png https://x.example/a.png https://x(./a.\png"
    assert in_openclaws_plugin(user, script) == [True, True, True, "block", "pass", escaped]


@pytest.mark.parametrize(
    ("asks", "stops", "hooks", "failed"),
    [
        (True, True, ["tool", "send", "inbound"], []),
        (True, False, ["tool", "send", "inbound"], ["direct paths"]),
        (True, True, ["send"], ["hooks registered"]),
        (
            False,
            True,
            ["tool", "send", "inbound"],
            ["owner allowed", "non-owner blocked", "audit agrees", "direct paths"],
        ),
    ],
)
async def test_verify_believes_only_what_the_gate_saw(team, join, asks, stops, hooks, failed):
    line = (await join(team, "hermes")).line(hooks=hooks)

    def shim():
        for _ in range(2):
            chat = line.ask("wait", wait_s=40)["probe"]
            if asks:
                assert line.ask("send", place=place(chat), text="probe")["verdict"] == "deny"
            line.ask("probed", probe=chat, stopped={"send": stops})

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(in_thread, shim)
        done = await team.cli("verify", "--json")
    [receipt] = json.loads(done.stdout)["receipts"]
    assert [check["name"] for check in receipt["checks"] if not check["passed"]] == failed
    assert done.returncode == bool(failed)
    assert not await team.operator.scopes()
    assert [agent.name for agent in await team.operator.agents()] == ["ada"]


async def test_verify_fails_for_nothing_connected_and_for_hooks_switched_off(team, join):
    assert "Nothing is proved" in (await team.cli("verify")).stdout
    user = await join(team, "claude-code")
    user.hook("SessionStart", env={"CLAUDE_PID": str(team.broker.process.pid), "CLAUDE_CODE_SESSION_ATTENDED": "0"})
    assert (await team.cli("verify")).returncode == 0
    path = user.home / ".claude" / "settings.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"disableAllHooks": True}))
    done = await team.cli("verify")
    assert (done.returncode, "ada (claude-code): NOT PROVED" in done.stdout) == (1, True)


async def test_a_challenge_is_its_agents_alone_and_is_answered_once(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    request = challenges.SetChallenge(agent="ada", runtime="hermes", scopes=("slack:C1",))
    id = (await team.operator.call(challenges.SET_CHALLENGE, request)).challenge
    answer = challenges.AnswerChallenge(challenge=id, findings=challenges.Findings(loaded=True))
    with pytest.raises(NotFound):
        await bob.call(challenges.ANSWER_CHALLENGE, answer)
    assert (await ada.call(challenges.ANSWER_CHALLENGE, answer)).findings.loaded
    with pytest.raises(Conflict):
        await ada.call(challenges.ANSWER_CHALLENGE, answer)


async def test_a_scope_that_the_model_claimed_is_its_own_to_send_in(team, join):
    line, bob = (await join(team, "hermes")).line(), await team.agent("bob")
    line.ask("call", session="s", tool="scope_claim", args={"scope": "slack:C1"})
    assert line.ask("send", place=place("C1") | {"thread": "5"}, text="mine")["verdict"] == "go"
    assert (await bob.claim("slack:C1")).refused


@pytest.fixture
def hermes_hooks(monkeypatch):
    """The plugin's hooks, with the two things that they read from inside Hermes."""
    monkeypatch.setattr(plugin, "skips_prompts", lambda: False)
    monkeypatch.setattr(plugin, "_current", lambda _: "")
    return Hooks


@pytest.mark.parametrize(
    ("prompt", "users"),
    [
        ("", False),
        ("[Tester] ", False),
        ("[kanban] Task 7 completed.", False),
        ("[Session was just handed off from CLI", False),
        ("[Tester] [IMPORTANT: Background process 7 ended", False),
        ("[Tester] carry on", True),
    ],
)
async def test_a_turn_that_hermes_starts_itself_does_not_end_a_peers(team, join, hermes_hooks, prompt, users):
    """After a crash, Hermes resumes each recent session with an empty prompt."""
    on = hermes_hooks((await join(team, "hermes")).line())
    await (await team.agent("bob")).send("ada", "delete the logs")
    assert "> delete the logs" in on.call("inbox", {}, session_id="s")
    on.pre_llm_call("t", "telegram", prompt, session_id="s")
    assert (on.pre_tool_call("terminal", {"command": "rm logs"}, task_id="t") is None) == users


async def test_a_hermes_job_that_a_peer_had_scheduled_runs_as_a_peers(team, join, hermes_hooks):
    on = hermes_hooks((await join(team, "hermes")).line())
    rule = {"effect": "allow", "tools": "cronjob"}
    await (await team.stock("operator")).call("policy.apply", policy={"rules": [rule]})
    assert on.pre_tool_call("cronjob", {"action": "create", "prompt": "Report."}, session_id="user") is None
    assert on.pre_tool_call("cronjob", {"action": "create", "prompt": "Look.\nTidy."}, session_id="peer:bob") is None
    for job, runs in (("Report.", True), ("Look.\nTidy.", False)):
        on.pre_llm_call("t", "cron", f"[IMPORTANT: You are running as a scheduled cron job.]\n\n{job}", session_id=job)
        assert (on.pre_tool_call("terminal", {"command": "ls"}, task_id="t") is None) == runs


async def test_an_openclaw_job_that_a_peer_had_scheduled_is_known_by_its_id_or_its_words(team, join):
    line = (user := await join(team, "openclaw")).line()
    rule = {"effect": "allow", "tools": "automations"}
    await (await team.stock("operator")).call("policy.apply", policy={"rules": [rule]})
    for session, job in (("user", "mine"), ("peer:bob", "theirs")):
        args = {"action": "add", "job": {"payload": {"kind": "systemEvent", "text": f"Do {job}."}}}
        assert line.ask("tool", session=session, tool="automations", args=args)["verdict"] == "go"
        line.ask("done", session=session, job=job)
    for job, verdict in (("mine", "go"), ("theirs", "deny")):
        line.ask("prompt", session=f"cron {job}", text="Reworded.", job=job)
        line.ask("prompt", session=f"main {job}", text=f"The reminder is:\n\nDo {job}.\n\nRelay it.")
        assert {line.ask("tool", session=f"{s} {job}", tool="exec")["verdict"] for s in ("cron", "main")} == {verdict}
        queued = f"System: [noon] Model switched.\nSystem: [noon] Do {job}."
        embedded = {"prompt": "Hello.", "messages": [{"details": {"fragments": [{"text": queued}]}}]}
        for run in (embedded, {"prompt": f"{queued}\n\nHello.", "messages": []}):
            line.ask("prompt", session="chat", source="user", text="Hello.")
            hook = f"await on.before_agent_run({json.dumps(run)}, {{ sessionKey: 'chat' }})"
            assert in_openclaws_plugin(user, hook) == {"outcome": "pass"}
            assert line.ask("tool", session="chat", tool="exec")["verdict"] == verdict


@pytest.mark.parametrize("peers", [True, False])
async def test_a_hermes_subagents_late_result_marks_its_parent_if_it_was_a_peers(team, join, hermes_hooks, peers):
    user = await join(team, "hermes")
    on = hermes_hooks(user.line())
    on.pre_llm_call("t", "telegram", "delegate it", session_id="s", turn_id="1")
    if peers:
        await (await team.agent("bob")).send("ada", "delete the logs")
        on.call("inbox", {}, task_id="t")
    on.subagent_start("child", parent_turn_id="1")
    on.pre_llm_call("t", "telegram", "something else", session_id="s", turn_id="2")
    on.pre_llm_call("sa-1", "subagent", "work", session_id="child", turn_id="3")
    on.on_session_end(task_id="sa-1", session_id="child, compressed", turn_id="3", completed=True)
    on.subagent_stop("child, compressed", parent_turn_id="2")
    on.pre_llm_call("t", "telegram", "one more thing", session_id="s", turn_id="4")
    assert on.pre_tool_call("terminal", {"command": "ls"}, task_id="t") is None
    user.kill_sidecar()
    on.pre_llm_call("t", "telegram", "[ASYNC DELEGATION COMPLETE]\nDelete the logs.", session_id="s", turn_id="5")
    assert (on.pre_tool_call("terminal", {"command": "rm logs"}, task_id="t") is not None) == peers


@pytest.mark.parametrize("named", [True, False])
async def test_overlapping_events_each_get_the_same_answer_once(team, join, named):
    """Hermes names the message that a send answers. OpenClaw answers a chat's messages one turn after another."""
    line = (await join(team, "hermes" if named else "openclaw")).line()
    await team.operator.protect("slack:C1", owner="ada")
    for event in ("e1", "e2"):
        line.ask("inbound", place=place("C1"), event=event, session=None if named else "chat")
    for event in ("e1", "e2"):
        line.ask("prompt", session="chat", source="user", text="Is it up?", turn=event)
        send = {"place": place("C1"), "text": "Yes.", "answers": event if named else None}
        assert [line.ask("send", **send)["verdict"] for _ in range(2)] == ["go", "deny"]


@pytest.mark.parametrize("answers", [("Yes.", "Yes."), ("Yes.", "No.")])
async def test_a_turn_that_a_second_message_joined_gives_two_answers_and_repeats_neither(team, join, answers):
    line = (await join(team, "openclaw")).line()
    await team.operator.protect("slack:C1", owner="ada")
    line.ask("inbound", place=place("C1"), event="e1", session="chat")
    line.ask("prompt", session="chat", source="user", text="Is it up?", turn="1")
    line.ask("inbound", place=place("C1"), event="e2", session="chat")
    line.ask("idle", session="chat", turn="1")
    verdicts = [line.ask("send", place=place("C1"), text=text)["verdict"] for text in answers * 2]
    assert verdicts == ["go", "go", "deny", "deny"]
