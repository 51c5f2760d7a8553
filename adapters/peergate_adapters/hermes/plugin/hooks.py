"""Hermes's own hooks. It runs the tool if one raises, so `pre_tool_call` never does."""

import os
import re
from importlib import import_module
from typing import Any

from .channel import LANE, PLATFORM
from .egress import Answering, answering
from .line import Line

# Hermes submits its own notices, such as a background job's result, as if they were prompts. After a crash it
# resumes each recent session with an empty one. In a shared chat, a name in brackets comes first.
_NOTICE = re.compile(
    r"\s*(\[[^\]\n]{0,80}\] )?"
    r"(\s*$|\[(IMPORTANT|SYSTEM|System|ASYNC|CONTEXT|Continuing|kanban|Session was|The work looks)\b)"
)
# After some turns Hermes forks the session, to save memories and skills from it.
_REVIEW = "Review the conversation above"
_ASK_S = 55
_REMEMBERED = 4000


class Hooks:
    def __init__(self, line: Line) -> None:
        self._line = line
        self._sessions: dict[str, str] = {}
        """By task and turn. Hermes's own session id changes when it compresses a context, even within a turn."""

    def pre_llm_call(self, task_id: str = "", platform: str = "", user_message: Any = "", **hook: Any) -> Any:
        text = str(user_message)
        if text.startswith(_REVIEW):
            session, source = f"review {task_id}", "spawn"
        elif platform == PLATFORM:
            session, source = LANE + _current("CHAT_ID"), "peer"
        elif platform == "subagent" or task_id.startswith(("subagent", "sa-")):
            session, source = hook["session_id"], "spawn"
        else:
            session = _current("KEY") or hook["session_id"]
            source = "system" if platform in ("cron", "webhook") or _NOTICE.match(text) else "user"
        if source != "spawn" and (message := answering.get()):
            message.turns += 1
        self._remember(task_id, session)
        self._remember(f"turn {hook.get('turn_id')}", session)
        reply = self._line.ask(
            "prompt",
            session=session,
            text=text,
            source=source,
            result="[ASYNC DELEGATION" in text,
            turn=hook.get("turn_id"),
            bypass=skips_prompts(),
        )
        return {"context": reply["context"]} if reply.get("context") else None

    def pre_tool_call(self, tool_name: str = "", args: Any = None, **hook: Any) -> dict[str, str] | None:
        try:
            cwd = os.environ.get("TERMINAL_CWD") or "."
            reply = self._line.ask(
                "tool",
                session=self._session(hook),
                tool=tool_name,
                args=args or {},
                call=hook.get("tool_call_id") or "",
                cwd=os.path.realpath(cwd),
                posts=_target(tool_name, args or {}),
            )
            return None if reply["verdict"] == "go" else {"action": "block", "message": reply["reason"]}
        except Exception as error:
            return {"action": "block", "message": f"peergate's plugin failed: {error!r}"}

    def post_tool_call(self, **hook: Any) -> None:
        ok = hook.get("status", "ok") in ("ok", "success")
        self._line.ask("done", session=self._session(hook), call=hook.get("tool_call_id") or "", ok=ok)

    def on_session_end(self, **hook: Any) -> None:
        """Hermes calls this at the end of every turn."""
        self._remember(f"ended {hook.get('session_id')}", session := self._session(hook))
        self._line.ask("idle", session=session, turn=hook.get("turn_id"), ok=bool(hook.get("completed")))

    def subagent_start(self, child_session_id: str, **hook: Any) -> None:
        self._line.ask("hello", session=child_session_id, parent=self._parent(hook))

    def subagent_stop(self, child_session_id: str, **hook: Any) -> None:
        session = self._sessions.get(f"ended {child_session_id}", child_session_id)
        self._line.ask("goodbye", session=session, parent=self._parent(hook))

    def pre_gateway_dispatch(self, event: Any, gateway: Any, **_: Any) -> dict[str, str] | None:
        source = event.source
        answering.set(Answering(event.message_id) if event.message_id else None)
        # This comes before Hermes's own check. A bot must not claim a message that it will then ignore.
        if event.is_command() or not gateway._is_user_authorized(source):
            return None
        place = {"platform": source.platform.value, "chat": source.chat_id, "thread": source.thread_id}
        reply = self._line.ask("inbound", place=place, event=event.message_id)
        return (
            None if reply["verdict"] == "go" or reply.get("failed") else {"action": "skip", "reason": reply["reason"]}
        )

    def call(self, tool: str, args: dict[str, Any], **hook: Any) -> str:
        reply = self._line.ask("call", tool=tool, args=args, session=self._session(hook), wait_s=_ASK_S)
        return str(reply.get("text") or reply["reason"])

    def _remember(self, key: str, session: str) -> None:
        self._sessions.pop(key, None)
        self._sessions[key] = session
        if len(self._sessions) > _REMEMBERED:
            del self._sessions[next(iter(self._sessions))]

    def _parent(self, hook: dict[str, Any]) -> str:
        known = self._sessions.get(f"turn {hook.get('parent_turn_id')}")
        return known or self._session({"session_id": hook.get("parent_session_id")})

    def _session(self, hook: dict[str, Any]) -> str:
        if known := self._sessions.get(hook.get("task_id") or ""):
            return known
        if _current("PLATFORM") == PLATFORM:
            return LANE + _current("CHAT_ID")
        return _current("KEY") or hook.get("session_id") or ""


def skips_prompts() -> bool:
    return bool(import_module("tools.approval").is_approval_bypass_active())


def _current(name: str) -> str:
    return str(import_module("gateway.session_context").get_session_env(f"HERMES_SESSION_{name}", ""))


def _target(tool: str, args: dict[str, Any]) -> dict[str, Any] | None:
    """Where a tool posts by a client of its own, past the platform's adapter."""
    if tool in ("discord", "discord_admin") and not str(args.get("action")).startswith(("list", "fetch", "search")):
        return {"platform": "discord", "chat": args.get("channel_id")}
    if tool == "send_message" and args.get("action") in ("react", "unreact"):
        platform, _, chat = str(args.get("target")).partition(":")
        return {"platform": platform, "chat": chat}
    return None
