"""An operator's client."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import Any

import anyio
from msgspec.structs import replace

from peergate.client.base import one_of, several
from peergate.client.conversations import ConversationReader
from peergate.client.delegation import DelegationOversight
from peergate.client.memory import MemoryReview
from peergate.client.oversight import ActionOversight
from peergate.client.roster import RosterReader
from peergate.client.scope_admin import ScopeAdmin
from peergate.wire.errors import Unavailable
from peergate.wire.ops import holds, identity, limits, settings
from peergate.wire.ops.audit import READ_AUDIT, AuditRecord, ReadAudit
from peergate.wire.ops.holds import Hold, Settled
from peergate.wire.ops.identity import PermissionMode
from peergate.wire.ops.settings import Mode

_RECORDS_A_TURN = 64


class Operator(MemoryReview, DelegationOversight, ActionOversight, RosterReader, ConversationReader, ScopeAdmin):
    """Made by `peergate.operate`. The usual work has methods here; `call` reaches every other operation."""

    async def add_agent(
        self,
        name: str,
        *,
        permission_mode: PermissionMode | str = PermissionMode.PROMPTING,
        host: str | None = None,
        tools: Sequence[str] | None = None,
        budget: float | None = None,
    ) -> str:
        """Return the text of the new agent's credentials file."""
        request = identity.AddAgent(
            name=name,
            permission_mode=one_of(PermissionMode, permission_mode),
            host=host,
            tools=None if tools is None else several(tools),
            budget=budget,
        )
        return (await self.call(identity.ADD_AGENT, request)).creds

    async def revoke_agent(self, name: str) -> None:
        await self.call(identity.REVOKE_AGENT, identity.Named(name=name))

    async def agents(self) -> list[identity.AgentInfo]:
        found: list[identity.AgentInfo] = []
        while True:
            page = await self.call(identity.LIST_AGENTS, identity.ListNames(after=found[-1].name if found else ""))
            found += page.agents
            if not page.more:
                return found

    async def set_inbound(self, agent: str, mode: Mode | str, *, sender: str | None = None) -> None:
        """`agent` may be `*`, for the whole tenant."""
        await self.call(settings.SET_INBOUND, settings.SetInbound(agent=agent, sender=sender, mode=one_of(Mode, mode)))

    async def allow(self, agent: str, *, sender: str, for_s: int = 3600) -> settings.Allowed:
        """Release what is held from `sender` to `agent`, and hold nothing more between them for a time."""
        return await self.call(settings.ALLOW_PAIR, settings.AllowPair(agent=agent, sender=sender, for_s=for_s))

    async def set_limits(self, **values: float) -> limits.Limits:
        return await self.call(limits.SET_LIMITS, limits.SetLimits(**values))

    async def holds(self, **filters: Any) -> list[Hold]:
        """What is waiting, oldest first. `filters` are the fields of `ListHolds`."""
        found: list[Hold] = []
        while True:
            page = await self.call(
                holds.LIST_HOLDS, holds.ListHolds(after=found[-1].hold if found else None, **filters)
            )
            found += page.holds
            if not page.more:
                return found

    async def release(self, hold: str) -> Settled:
        return await self.call(holds.RELEASE, holds.Release(hold=hold))

    async def deny(self, hold: str, *, note: str | None = None) -> Settled:
        return await self.call(holds.DENY, holds.Deny(hold=hold, note=note))

    async def audit(self, *, after: int = 0, **filters: Any) -> AsyncIterator[AuditRecord]:
        """The records that exist now, oldest first. `filters` are the fields of `ReadAudit`."""
        request = ReadAudit(after=after, limit=5000, **filters)
        page = await self.call(READ_AUDIT, request)
        request = replace(request, before=request.before or page.head_seq + 1)
        while page.cursor is not None:
            # The broker reads the next page meanwhile.
            request = replace(request, after=page.cursor)
            ahead = asyncio.ensure_future(self.call(READ_AUDIT, request))
            try:
                for number, record in enumerate(page.records):
                    # A reader may never wait for anything, and the call moves only while the event loop turns.
                    if not (number % _RECORDS_A_TURN or ahead.done()):
                        await asyncio.sleep(0)
                    yield record
                deadline = anyio.current_time() + self.connection.timeout
                try:
                    page = await ahead
                except Unavailable:
                    # The time that the reader took is not the broker's.
                    if (left := deadline - anyio.current_time()) <= 0:
                        raise
                    page = await self.call(READ_AUDIT, request, timeout=left)
            finally:
                if not ahead.cancel() and not ahead.cancelled():
                    ahead.exception()
        for record in page.records:
            yield record
