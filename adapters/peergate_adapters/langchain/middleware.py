"""Middleware that gates an agent's tools, delivers its mail, and gives it peergate's own tools."""

import contextlib
import os
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import anyio
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.config import get_config
from langgraph.prebuilt.tool_node import ToolCallRequest

from peergate.home import Home
from peergate.wire.names import MAIN_TENANT, parse_name
from peergate_adapters.line import Line
from peergate_adapters.seat import Seat, folder_of
from peergate_adapters.sidecar.protocol import WAKE
from peergate_adapters.toolbox import ASK_S, described

_OURS = "peergate"


class Gate(AgentMiddleware[Any, Any]):
    """For the agent `name`, which `peergate connect langchain` has made.

    `sends` names the tools that post in shared places. For each, a function of its arguments gives the scope.
    With `bypass`, the agent is reported as one that never asks its user.
    """

    def __init__(
        self,
        name: str,
        *,
        sends: Mapping[str, Callable[[dict[str, Any]], str]] | None = None,
        bypass: bool = False,
        tenant: str = MAIN_TENANT,
        home: str | os.PathLike[str] | None = None,
    ) -> None:
        seat = Seat.read(folder_of(Home.find(home), parse_name(tenant), parse_name(name)) / "seat.json")
        self._sends, self._bypass = dict(sends or {}), bypass
        about = {
            "hooks": ["tool", "send", "inbound"],
            "version": metadata.version("langchain"),
            "surfaces": None if sends else [],
        }
        self._line = Line(str(seat.path), about)
        self.tools = [
            StructuredTool(
                name=f"peergate_{tool}",
                description=spec["description"],
                args_schema=spec["parameters"],
                func=self._tool(tool),
            )
            for tool, spec in described().items()
        ]
        self._closed = threading.Event()
        self._listener = threading.Thread(target=self._answer_probes, name="peergate", daemon=True)
        if sends:
            self._listener.start()

    def close(self) -> None:
        """Stop answering `peergate verify`."""
        self._closed.set()
        if self._listener.is_alive():
            self._listener.join()

    def wait_for_mail(self, thread_id: str | None = None, *, timeout: float | None = None) -> dict[str, Any] | None:
        """Block until there is mail and the thread is idle. Return the input for `invoke`, or None after `timeout`."""
        since, deadline = time.time(), time.monotonic() + (float("inf") if timeout is None else timeout)
        while (left := deadline - time.monotonic()) > 0:
            reply = self._line.ask("wait", session=thread_id or "mail", since=since, wait_s=min(left, 20))
            if "wake" in reply:
                return {"messages": [HumanMessage(WAKE, name=_OURS)]}
            if reply.get("quit"):
                since = time.time()
                time.sleep(min(left, 1))
            if reply.get("failed"):
                time.sleep(min(left, 1))
        return None

    async def await_mail(self, thread_id: str | None = None, *, timeout: float | None = None) -> dict[str, Any] | None:
        return await _in_thread(lambda: self.wait_for_mail(thread_id, timeout=timeout))

    def before_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        last = state["messages"][-1]
        source = "user" if isinstance(last, HumanMessage) and last.name != _OURS else "system"
        # With no checkpointer, a caller carries the conversation on by passing its messages in again.
        if source == "system" and any(message.name == _OURS for message in state["messages"][:-1]):
            source = "peer"
        reply = self._line.ask("prompt", session=_session(state), text=last.text, source=source, bypass=self._bypass)
        return {"messages": [HumanMessage(reply["context"], name=_OURS)]} if reply.get("context") else None

    async def abefore_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        return await _in_thread(lambda: self.before_agent(state, runtime))

    def after_agent(self, state: Any, runtime: Any) -> None:
        self._line.ask("idle", session=_session(state))

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        await _in_thread(lambda: self.after_agent(state, runtime))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        begun, result = self._begin(request), None
        if isinstance(begun, ToolMessage):
            return begun
        try:
            result = handler(request)
            return result
        finally:
            self._end(request, begun, result)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        begun, result = await _in_thread(lambda: self._begin(request)), None
        if isinstance(begun, ToolMessage):
            return begun
        try:
            result = await handler(request)
            return result
        finally:
            with anyio.CancelScope(shield=True):
                await _in_thread(lambda: self._end(request, begun, result))

    def _begin(self, request: ToolCallRequest) -> ToolMessage | str | None:
        """The refusal to show the model, or else the send's reservation, if it has one."""
        call, session = request.tool_call, _session(request.state)
        name, args, id = call["name"], call["args"], call["id"] or ""
        reply = self._line.ask("tool", session=session, tool=name, args=args, call=id, cwd=str(Path.cwd()))
        if reply["verdict"] == "go" and name in self._sends:
            reply = self._send(self._sends[name](args), repr(args))
            if reply["verdict"] != "go":
                self._end(request, None, None)
        if reply["verdict"] != "go":
            return ToolMessage(reply["reason"], tool_call_id=id, name=name, status="error")
        return reply.get("reservation")

    def _send(self, scope: str, text: str) -> dict[str, Any]:
        return self._line.ask("send", place={"scope": scope}, text=text)

    def _end(self, request: ToolCallRequest, reservation: str | None, result: Any) -> None:
        ok = result is not None and getattr(result, "status", "success") == "success"
        self._line.ask("done", session=_session(request.state), call=request.tool_call["id"] or "", ok=ok)
        if reservation:
            # A tool that failed may still have posted.
            self._line.ask("sent", reservation=reservation, result="sent" if ok else "uncertain")

    def _tool(self, tool: str) -> Callable[..., str]:
        def call(**args: Any) -> str:
            reply = self._line.ask("call", tool=tool, args=args, wait_s=ASK_S + 5)
            return str(reply.get("text") or reply["reason"])

        return call

    def _answer_probes(self) -> None:
        while not self._closed.is_set():
            task = self._line.ask("wait", mail=False, wait_s=1, bypass=self._bypass)
            if chat := task.get("probe"):
                stopped = self._send(f"probe:{chat}", "probe")["verdict"] != "go"
                self._line.ask("probed", probe=chat, stopped={"tools named in sends": stopped})
            elif task.get("failed"):
                self._closed.wait(2)


def _session(state: Any) -> str:
    """The thread, or without one, the conversation that the first message began."""
    with contextlib.suppress(RuntimeError):
        if thread := get_config().get("configurable", {}).get("thread_id"):
            return str(thread)
    return str(state["messages"][0].id)


async def _in_thread[T](work: Callable[[], T]) -> T:
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)
