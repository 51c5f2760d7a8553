"""Whether a tool may run."""

import contextlib
from typing import Any, Literal

from peergate.rules.classes import is_harmless
from peergate.wire.errors import PeergateError, Unavailable
from peergate.wire.ops.actions import BEGIN, FINISH, Action, Begin, Begun, Finish
from peergate_adapters.sidecar.guard import paths_of
from peergate_adapters.sidecar.protocol import Reply, Tool, deny, go
from peergate_adapters.sidecar.turns import Turn, digest
from peergate_adapters.sidecar.uplink import Uplink

PEER_SENDS = frozenset({"SendMessage", "sessions_send"})
"""The runtimes' own ways of writing to another agent."""

# A model words these afresh at each try, and they do not change what runs.
_VOLATILE = {"Bash": "description", "PowerShell": "description", "exec": "title"}
_LONG = 32_768


class Actions:
    def __init__(self, uplink: Uplink) -> None:
        self._uplink = uplink
        self._open: dict[str, dict[str, Begun]] = {}
        """For each session, each tool call that has not reported."""

    async def begin(self, request: Tool, turn: Turn) -> Reply:
        args = {key: value for key, value in request.args.items() if key != _VOLATILE.get(request.tool)}
        try:
            begin = Begin(
                action=Action(request.tool, args if turn.peer else _abridged(args), request.cwd),
                turn="peer" if turn.peer else "user",
                caused_by=tuple(cause.id for cause in turn.recent()) or None,
                can_prompt=request.can_prompt,
                use_approved=True,
                resolved=tuple(paths_of(args, request.cwd)[:1000]),
            )
            begun = await self._uplink.call(BEGIN, begin)
        except Unavailable as error:
            if self._uplink.closed.frozen:
                return deny(f"{error.message}, and an operator had frozen this agent, so no tool may run.")
            if request.tool in PEER_SENDS:
                return deny(f"{error.message}, so nothing is sent to a peer.")
            if turn.peer and not is_harmless(request.tool):
                return deny(f"{error.message}, so nothing that a peer caused may run. Your user can ask for it.")
            return go()
        if begun.reason == "frozen" and not self._uplink.closed.frozen:
            await self._uplink.refresh()
        if begun.run:
            self._open.setdefault(request.session, {})[request.call] = begun
        return self._verdict(begun)

    def _verdict(self, begun: Begun) -> Reply:
        if begun.accepted:
            return go()
        if begun.reason == "ask_user":
            who = ", ".join(begun.askers) or "a peer"
            return {"verdict": "ask", "reason": f"peergate: this follows from text by {who}, not from your prompt."}
        if begun.held and begun.proposal:
            return deny(
                f"a peer caused this, so it did not run. It waits for an operator as proposal {begun.proposal}. "
                "You will be told of the verdict; if it is approved, make exactly the same call again.",
                proposal=begun.proposal,
            )
        return deny(f"{begun.detail} ({begun.rule})")

    async def finish(self, session: str, call: str, *, ok: bool) -> None:
        calls = self._open.get(session, {})
        begun = calls.pop(call, None)
        if not calls:
            self._open.pop(session, None)
        if begun and begun.run:
            await self._report(Finish(run=begun.run, outcome="succeeded" if ok else "failed"))

    async def close(self, session: str) -> None:
        """Claude Code says nothing of a call that its own permission check stopped. The others report every call."""
        if self._uplink.seat.runtime == "claude-code":
            for begun in self._open.pop(session, {}).values():
                outcome: Literal["failed", "declined"] = "failed" if begun.accepted else "declined"
                await self._report(Finish(run=begun.run or "", outcome=outcome, note="Claude Code did not run it."))

    async def _report(self, finish: Finish) -> None:
        # The broker marks a run that never reports as uncertain, which is then the truth.
        with contextlib.suppress(PeergateError):
            await self._uplink.call(FINISH, finish)


def _abridged(value: Any, key: str = "") -> Any:
    """The user's own call needs no approval, so the broker's size limits must not stop a large file being written."""
    if isinstance(value, dict):
        return {name: _abridged(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_abridged(item, key) for item in value]
    if isinstance(value, str) and len(value) > _LONG and key not in ("command", "cmd"):
        return f"{value[:_LONG]}... sha256:{digest(value)}"
    return value
