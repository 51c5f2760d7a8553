"""The sidecar's connection to the broker, its heartbeat, and what it remembers for an outage."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import anyio
from anyio.abc import TaskStatus
from msgspec import Struct

import peergate
from peergate.client import project as project_file
from peergate.home import Home
from peergate.wire.errors import PeergateError, Unavailable
from peergate.wire.operation import Operation, Query
from peergate.wire.ops.attestation import ATTEST, Attest
from peergate.wire.ops.identity import PermissionMode
from peergate.wire.ops.roster import SET_PRESENCE, Activity, SetPresence
from peergate.wire.ops.settings import REPORT, Report
from peergate_adapters.seat import Seat
from peergate_adapters.sidecar.closed import Closed
from peergate_adapters.sidecar.protocol import About

log = logging.getLogger(__name__)

# Shorter than a shim's patience, so that an outage is answered with its own reason.
_CALL_S = 3
_BEAT_S = 2
_PRESENCE_S = 30


class Uplink:
    def __init__(self, seat: Seat) -> None:
        self.seat = seat
        self.agent: peergate.Agent | None = None
        self.trouble: str | None = "the sidecar is not running"
        self.about: About | None = None
        """What the live runtime says of itself, or None while none is running."""
        self.unreported: str | None = None
        """Why the runtime's settings could not be reported. They may be stricter than the broker's, so mail waits."""
        self.activity = Activity.OFFLINE
        self.on_connect: list[Callable[[peergate.Agent], None]] = []
        self.on_new_credential: list[Callable[[], None]] = []
        """The name may have been revoked and added again, and is then a new agent with a new mailbox."""
        self._credential = b""
        self.closed = Closed(Path(seat.folder, "protected.json"))
        self._attested: About | None = None
        self._presence: tuple[Activity, float] | None = None
        self._wanted: tuple[bool, str | None] | None = None
        self._reported: tuple[bool, str | None] | None = None
        self._tried = asyncio.Event()
        self._tried.set()
        self._stirred = asyncio.Event()
        self._beating = asyncio.Lock()

    async def call[Q: Query, R: Struct](self, operation: Operation[Q, R], request: Q) -> R:
        """While the broker is known to be lost this fails at once, so that the user's own work does not wait."""
        if self.trouble or not self.agent or not self.agent.connection.connected:
            raise Unavailable(f"the broker cannot be reached ({self.trouble or 'NATS is unreachable'})")
        try:
            return await self.agent.call(operation, request)
        except (Unavailable, peergate.Revoked) as error:
            self.trouble = error.message
            raise Unavailable(f"the broker cannot be reached ({error.message})", hint=error.hint) from None

    @property
    def bypass(self) -> bool | None:
        return self._wanted[0] if self._wanted else None

    def run_as(self, bypass: bool, project: str | None) -> None:
        self._wanted = (bypass, project or (self._wanted[1] if self._wanted else None))

    def show(self, activity: Activity) -> None:
        if activity != self.activity:
            self.activity = activity
            self._stirred.set()

    async def catch_up(self) -> None:
        """Return once the broker knows what the runtime has just said of itself, or is found to be lost."""
        with anyio.move_on_after(_CALL_S):
            await self._tried.wait()
        if (self._attested, self._reported) != (self.about, self._wanted):
            await self.refresh()

    async def refresh(self) -> None:
        if self.agent and not self.trouble:
            await self._beat(self.agent)

    async def learn(self, scope: str, lease_end: datetime | None = None) -> None:
        """The broker has called this scope protected, so an outage before the next heartbeat must find it closed."""
        if self.closed.note(scope, lease_end):
            # What protects it may cover other scopes too.
            await self.refresh()

    async def run(self, task_status: TaskStatus[None]) -> None:
        self.trouble = "the sidecar is still connecting"
        self._tried.clear()
        task_status.started()
        while True:
            url = self.seat.url or Home(Path(self.seat.home)).url()
            try:
                self._check_credential()
                async with peergate.connect(self.seat.creds, url=url, timeout=_CALL_S, project=None) as agent:
                    self.agent = agent
                    for callback in self.on_connect:
                        callback(agent)
                    await self._keep(agent)
            except PeergateError as error:
                self._lost(error)
            finally:
                self.agent = None
            self._tried.set()
            await asyncio.sleep(0.5)

    def _check_credential(self) -> None:
        with contextlib.suppress(OSError):
            if (credential := Path(self.seat.creds).read_bytes()) != self._credential:
                self._credential, self._attested, self._reported = credential, None, None
                for callback in self.on_new_credential:
                    callback()

    async def _keep(self, agent: peergate.Agent) -> None:
        """Return when the link drops. The broker may come back on another port, and the credential may be new."""
        agent.connection.on_change.append(self._stirred.set)
        try:
            while agent.connection.connected:
                self._stirred.clear()
                await self._beat(agent)
                self._tried.set()
                with anyio.move_on_after(0.5 if self.trouble else _BEAT_S):
                    await self._stirred.wait()
            self._lost(agent.connection.failure or Unavailable("NATS is unreachable"))
        finally:
            if not self.trouble:
                self.about, self.activity = None, Activity.OFFLINE
                with anyio.move_on_after(1, shield=True):
                    await self._beat(agent)

    async def _beat(self, agent: peergate.Agent) -> None:
        async with self._beating:
            try:
                await self._attest(agent)
                await self.closed.update(agent)
                await self._report(agent)
                await self._show_presence(agent)
                self.trouble = None
            except PeergateError as error:
                self._lost(error)

    async def _attest(self, agent: peergate.Agent) -> None:
        about = self.about
        shown = about or self._attested or About()
        if about or self._attested:
            attest = Attest(
                runtime=self.seat.runtime,
                hooks=about.hooks if about else (),
                surfaces=shown.surfaces,
                open_paths=shown.open_paths,
                version=shown.version,
            )
            await agent.call(ATTEST, attest)
            self._attested = about

    async def _report(self, agent: peergate.Agent) -> None:
        if not (wanted := self._wanted) or wanted == self._reported:
            return
        bypass, project = wanted
        try:
            layer = project_file.tightening(Path(project)) if project else None
            mode = PermissionMode.BYPASS if bypass else PermissionMode.PROMPTING
            await agent.call(REPORT, Report(permission_mode=mode, project=layer))
        except Unavailable, peergate.Revoked:
            raise
        except PeergateError as error:
            # This is no outage, which would let the user's turn past the deny rules.
            if error.message != self.unreported:
                log.warning("%s", error.message)
            self.unreported = error.message
        else:
            self._reported, self.unreported = wanted, None

    async def _show_presence(self, agent: peergate.Agent) -> None:
        activity, now = self.activity, time.monotonic()
        if not self._presence or self._presence[0] != activity or now - self._presence[1] > _PRESENCE_S:
            await agent.call(SET_PRESENCE, SetPresence(state=activity, runtime=self.seat.runtime))
            self._presence = (activity, now)

    def _lost(self, error: PeergateError) -> None:
        if error.message != self.trouble:
            log.warning("%s", error.message)
        self.trouble, self._presence = error.message, None
