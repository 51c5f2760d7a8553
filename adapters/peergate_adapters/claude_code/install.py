"""What `peergate connect claude-code` changes."""

import os
import shlex
import sys
from pathlib import Path

from msgspec.structs import replace

from peergate_adapters.claude_code.hook import config_folder, seat_file
from peergate_adapters.edits import Edit, Plan
from peergate_adapters.seat import Seat

SURFACES = ("claude-code",)
NEXT = "Start Claude Code."

HOOK = "peergate-hook"
_WAITING: dict[str, object] = {"asyncRewake": True, "timeout": 7 * 86400}
EVENTS: dict[str, dict[str, object]] = {
    "SessionStart": _WAITING,
    "UserPromptSubmit": {"timeout": 30},
    # Without `onFailure`, Claude Code runs the tool when the hook is missing, crashes or takes too long.
    "PreToolUse": {"timeout": 30, "onFailure": "block"},
    "PostToolUse": {"timeout": 30},
    "PostToolUseFailure": {"timeout": 30},
    "Stop": _WAITING,
    "StopFailure": {"timeout": 30},
    "SubagentStart": {"timeout": 30},
    "SubagentStop": {"timeout": 30},
    "SessionEnd": {},
}


def settings_file(seat: Seat) -> Path:
    return Path(seat.project, ".claude", "settings.local.json") if seat.project else Path(seat.config, "settings.json")


def install(plan: Plan, seat: Seat) -> Seat:
    config = Path(config_folder()).absolute()
    state = (config if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()) / ".claude.json"
    seat = replace(seat, config=str(config))
    settings = settings_file(seat)
    seat = replace(seat, guarded=[*seat.guarded, str(config / "peergate"), str(settings), str(state)])
    plan.write(Path(seat_file(str(config), seat.project or "/")), seat.text())

    scripts = Path(sys.argv[0]).absolute().parent
    scripts = scripts if (scripts / HOOK).exists() else Path(sys.executable).parent
    command = {"type": "command", "command": shlex.quote(str(scripts / HOOK))}
    hooks = [Edit(("hooks", event), {"hooks": [command | more]}, add=True) for event, more in EVENTS.items()]
    # Talk is open. Were it not allowed here, an idle agent could not answer its mail until its user came back.
    plan.edit(settings, "json", [*hooks, Edit(("permissions", "allow"), "mcp__peergate", add=True)])

    server = {"type": "stdio", "command": str(scripts / "peergate"), "args": ["mcp", "--seat", str(seat.path)]}
    where = ("projects", seat.project) if seat.project else ()
    plan.edit(state, "json", [Edit((*where, "mcpServers", "peergate"), server)])
    return seat
