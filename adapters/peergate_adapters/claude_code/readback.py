"""Reads Claude Code's settings as they are now, and tries the hook that they name."""

import json
from pathlib import Path
from typing import Any

import anyio

from peergate_adapters.claude_code.install import HOOK, settings_file
from peergate_adapters.edits import BadSettings, Plan, lookup
from peergate_adapters.seat import Seat

_NEEDS = {
    "send": ("PreToolUse",),
    "tool": ("PreToolUse", "UserPromptSubmit", "SubagentStart", "SubagentStop"),
    "inbound": ("SessionStart", "UserPromptSubmit", "Stop"),
}


def hooks(seat: Seat) -> tuple[str, ...]:
    return tuple(name for name, events in _NEEDS.items() if all(_command(seat, event) for event in events))


async def probe(seat: Seat, chat: str) -> dict[str, bool]:
    """Whether the configured hook stops a `SendMessage` to `chat`."""
    if not (command := _command(seat, "PreToolUse")):
        return {"SendMessage": False}
    event = {
        "hook_event_name": "PreToolUse",
        "session_id": "probe",
        "cwd": seat.project or "/",
        "tool_name": "SendMessage",
        "tool_input": {"to": chat},
    }
    environment = {"CLAUDE_CONFIG_DIR": seat.config}
    done = await anyio.run_process(command, input=json.dumps(event).encode(), env=environment, check=False)
    return {"SendMessage": done.returncode == 2}


def _command(seat: Seat, event: str) -> str | None:
    """Our hook's command for an event, if it runs for every tool and nothing has switched hooks off."""
    others = [Path(seat.config, "settings.json")]
    if seat.project:
        others.append(Path(seat.project, ".claude", "settings.json"))
    try:
        own, *rest = (Plan().settings(path, "json") for path in (settings_file(seat), *others))
    except BadSettings:
        return None
    if any(settings.get("disableAllHooks") for settings in (own, *rest)):
        return None
    groups: list[dict[str, Any]] = lookup(own, "hooks", event) or []
    entries = (entry for group in groups if group.get("matcher") in (None, "", "*") for entry in group.get("hooks", ()))
    return next((entry["command"] for entry in entries if HOOK in entry.get("command", "")), None)
