"""Owning a scope, and sending in it once."""

import asyncio
import contextlib
import math
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import partial

import anyio

from peergate.client.base import one_of, several
from peergate.client.connection import Connection
from peergate.client.mail import Mail
from peergate.client.ownership import LeaseLost, NotAccepted, Ownership, Sending, milliseconds, sending
from peergate.wire.envelope import Envelope, Notice
from peergate.wire.errors import PeergateError
from peergate.wire.ops import attestation, reservations, scope_policies, scopes
from peergate.wire.ops.reservations import Result, SendDecision
from peergate.wire.ops.scope_policies import ANY_SURFACE, Protected, ScopeMode
from peergate.wire.ops.scopes import LeaseDecision
from peergate.wire.scope_names import lineage, nested, parse_scope, surface_of, unalias

_LEASE_S = scopes.DEFAULT_LEASE_MS / 1000
_RESERVATION_S = reservations.DEFAULT_RESERVATION_MS / 1000
_ASK_AGAIN_S = scopes.TICKET_S / 5

_ENCLOSING: ContextVar[tuple[Ownership, ...]] = ContextVar("enclosing", default=())
"""The `own` blocks that the current task is in. Another task of the same process is another writer."""


def is_protected(known: Protected, scope: str) -> bool:
    """Whether a send must not leave while the broker cannot be asked, going by its last `protected_scopes`."""
    scope = unalias(parse_scope(scope), known.aliases.get)
    if known.all_frozen or not set(known.frozen).isdisjoint(lineage(scope)):
        return True
    now = datetime.now(UTC)
    if any(now < known.crowded.get(surface, now) for surface in (surface_of(scope), ANY_SURFACE)):
        return True
    for name in lineage(scope):
        if now < known.leased.get(name, now):
            return True
        if name in known.modes:
            return known.modes[name] in (ScopeMode.ENFORCE, ScopeMode.FROZEN)
    return False


