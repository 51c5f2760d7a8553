"""Hermes has no hook on what it sends, so each of its ways of sending is wrapped in the gate."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any

from .line import Line

PLATFORM = "peergate"
OPEN_PATHS = ("reactions and typing indicators", "hermes started with HERMES_SAFE_MODE")

_PROMPT = ("send_exec_approval", "send_slash_confirm", "send_update_prompt", "send_model_picker", "send_choice_picker")
_CHANGES = ("edit_message", "delete_message", "send_draft", "send_or_update_status", "create_handoff_thread", *_PROMPT)

# One send calls another, as when an image falls back to a link. The outer one has been checked for both.
_cleared: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("peergate_cleared", default=None)


class Answering:
    """The chat message that a task answers. Hermes answers those that queue behind it in the same task, unannounced."""

    def __init__(self, event: object) -> None:
        self.event, self.turns = event, 0


answering: contextvars.ContextVar[Answering | None] = contextvars.ContextVar("peergate_answering", default=None)


class Dropped(dict[str, Any]):
    """What the sender of a stopped message is told. It looks like success, since after a failure Hermes sends again."""

    success, message_id, error, raw_response, retryable, retry_after, error_kind = True, *(None,) * 6
    continuation_message_ids = ()


def install(line: Line) -> None:
    base = import_module("gateway.platforms.base").BasePlatformAdapter
    tool = import_module("tools.send_message_tool")
    if hasattr(tool._send_to_platform, "gated"):
        return
    construct, standalone = base.__init__, tool._send_to_platform

    @functools.wraps(construct)
    def __init__(adapter: Any, *args: Any, **kwargs: Any) -> None:
        construct(adapter, *args, **kwargs)
        if adapter.platform.value != PLATFORM:
            for name in _senders(adapter):
                setattr(adapter, name, _gated_method(line, adapter, name))

    @functools.wraps(standalone)
    async def _send_to_platform(*args: Any, **kwargs: Any) -> Any:
        """Cron jobs and `hermes send` come this way."""
        given = inspect.signature(standalone).bind(*args, **kwargs).arguments
        platform = getattr(given["platform"], "value", given["platform"])
        place = {"platform": platform, "chat": given["chat_id"], "thread": given.get("thread_id")}
        media = given.get("media_files") or ""
        send = {"place": place, "text": f"{given['message']}{media}", "plain": not media}
        result = await _gate(line, send, lambda: standalone(*args, **kwargs))
        return Dropped(error=result["reason"]) if isinstance(result, Dropped) and not result.get("silent") else result

    _send_to_platform.gated = True  # type: ignore[attr-defined]
    base.__init__ = __init__
    tool._send_to_platform = _send_to_platform  # type: ignore[attr-defined]


def _senders(adapter: Any) -> list[str]:
    named = (name for name in dir(type(adapter)) if name.startswith("send") or name in _CHANGES)
    return [name for name in named if name != "send_typing" and inspect.iscoroutinefunction(getattr(adapter, name))]


def _gated_method(line: Line, adapter: Any, name: str) -> Callable[..., Awaitable[Any]]:
    method = getattr(adapter, name)

    @functools.wraps(method)
    async def gated(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(method).bind_partial(*args, **kwargs).arguments | kwargs
        chat = given.get("chat_id") or given.get("parent_chat_id")
        thread = (given.get("metadata") or {}).get("thread_id")
        parts = [str(value) for key, value in given.items() if key not in ("chat_id", "metadata", "reply_to", "kwargs")]
        send = {
            "place": {"platform": adapter.platform.value, "chat": chat, "thread": thread},
            "text": "\n".join(parts),
            "edit": name in _CHANGES,
            "plain": name == "send",
        }
        if name == "edit_message" and not thread:
            # An edit names no thread, and the thread's owner need not own its channel.
            send["place"] = places.get(f"{chat} {given.get('message_id')}", send["place"])
        result = await _gate(line, send, lambda: method(*args, **kwargs))
        if thread and getattr(result, "message_id", None):
            places[f"{chat} {result.message_id}"] = send["place"]
            if len(places) > 1000:
                del places[next(iter(places))]
        return None if name == "create_handoff_thread" and isinstance(result, Dropped) else result

    places: dict[str, Any] = vars(adapter).setdefault("_peergate_places", {})
    return gated


async def _gate(line: Line, send: dict[str, Any], deliver: Callable[[], Awaitable[Any]]) -> Any:
    chat = f"{send['place']['platform']} {send['place']['chat']}"
    if chat in (_cleared.get() or ()):
        return await deliver()
    answers = f"{message.event}+{message.turns}" if (message := answering.get()) else None
    reply = await asyncio.to_thread(line.ask, "send", **send, answers=answers)
    if reply["verdict"] != "go":
        return Dropped(reply, success=True)
    # A task that the send starts keeps this list, and must find it empty once the send is over.
    cleared, outcome = [chat], "uncertain"
    token = _cleared.set(cleared)
    try:
        result = await deliver()
        error = result.get("error") if isinstance(result, dict) else getattr(result, "error", None)
        failed = error or getattr(result, "success", True) is False
        outcome = "sent" if not failed else "uncertain" if "time" in str(error).lower() else "failed"
        return result
    finally:
        cleared.clear()
        _cleared.reset(token)
        if reply.get("reservation"):
            await asyncio.to_thread(line.ask, "sent", reservation=reply["reservation"], result=outcome)


async def probe(adapters: dict[Any, Any], chat: str) -> dict[str, bool]:
    """Try each way of sending on each live platform, and say whether the gate stopped it."""
    standalone = import_module("tools.send_message_tool")._send_to_platform
    attempts: dict[str, Callable[[], Awaitable[Any]]] = {}
    for platform, adapter in adapters.items():
        attempts["cron and hermes send"] = functools.partial(standalone, platform, adapter.config, chat, "probe")
        if platform.value != PLATFORM and len(attempts) < 28:
            for name, args in (("send", ["probe"]), ("edit_message", ["1", "probe"]), ("send_document", ["/nowhere"])):
                attempts[f"{platform.value} {name}"] = functools.partial(getattr(adapter, name), chat, *args)
    stopped = dict.fromkeys(attempts, False)
    for name, attempt in attempts.items():
        with contextlib.suppress(Exception):
            stopped[name] = isinstance(await attempt(), Dropped)
    return stopped
