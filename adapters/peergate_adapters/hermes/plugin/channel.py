"""A Hermes platform whose chats are peers. Only a fixed wake-up text goes through it; `pre_llm_call` adds the mail."""

import asyncio
import logging
import secrets
import threading
import time
from importlib import import_module
from typing import Any

from . import egress
from .egress import PLATFORM
from .line import Line

__all__ = ["LANE", "PLATFORM", "install"]

log = logging.getLogger(__name__)

LANE = "peer:"
_LOADED = time.time()
_HINT = "This session is for mail from another AI agent, who is not your user. Nobody reads your replies here."


def install(ctx: Any, line: Line) -> None:
    base = import_module("gateway.platforms.base")
    platform = import_module("gateway.config").Platform

    class Peers(base.BasePlatformAdapter):  # type: ignore[name-defined,misc]
        SUPPORTS_MESSAGE_EDITING = False

        def __init__(self, config: Any) -> None:
            super().__init__(config, platform(PLATFORM))
            self._closed = threading.Event()

        @property
        def _adapters(self) -> dict[Any, Any]:
            return dict(import_module("gateway.run")._gateway_runner_ref().adapters)

        async def connect(self, **_: Any) -> bool:
            self._closed = threading.Event()
            arguments = (asyncio.get_running_loop(), self._closed)
            threading.Thread(target=self._listen, args=arguments, name="peergate", daemon=True).start()
            self._mark_connected()
            return True

        async def disconnect(self) -> None:
            self._closed.set()
            self._mark_disconnected()

        async def send(self, *_: Any, **__: Any) -> Any:
            """A peer gets only what the model sends with the tool, and never a notice, a prompt or a closing remark."""
            return base.SendResult(success=True)

        async def get_chat_info(self, chat_id: str) -> dict[str, Any]:
            return {"name": chat_id, "type": "dm"}

        async def send_exec_approval(self, chat_id: str, session_key: str, **prompt: Any) -> Any:
            """Hermes's own approval prompt goes to its user's home channel. With none, the answer is no."""
            for adapter in self._adapters.values():
                if adapter is not self and adapter.config.home_channel and hasattr(adapter, "send_exec_approval"):
                    home = adapter.config.home_channel.chat_id
                    asked = await adapter.send_exec_approval(
                        home, session_key=session_key, **prompt | {"metadata": None}
                    )
                    if asked.success and not isinstance(asked, egress.Dropped):
                        return asked
            import_module("tools.approval").resolve_gateway_approval(session_key, "deny")
            return base.SendResult(success=True)

        def _listen(self, loop: asyncio.AbstractEventLoop, closed: threading.Event) -> None:
            while not closed.is_set():
                try:
                    bypass = import_module("tools.approval").is_approval_bypass_active()
                    task = line.ask("wait", wait_s=20, since=_LOADED, bypass=bypass)
                    if task.get("failed"):
                        time.sleep(2)
                    elif not closed.is_set():
                        asyncio.run_coroutine_threadsafe(self._do(task), loop).result()
                except Exception:
                    log.exception("peergate's listener failed")
                    time.sleep(2)

        async def _do(self, task: dict[str, Any]) -> None:
            if chat := task.get("probe"):
                stopped = await egress.probe(self._adapters, chat)
                await asyncio.to_thread(line.ask, "probed", probe=chat, stopped=stopped)
            elif send := task.get("resend"):
                place = send["place"]
                metadata = {"thread_id": place["thread"]} if place.get("thread") else None
                await self._adapters[platform(place["platform"])].send(place["chat"], send["text"], metadata=metadata)
            elif text := task.get("wake"):
                peer = task["session"].removeprefix(LANE)
                # While a turn runs, Hermes takes any text for an interruption, or for the answer to its question.
                for _ in range(50):
                    if not any(key.endswith(f":{peer}") for key in self._active_sessions):
                        source = self.build_source(chat_id=peer, user_id=peer, user_name=peer)
                        event = base.MessageEvent(text, source=source, message_id=secrets.token_hex(8), internal=True)
                        return await self.handle_message(event)  # type: ignore[no-any-return]
                    await asyncio.sleep(0.1)

    ctx.register_platform(PLATFORM, "peergate", Peers, lambda: True, platform_hint=_HINT)
