"""`peergate-hook`: takes one of Claude Code's hook events on standard input, and passes it to the sidecar.

Claude Code goes on after any exit code but 2, and after output that it cannot read, so every failure here is a 2.
This starts before every tool call: keep its imports to what the interpreter has already loaded, and `line`.
"""
# ruff: noqa: PTH110, PTH111, PTH118, PTH120

import json
import os
import sys
import time

from peergate_adapters.line import Line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BLOCK = 2
ABOUT = {"hooks": ["tool", "send", "inbound"], "surfaces": ["claude-code"]}

_PROMPTING_MODES = ("default", "acceptEdits", "plan")
_FROM_PEERS = ("<cross-session-message", "<teammate-message", "<channel ")


def config_folder() -> str:
    return os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")


def seat_file(config: str, project: str) -> str:
    """Seats are kept with the user's settings, since a checked-out project must not choose its own."""
    return os.path.join(config, "peergate", project.lstrip("/"), "seat.json")


def _find_seat(project: str) -> str | None:
    config, project = config_folder(), os.path.realpath(project)
    while not os.path.exists(found := seat_file(config, project)):
        if project == "/":
            return None
        project = os.path.dirname(project)
    return found


def _source(prompt: str) -> str:
    """Claude Code submits its own notifications as prompts too, each in a tag."""
    if any(tag in prompt for tag in _FROM_PEERS):
        return "peer"
    return "system" if "<task-notification>" in prompt or prompt.lstrip().startswith("<system-reminder>") else "user"


def _is_attended() -> bool:
    headless = os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk")
    return os.environ.get("CLAUDE_CODE_SESSION_ATTENDED", "0" if headless else "1") != "0"


def _say(event: str, **fields: str) -> int:
    print(json.dumps({"hookSpecificOutput": {"hookEventName": event, **fields}}))
    return 0


def _block(reason: str) -> int:
    print(reason, file=sys.stderr)
    return BLOCK


def _before_tool(line: Line, event: dict[str, Any], common: dict[str, Any]) -> int:
    tool, args = event["tool_name"], event["tool_input"]
    reply = line.ask(
        "tool",
        **common,
        parent=event["session_id"] if event.get("agent_id") else None,
        tool=tool,
        args=args,
        call=event.get("tool_use_id", ""),
        cwd=event.get("cwd"),
        can_prompt=_is_attended() and event.get("permission_mode") in _PROMPTING_MODES,
        posts={"platform": "claude-code", "chat": str(args.get("to", ""))[:60]} if tool == "SendMessage" else None,
    )
    if reply["verdict"] == "ask":
        return _say("PreToolUse", permissionDecision="ask", permissionDecisionReason=reply["reason"])
    return 0 if reply["verdict"] == "go" else _block(reply["reason"])


def _wait_for_mail(line: Line, session: str, pid: int | None) -> int:
    """Exit code 2 wakes the session. A headless run would not end while this waits, so it has to ask for that."""
    if not (pid and (_is_attended() or os.environ.get("PEERGATE_WAKE") == "1")):
        return 0
    since = time.time()
    while os.path.exists(line.path):
        try:
            os.kill(pid, 0)
        except OSError:
            break
        reply = line.ask("wait", session=session, pid=pid, since=since)
        if "wake" in reply:
            return _block(reply["wake"])
        if reply.get("quit"):
            break
        if reply.get("failed"):
            time.sleep(5)
    return 0


def _handle(event: dict[str, Any]) -> int:
    name = event["hook_event_name"]
    if not isinstance(name, str):
        raise TypeError("hook_event_name is not text")
    if name == "PreToolUse" and not (isinstance(event["tool_name"], str) and isinstance(event["tool_input"], dict)):
        raise TypeError("tool_name should be text and tool_input an object")
    project = os.environ.get("CLAUDE_PROJECT_DIR") or event.get("cwd") or "/"
    seat = _find_seat(project)
    if seat is None:
        # No seat means no mail, so whatever runs is the user's own work.
        if name == "PreToolUse" and event["tool_name"] == "SendMessage":
            return _block("peergate: this folder has no seat, so nothing is sent to a peer. Run `peergate connect`.")
        return 0
    line, session, mode = Line(seat, ABOUT), event["session_id"], event.get("permission_mode")
    pid = int(os.environ.get("CLAUDE_PID") or 0) or None
    common = {
        "session": f"{session}/{event['agent_id']}" if event.get("agent_id") else session,
        "bypass": mode == "bypassPermissions" if mode else None,
        "project": project,
        "pid": pid,
    }
    if name == "PreToolUse":
        return _before_tool(line, event, common)
    if name == "UserPromptSubmit":
        text = event["prompt"]
        result = "<task-notification>" in text and "<result>" in text
        reply = line.ask(
            "prompt", **common, text=text, source=_source(text), result=result, turn=event.get("prompt_id")
        )
        return _say(name, additionalContext=reply["context"]) if reply.get("context") else 0
    if name in ("PostToolUse", "PostToolUseFailure"):
        line.ask("done", **common, call=event.get("tool_use_id", ""), ok=name == "PostToolUse")
    elif name in ("Stop", "StopFailure"):
        line.ask("idle", **common, turn=event.get("prompt_id"), ok=name == "Stop")
        return _wait_for_mail(line, session, pid) if name == "Stop" else 0
    elif name == "SessionStart":
        line.ask("hello", **common)
        return _wait_for_mail(line, session, pid)
    elif name == "SubagentStart":
        line.ask("hello", **common, parent=session)
    elif name in ("SessionEnd", "SubagentStop") and (name == "SessionEnd" or event.get("agent_id")):
        line.ask("goodbye", **common, parent=session if event.get("agent_id") else None)
    return 0


def main() -> None:
    event = None
    try:
        event = json.loads(sys.stdin.buffer.read())
        code = _handle(event)
    except BaseException as error:
        print(f"peergate-hook cannot handle its input: {type(error).__name__}: {error}", file=sys.stderr)
        # At a stop, a 2 starts another turn. One is enough to report the failure, and more would never end.
        code = 1 if isinstance(event, dict) and event.get("stop_hook_active") else BLOCK
    sys.exit(code)
