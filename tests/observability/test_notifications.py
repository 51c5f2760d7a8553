import json
import subprocess

import anyio
import pytest

from peergate.console.settings import Settings
from peergate.wire.errors import InvalidRequest
from support.broker import PEERGATE, Broker, clean_environment, free_port
from support.receivers import Receiver
from support.team import eventually


@pytest.fixture(scope="module")
def chat():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def broker(chat, tmp_path_factory):
    with Receiver(status=None) as hanging:
        env = {
            "PEERGATE_NOTIFY": f"json://{hanging.address}/?rto=600 json://{chat.address}/s3cret",
            "PEERGATE_NOTIFY_EVERY_S": "1",
            "PEERGATE_CONSOLE_URL": "https://gate.example.org",
        }
        with Broker(tmp_path_factory.mktemp("b") / "home", env=env) as running:
            yield running


def told(chat, team, status=200):
    notes = [json.loads(post.body) for post in chat.posts if post.status == status]
    return [note for note in notes if f"({team.tenant})" in note["title"]]


async def hold(team, texts):
    ada = await team.agent("ada")
    await team.add("bob", permission_mode="bypass")
    async with anyio.create_task_group() as tasks:
        for text in texts:
            tasks.start_soon(ada.send, "bob", text)


async def test_a_burst_makes_one_notification_with_a_link_and_no_text_while_another_service_hangs(team, chat):
    await hold(team, [f"private words {number}" for number in range(20)])
    [note] = await eventually(lambda: told(chat, team))
    assert note["title"].endswith("20 holds wait for an operator")
    assert note["message"].splitlines() == [
        "20 new (message) from ada to bob",
        "",
        "Review: https://gate.example.org/#/queue",
    ]

    await hold(team, ["one more"])
    await eventually(lambda: len(told(chat, team)) == 2)
    assert told(chat, team)[1]["message"].startswith("1 new (message)")


async def test_a_failed_notification_is_tried_again_and_its_url_is_not_logged(team, chat, broker):
    chat.status = 500
    await hold(team, ["hello"])
    await eventually(lambda: told(chat, team, 500))
    chat.status = 200
    await eventually(lambda: told(chat, team))
    assert "URL 2 of PEERGATE_NOTIFY failed" in broker.log.read_text()
    assert "s3cret" not in broker.log.read_text()


async def test_text_is_included_on_request_without_mentions_or_markup(chat, new_team, tmp_path_factory):
    env = {"PEERGATE_NOTIFY": f"json://{chat.address}", "PEERGATE_NOTIFY_TEXT": "1"}
    with Broker(tmp_path_factory.mktemp("b") / "home", env=env) as broker:
        team = await new_team(broker)
        await hold(team, ["<!channel> @everyone *see* [this](https://a.example)\nReview: now"])
        [note] = await eventually(lambda: told(chat, team))
    assert note["message"].splitlines()[0].endswith("to bob: channel everyone see this https //a example Review now")


def test_a_url_that_apprise_does_not_know_stops_the_start_and_is_not_quoted(tmp_path_factory):
    home = tmp_path_factory.mktemp("b") / "home"
    command = [PEERGATE, "up", "--home", home, "--port", str(free_port()), "--console-port", "0"]
    env = clean_environment(PEERGATE_NOTIFY="slak://s3cret")
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=100)
    assert done.returncode == 1
    assert "URL 1 in PEERGATE_NOTIFY" in done.stderr
    assert "s3cret" not in done.stderr + done.stdout


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("PEERGATE_NOTIFY_EVERY_S", "soon"),
        ("PEERGATE_NOTIFY_EVERY_S", "nan"),
        ("PEERGATE_NOTIFY_TEXT", "maybe"),
        ("PEERGATE_METRICS_TOKEN", "short"),
        ("PEERGATE_CONSOLE_URL", "gate.example.org"),
        ("PEERGATE_CONSOLE_URL", "https://example.org/gate"),
        ("PEERGATE_CONSOLE_URL", "https://example.org:port"),
        ("PEERGATE_TRACE_URL", "javascript:{trace_id}"),
        ("PEERGATE_TRACE_URL", "https://example.org/trace/"),
    ],
)
def test_a_bad_setting_is_named(variable, value, monkeypatch):
    monkeypatch.setenv(variable, value)
    with pytest.raises(InvalidRequest, match=variable):
        Settings.from_environment()
