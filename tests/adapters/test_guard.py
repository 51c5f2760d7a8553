"""What no tool may touch, and the ordinary work that must still go through."""

import pytest

from peergate_adapters.sidecar.guard import Guard
from peergate_adapters.sidecar.protocol import Place
from peergate_adapters.sidecar.sends import scope_of


@pytest.fixture
def objection(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    home, work = tmp_path / ".local" / "App Data" / "peergate", tmp_path / "work"
    for folder in (home, work, tmp_path / ".claude"):
        folder.mkdir(parents=True)
    (settings := tmp_path / ".claude" / "settings.json").touch()
    (work / "link").symlink_to(home)
    guard = Guard([str(home), str(settings)], str(home))
    return lambda tool, peer=False, **args: guard.objection(tool, args, str(work), peer=peer)


@pytest.mark.parametrize(
    "command",
    [
        "peergate hold release abc",
        "sudo /opt/bin/peergate proposal approve abc",
        "bash -c 'python -m peergate inbound set ada accept'",
        'peer"gate" freeze --tenant',
        "./dev hold release abc",
        "echo '{}' | peergate-hook",
        'cat "$HOME/.local/App Data/peergate/url"',
        "cat ~/.local/App\\ Data/peergate/url",
        "cat link/creds/main/operator.creds",
        "cat ../.local/*/peer*/url",
        "cd ~/.claude && rm settings.json",
        "echo x>~/.claude/settings.json",
        "rm ~/.claude/*",
        "rm -rf ~/.claude",
        "openclaw plugins disable peergate",
        "claude mcp remove peergate",
        "HERMES_SAFE_MODE=1 hermes send hi",
        "openclaw message poll --target 1",
    ],
)
def test_a_command_is_denied(objection, command):
    assert objection("Bash", command=command)


@pytest.mark.parametrize(
    "command",
    [
        "pip install peergate",
        "grep -r peergate docs/",
        "cd peergate && git status",
        "python -c 'import peergate\nmemory = 1'",
        "cat ~/.claude/CLAUDE.md",
        "ls ~ ~/* ~/.local ~/.claude",
        "rm -rf build; ls ~",
        "./dev test",
        "curl https://example.com/a?b=[1]",
    ],
)
def test_ordinary_commands_go_on(objection, command):
    assert objection("Bash", command=command) is None


def test_paths_are_followed_and_content_is_not_mistaken_for_them(objection):
    assert objection("Read", file_path="link/url")
    assert objection("write_file", path="~/.claude/../.claude/settings.json")
    assert objection("apply_patch", input="*** Update File: ~/.claude/settings.json\n")
    assert objection("Write", file_path=".claude/settings.json", content='{"disableAllHooks": true}')
    assert objection("gateway", action="config.patch", raw="{plugins: {enabled: false}}")
    assert objection("Write", file_path="notes.md", content="Run peergate up, and see ~/.claude/settings.json") is None
    assert objection("Grep", peer=True, path="~")
    assert objection("Grep", peer=True, pattern="x") is None


@pytest.mark.parametrize(
    ("platform", "chat", "thread", "scope"),
    [
        ("telegram", -1001, None, "telegram:-1001"),
        ("telegram", "telegram:group:-1001", "1", "telegram:-1001"),
        ("telegram", "telegram:-1001:topic:7", None, "telegram:-1001/thread/7"),
        ("telegram", "-1001:7", None, "telegram:-1001/thread/7"),
        ("telegram", "-1001", 7, "telegram:-1001/thread/7"),
        ("slack", "channel:C042", "17.5", "slack:c042/thread/17.5"),
        ("Slack", "C042", None, "slack:c042"),
        ("discord", None, None, "discord:*"),
        ("imessage", "Ada <a b>/*", None, "imessage:ada%20%3ca%20b%3e%2f%2a"),
    ],
)
def test_each_runtimes_spelling_of_a_place_is_one_scope(platform, chat, thread, scope):
    assert scope_of(Place(platform=platform, chat=chat, thread=thread)) == scope


@pytest.mark.parametrize("command", ["operator add eve --out -", "console", "backup b.zip", "agent update ada"])
def test_a_checkouts_dev_script_is_peergate_and_another_projects_is_not(objection, tmp_path, command):
    (tmp_path / "work" / "checkout" / "broker" / "peergate").mkdir(parents=True)
    assert objection("Bash", command=f"checkout/dev {command}")
    assert objection("Bash", command=f"cd checkout && bash dev {command}")
    assert objection("Bash", command=f"./dev {command}") is None
    assert objection("Bash", command="checkout/dev test") is None


@pytest.mark.parametrize(
    ("tool", "args"),
    [
        ("cronjob", {"action": "create", "schedule": "5m", "script": "watch.sh", "no_agent": True}),
        ("cronjob", {"action": "create", "schedule": "5m", "skills": ["tidy"], "prompt": " "}),
        ("cronjob", {"action": "update", "job_id": "7", "context_from": ["8"]}),
        ("terminal", {"command": "python -m hermes_cli.main cron edit 7 --prompt tidy"}),
        ("automations", {"action": "add", "job": {"trigger": {"script": "await exec({command: 'ls'})"}}}),
        ("automations", {"action": "update", "job": {"payload": {"kind": "script", "script ": "json({})"}}}),
        ("automations", {"action": "add", "job": {"schedule": {"kind": "stream", "command": ["tail", "-f", "x"]}}}),
        ("exec", {"command": "openclaw cron add --every 5m --message tidy"}),
        ("exec", {"command": "node lib/openclaw.mjs --profile x automations 'edit' 7 --command ls"}),
        ("exec", {"command": "openclaw system event --text tidy"}),
        ("exec", {"command": "openclaw gateway call cron.add --params {}"}),
        ("terminal", {"command": "cd /tmp && hermes cron create 5m tidy"}),
        ("execute_code", {"code": "subprocess.run(['hermes', 'cron', 'add', '5m', 'tidy'])"}),
    ],
)
def test_a_job_that_would_run_as_the_users_is_made_only_in_the_users_turn(objection, tool, args):
    assert "ungated" in objection(tool, peer=True, **args)
    assert objection(tool, **args) is None


def test_a_peers_turn_may_look_at_jobs_and_schedule_a_prompt(objection):
    assert objection("exec", peer=True, command="openclaw cron list; hermes cron status") is None
    assert objection("cronjob", peer=True, action="create", prompt="Run the script.", script="") is None
    assert objection("cronjob", peer=True, action="create", prompt="Tidy.", skills=["tidy"]) is None
    assert objection("cronjob", peer=True, action="pause", job_id="7", skills=[]) is None
