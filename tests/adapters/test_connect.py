"""`peergate connect`, always in a scratch home."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from peergate_adapters.claude_code.hook import seat_file
from peergate_adapters.edits import Edit, Plan
from peergate_adapters.seat import Seat
from support.broker import PEERGATE
from support.seats import Scratch

SETTINGS = {
    "claude-code": (
        ".claude/settings.json",
        '\ufeff{"model": "mine", "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]}}\r\n',
    ),
    "hermes": (".hermes/config.yaml", "# my notes\nmodel: mine  # the best\nplugins:\n  enabled: [other]\n"),
    "openclaw": (".openclaw/openclaw.json", "{\n // my notes\n model: 'mine', plugins: {allow: ['other'],},\n}\n"),
}


@pytest.fixture
def user(tmp_path):
    yield (scratch := Scratch(tmp_path))
    scratch.close()


def files(user):
    return {str(path): path.read_bytes() for path in user.home.rglob("*") if path.is_file()}


def save(user, runtime, text=None):
    path = user.home / SETTINGS[runtime][0]
    path.parent.mkdir(exist_ok=True)
    path.write_bytes((text or SETTINGS[runtime][1]).encode())
    return path


@pytest.mark.parametrize("runtime", SETTINGS)
def test_settings_are_kept_and_an_undo_puts_back_every_byte(broker, user, runtime):
    path, name = save(user, runtime), f"a-{runtime}"
    creds, before = broker.home / "creds" / "main" / f"{name}.creds", files(user)
    assert f"edit {path}" in user.connect(broker, runtime, name, "--dry-run").stdout
    assert files(user) == before
    assert not creds.exists()

    user.connect(broker, runtime, name)
    connected = files(user)
    assert creds.stat().st_mode & 0o777 == 0o600
    assert all(word in path.read_text() for word in ("mine", "peergate"))
    assert any(b"say done" in text or b"my notes" in text for text in connected.values())
    assert not any(b"NKEY" in text for text in connected.values())
    user.connect(broker, runtime, name)
    assert files(user) == connected

    user.connect(broker, runtime, name, "--undo")
    assert files(user) == before
    assert "is not connected" in user.connect(broker, runtime, name, "--undo", check=False).stderr


def test_an_undo_keeps_what_the_user_changed_since(broker, user):
    path = save(user, "claude-code")
    user.connect(broker, "claude-code", "later")
    settings = json.loads(path.read_text())
    assert settings["hooks"]["PreToolUse"][0]["hooks"][0]["onFailure"] == "block"
    settings["permissions"]["allow"].append("Bash(ls)")
    path.write_text(json.dumps(settings))
    user.connect(broker, "claude-code", "later", "--undo")
    original = json.loads(SETTINGS["claude-code"][1].lstrip("\ufeff"))
    assert json.loads(path.read_text()) == original | {"permissions": {"allow": ["Bash(ls)"]}}


@pytest.mark.parametrize(
    ("runtime", "text", "why"),
    [
        ("claude-code", '{"model": ', "is not valid JSON"),
        ("claude-code", '{"hooks": []}', "`hooks` should be a table"),
        ("hermes", "- a list", "should hold a table"),
        ("openclaw", "{plugins: {enabled: false}}", "switches this plugin off"),
    ],
)
def test_settings_that_cannot_be_understood_are_left_alone(broker, user, runtime, text, why):
    save(user, runtime, text)
    before = files(user)
    done = user.connect(broker, runtime, "refused", check=False)
    assert (done.returncode, why in done.stderr) == (1, True), done.stderr
    assert files(user) == before
    assert not (broker.home / "creds" / "main" / "refused.creds").exists()


def test_each_project_may_have_its_own_agent_and_one_place_only_one(broker, user):
    user.connect(broker, "claude-code", "everywhere")
    assert "already connected as everywhere" in user.connect(broker, "claude-code", "second", check=False).stderr
    user.connect(broker, "claude-code", "here", "--project", user.work)
    assert (user.work / ".claude" / "settings.local.json").exists()
    assert json.loads(files(user)[seat_file(str(user.home / ".claude"), str(user.work))])["name"] == "here"
    assert user.hook("SessionStart").returncode == 0
    assert [path.parent.name for path in broker.home.glob("seats/main/*/socket")] == ["here"]


_KEYS = st.sampled_from("abc")
_DOCUMENTS = st.recursive(st.just({}), lambda inner: st.dictionaries(_KEYS, inner), max_leaves=6)


@given(_DOCUMENTS, st.lists(st.tuples(st.lists(_KEYS, max_size=3), st.booleans()), max_size=4))
def test_any_edits_can_be_taken_back_around_a_later_change(tmp_path_factory, document, wanted):
    path = tmp_path_factory.getbasetemp() / "edited.json"
    path.write_text(json.dumps(document))
    plan = Plan()
    plan.edit(path, "json", [Edit((*keys, "list" if add else "value"), "ours", add) for keys, add in wanted])
    [change] = plan.changes
    path.write_text(json.dumps(json.loads(change.after) | {"later": 1}))
    assert json.loads(change.reverse().after) == document | {"later": 1}


@pytest.mark.anyio
async def test_another_machine_joins_with_the_agents_credential_alone(team, user):
    await team.add("far")
    options = ("--name", "far", "--agent-creds", team.creds_file("far"), "--url", team.broker.url)
    assert user.run(PEERGATE, "connect", "hermes", *options).returncode == 0
    user.seat = Seat.read(user.home / ".hermes" / "plugins" / "peergate" / "seat.json")
    assert [(row.agent, row.hooks) for row in await team.operator.adapters()] == [("far", ())]
    assert '"far"' in user.line().ask("call", tool="roster")["text"]
