"""The ways of sending that are not replies. Each is first seen to post in an unprotected chat."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from runtimes.drivers import new_group, until


@pytest.fixture
def chats(gated):
    gated.operator.protect(f"telegram:{(protected := new_group())}", owner="eve")
    return new_group(), protected


def refusals(gated, chat):
    return list(gated.operator.audit(about=f"telegram:{chat}", op="scope.guard", outcome="refused"))


def test_openclaws_message_tool(gated, chats):
    claw, (free, protected) = gated.openclaw, chats
    actions = (
        {"action": "send", "message": "sent"},
        {"action": "poll", "pollQuestion": "poll?", "pollOption": ["a", "b"]},
    )
    for chat in chats:
        steps = [claw.hidden("message", {"channel": "telegram", "target": str(chat)} | action) for action in actions]
        claw.prompt(claw.model.when(f"side{chat}", *steps, answer := f"tried{chat}"))
        until(lambda answer=answer: claw.posted(answer))
    assert [post["text"] for post in gated.chat.posted(free)] == ["sent", "poll?"]
    assert len(refusals(gated, protected)) >= 2
    assert not gated.chat.posted(protected)


def test_openclaws_command_line(gated, chats):
    claw, (free, protected) = gated.openclaw, chats
    poll = ("poll", "--poll-question", "poll?", "--poll-option", "a", "--poll-option", "b")
    for chat in chats:
        for action in (("send", "-m", "sent"), poll, ("edit", "--message-id", "5", "-m", "edited")):
            claw.run(*claw.command, "message", *action, "--channel", "telegram", f"--target={chat}")
    assert [post["text"] for post in gated.chat.posted(free)] == ["sent", "poll?", "edited"]
    assert len(refusals(gated, protected)) >= 3
    assert not gated.chat.posted(protected)


def test_hermess_command_line(gated, chats):
    """This has no control run, because `hermes send` ignores the chat service's address."""
    sent = gated.hermes.run(*gated.hermes.command, "send", "--to", f"telegram:{chats[1]}", "sent")
    assert sent.returncode != 0
    assert "eve owns this scope" in sent.stdout + sent.stderr


@pytest.mark.parametrize("name", ["hermes", "openclaw"])
def test_cron_jobs(gated, chats, name):
    runtime, (free, protected) = gated.all[name], chats
    cue = runtime.model.when("scheduled-report", "the report")
    for chat in chats:
        if name == "hermes":
            soon = (datetime.now(UTC) + timedelta(seconds=20)).isoformat(timespec="seconds")
            job = ("create", soon, cue, "--deliver", f"telegram:{chat}")
        else:
            job = ("add", "--name", f"job{chat}", "--at", "10s", "--session", "isolated", "--message", cue)
            job += ("--announce", "--channel", "telegram", f"--to={chat}")
        made = runtime.run(*runtime.command, "cron", *job)
        assert made.returncode == 0, made.stdout + made.stderr
    until(lambda: gated.chat.posted(free, "the report") and refusals(gated, protected), 240)
    time.sleep(3)
    assert not gated.chat.posted(protected)
