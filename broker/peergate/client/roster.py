"""The roster and presence."""

import asyncio
import contextlib

import anyio

from peergate.client.base import Client, one_of
from peergate.client.connection import Connection
from peergate.client.mail import Mail
from peergate.wire.errors import PeergateError
from peergate.wire.ops import roster
from peergate.wire.ops.identity import ListNames
from peergate.wire.ops.roster import Activity, Peer

_HEARTBEAT_S = 30
# A loop that handles many messages a second reports once for all of them.
_SETTLE_S = 0.25
_WORKING = {True: Activity.BUSY, False: Activity.IDLE}


class RosterReader(Client):
    async def roster(self) -> list[Peer]:
        """Every agent of the tenant, by name, with its presence and unread count."""
        found: list[Peer] = []
        while True:
            page = await self.call(roster.LIST_ROSTER, ListNames(after=found[-1].name if found else ""))
            found += page.agents
            if not page.more:
                return found


class Roster(RosterReader, Mail):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._activity = Activity.OFFLINE
        self._follows_inbox = True
        self._stirred = asyncio.Event()
        self._reporting = asyncio.Lock()
        self._heartbeat: asyncio.Task[None] | None = None

    async def set_presence(
        self, state: Activity | str | None = None, *, runtime: str | None = None, role: str | None = None
    ) -> None:
        """Say what this agent is and does. It is reported again for as long as the connection is open.

        Once a `state` has been given, `inbox` no longer sets it.
        """
        if state is not None:
            self._activity, self._follows_inbox = one_of(Activity, state), False
        elif self._heartbeat is None:
            self._activity = Activity.IDLE
        self._keep_reporting()
        await self._report(runtime, role)

    async def tell_when_idle(self, agent: str) -> roster.Watching:
        """Ask for one notice, with `wake` set, when an agent goes idle or offline. None comes unless `waiting`."""
        return await self.call(roster.WATCH_IDLE, roster.WatchIdle(agent=agent))

    def _working(self, busy: bool) -> None:
        if self._follows_inbox and self._activity is not (activity := _WORKING[busy]):
            self._activity = activity
            self._stirred.set()
            self._keep_reporting()

    def _keep_reporting(self) -> None:
        if self._heartbeat is None:
            self._heartbeat = asyncio.create_task(self._beat())

    async def _beat(self) -> None:
        while not self.connection.failure:
            with anyio.move_on_after(_HEARTBEAT_S):
                await self._stirred.wait()
            await asyncio.sleep(_SETTLE_S)
            self._stirred.clear()
            with contextlib.suppress(PeergateError):
                await self._report()

    async def _report(self, runtime: str | None = None, role: str | None = None) -> None:
        async with self._reporting:
            request = roster.SetPresence(state=self._activity, runtime=runtime, role=role)
            await self.call(roster.SET_PRESENCE, request)

    async def _leave(self) -> None:
        if self._heartbeat:
            self._heartbeat.cancel()
            self._activity, self._follows_inbox = Activity.OFFLINE, False
            if self.connection.connected:
                with contextlib.suppress(PeergateError), anyio.move_on_after(1):
                    await self._report()
        await super()._leave()