class Scopes(Mail):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._owned: set[Ownership] = set()
        self._in_line: set[asyncio.Event] = set()
        self.watchers.append(self._scope_news)

    @asynccontextmanager
    async def own(self, scope: str, *, ttl_s: float = _LEASE_S, wait: bool | float = False) -> AsyncIterator[Ownership]:
        """Hold a scope's lease for a block, renewing it. `wait` queues for it, for ever or for that many seconds.

        Raises `NotAccepted` if it cannot be had. If it is lost, the block is cancelled and `LeaseLost` is raised.
        """
        await self.connection.listen()
        decision, asked_at = await self._claim(scope, ttl_s, wait)
        if not decision.accepted:
            raise NotAccepted(decision)
        ownership = Ownership(self, decision, ttl_s, asked_at)
        self._owned.add(ownership)
        outer = _ENCLOSING.get()
        _ENCLOSING.set((*outer, ownership))
        try:
            with ownership.block:
                yield ownership
        finally:
            _ENCLOSING.set(outer)
            self._owned.discard(ownership)
            with anyio.CancelScope(shield=True):
                await ownership.close()
        if ownership.block.cancelled_caught:
            raise LeaseLost(ownership.scope, ownership.refusal)

    def once(
        self, scope: str, *, key: str, text: str = "", ttl_s: float = _RESERVATION_S, wait: bool | float = False
    ) -> AbstractAsyncContextManager[Sending]:
        """`Ownership.once` without a lease, as an adapter sends: where nothing protects the scope, it stops nothing.

        If the send is held, `wait` waits for the operator, for ever or for that many seconds.
        """
        return sending(self, partial(self.guard, scope, key=key, text=text, ttl_s=ttl_s), wait)

    async def claim(self, scope: str, *, ttl_s: float = _LEASE_S, wait: bool | float = False) -> LeaseDecision:
        """Take a lease that the caller must renew and release."""
        return (await self._claim(scope, ttl_s, wait))[0]

    async def renew(self, scope: str, fence: int) -> LeaseDecision:
        return await self.call(scopes.RENEW, scopes.Renew(scope=scope, fence=fence))

    async def release_scope(self, scope: str, fence: int) -> LeaseDecision:
        return await self.call(scopes.RELEASE_SCOPE, scopes.Fenced(scope=scope, fence=fence))

    async def hand_over(self, scope: str, fence: int, *, to: str, ttl_s: float = _LEASE_S) -> LeaseDecision:
        request = scopes.Handover(scope=scope, fence=fence, to=to, ttl_ms=milliseconds(ttl_s))
        return await self.call(scopes.HANDOVER, request)

    async def reserve(
        self, scope: str, fence: int, key: str, *, text: str = "", ttl_s: float = _RESERVATION_S, id: str | None = None
    ) -> SendDecision:
        request = reservations.Reserve(scope=scope, fence=fence, key=key, text=text, ttl_ms=milliseconds(ttl_s), id=id)
        return await self.call(reservations.RESERVE, request)

    async def guard(
        self,
        scope: str,
        *,
        key: str | None = None,
        text: str = "",
        fence: int | None = None,
        edit: bool = False,
        runtime: str | None = None,
        ttl_s: float = _RESERVATION_S,
        id: str | None = None,
    ) -> SendDecision:
        """Ask whether a send may leave. If the answer has a `reservation`, complete it afterwards."""
        request = reservations.Guard(
            scope=scope, key=key, text=text, fence=fence, edit=edit, runtime=runtime, ttl_ms=milliseconds(ttl_s), id=id
        )
        return await self.call(reservations.GUARD, request)

    async def complete(self, reservation: str, result: Result | str = Result.SENT) -> SendDecision:
        request = reservations.Complete(reservation=reservation, result=one_of(Result, result))
        return await self.call(reservations.COMPLETE, request)

    async def uncertain_sends(self) -> list[reservations.Reservation]:
        """This agent's oldest uncertain sends. Look for each where it was going, then `complete` it."""
        return (await self.call(reservations.LIST_RESERVATIONS, reservations.ListReservations())).reservations

    async def probe(self, scope: str, *, runtime: str | None = None, id: str | None = None) -> SendDecision:
        return await self.call(attestation.PROBE, attestation.Probe(scope=scope, runtime=runtime, id=id))

    async def attest(
        self,
        runtime: str,
        hooks: Sequence[str],
        *,
        surfaces: Sequence[str] | None = None,
        open_paths: Sequence[str] = (),
        version: str | None = None,
        ttl_s: float = 30,
    ) -> attestation.Attested:
        """One heartbeat. Repeat it well within `ttl_s`, and only while the hooks really are live."""
        request = attestation.Attest(
            runtime=runtime,
            hooks=several(hooks),
            surfaces=None if surfaces is None else several(surfaces),
            open_paths=several(open_paths),
            version=version,
            ttl_ms=milliseconds(ttl_s),
        )
        return await self.call(attestation.ATTEST, request)

    async def protected_scopes(self) -> Protected:
        return await self.call(scope_policies.LIST_PROTECTED, scope_policies.ListProtected())

    async def show_scope(self, scope: str) -> scope_policies.ScopeStatus:
        return await self.call(scope_policies.SHOW_SCOPE, scope_policies.ShowScope(scope=scope))

    async def _claim(self, scope: str, ttl_s: float, wait: bool | float) -> tuple[LeaseDecision, float]:
        """The answer, and when it was asked for: a lease cannot have begun before then."""
        scope = parse_scope(scope)
        holding = tuple(own.fence for own in _ENCLOSING.get() if own in self._owned and nested(own.scope, scope))
        ask = partial(scopes.Claim, scope=scope, ttl_ms=milliseconds(ttl_s), holding=holding)
        if not wait:
            asked_at = anyio.current_time()
            return await self.call(scopes.CLAIM, ask()), asked_at
        return await self._queue(scope, ask, math.inf if wait is True else wait)

    async def _queue(self, scope: str, ask: Callable[..., scopes.Claim], wait_s: float) -> tuple[LeaseDecision, float]:
        await self.connection.listen()
        ticket, turn, deadline = secrets.token_hex(8), asyncio.Event(), anyio.current_time() + wait_s
        self._in_line.add(turn)
        decision = None
        try:
            while True:
                turn.clear()
                asked_at = anyio.current_time()
                decision = await self.call(scopes.CLAIM, ask(ticket=ticket))
                if decision.reason != "queued" or asked_at >= deadline:
                    return decision, asked_at
                with anyio.move_on_after(min(_ASK_AGAIN_S, deadline - asked_at)):
                    await turn.wait()
        finally:
            self._in_line.discard(turn)
            if decision and not decision.accepted:
                # If this fails, the place lapses by itself.
                with anyio.CancelScope(shield=True), contextlib.suppress(PeergateError):
                    await self.call(scopes.LEAVE_QUEUE, scopes.LeaveQueue(scope=scope, ticket=ticket), timeout=1)

    def _scope_news(self, item: Envelope | Notice) -> None:
        if isinstance(item, Notice) and item.kind == "scope":
            for turn in self._in_line:
                turn.set()
            for ownership in self._owned:
                if ownership.scope == item.ref:
                    ownership.check_now()
