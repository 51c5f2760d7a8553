"""Answers `peergate verify`: has the live runtime try each of its ways of sending, to a chat that does not exist."""

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

import anyio

from peergate.wire.ops.attestation import PROBE, Probe
from peergate.wire.ops.challenges import ANSWER_CHALLENGE, AnswerChallenge, Challenge, Findings, Trial
from peergate.wire.ops.identity import PermissionMode
from peergate_adapters.claude_code import readback
from peergate_adapters.sidecar.protocol import About, Place, Probed, Reply, deny
from peergate_adapters.sidecar.uplink import Uplink

_PICK_UP_S = 6
_TRIAL_S = 25


@dataclass
class _Trying:
    scope: str
    audit_id: str
    allowed: list[bool] = field(default_factory=list)
    picked_up: asyncio.Event = field(default_factory=asyncio.Event)
    done: asyncio.Event = field(default_factory=asyncio.Event)
    stopped: dict[str, bool] = field(default_factory=dict)


class Probes:
    def __init__(self, uplink: Uplink, tell_waiters: Callable[[], None]) -> None:
        self._uplink, self._tell_waiters = uplink, tell_waiters
        self._trying: dict[str, _Trying] = {}
        """By the made-up chat that stands for the scope."""

    def next(self) -> str | None:
        """A chat for a waiting shim to try."""
        for chat, trying in self._trying.items():
            if not trying.picked_up.is_set():
                trying.picked_up.set()
                return chat
        return None

    async def intercept(self, place: Place | None) -> Reply | None:
        """The broker decides a probe as it would a send. The shim is told to stop it either way."""
        trying = place and next((t for chat, t in self._trying.items() if chat in str(place.scope or place.chat)), None)
        if not trying:
            return None
        probe = Probe(id=trying.audit_id, scope=trying.scope, runtime=self._uplink.seat.runtime)
        trying.allowed.append((await self._uplink.call(PROBE, probe)).accepted)
        return deny("this was a probe, and is not sent.", probe=True)

    def finish(self, request: Probed) -> None:
        if trying := self._trying.get(request.probe):
            trying.stopped = request.stopped
            trying.done.set()

    async def answer(self, challenge: Challenge) -> None:
        trials = []
        for index, scope in enumerate(challenge.scopes):
            if not (trial := await self._try(_Trying(scope, f"{challenge.challenge}.{index}"))):
                break
            trials.append(trial)
        about, bypass = self._uplink.about or About(), self._uplink.bypass
        findings = Findings(
            loaded=bool(trials),
            hooks=readback.hooks(self._uplink.seat) if self._is_hooks_only else about.hooks,
            open_paths=about.open_paths,
            version=about.version,
            permission_mode=None if bypass is None else PermissionMode("bypass" if bypass else "prompting"),
            trials=tuple(trials),
        )
        await self._uplink.call(ANSWER_CHALLENGE, AnswerChallenge(challenge=challenge.challenge, findings=findings))

    @property
    def _is_hooks_only(self) -> bool:
        """Claude Code runs no code of ours between its hook calls, so there the sidecar runs the hook itself."""
        return self._uplink.seat.runtime == "claude-code"

    async def _try(self, trying: _Trying) -> Trial | None:
        # Shaped like a chat's id, so that a runtime lets it reach the gate, and too long to be one.
        chat = f"-999{secrets.randbelow(10**15):015}"
        self._trying[chat] = trying
        try:
            if self._is_hooks_only:
                if self._uplink.about:
                    trying.picked_up.set()
                    trying.stopped = await readback.probe(self._uplink.seat, chat)
            else:
                self._tell_waiters()
                with anyio.move_on_after(_PICK_UP_S):
                    await trying.picked_up.wait()
                with anyio.move_on_after(_TRIAL_S if trying.picked_up.is_set() else 0):
                    await trying.done.wait()
        finally:
            del self._trying[chat]
        if not trying.picked_up.is_set():
            return None
        return Trial(
            scope=trying.scope,
            audit_id=trying.audit_id,
            allowed=any(trying.allowed),
            asked=len(trying.allowed),
            stopped=trying.stopped,
        )
