"""A lease that renews itself, and a send that reports its own outcome."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import anyio

from peergate.client.base import Client
from peergate.wire.decision import Decision, refuse
from peergate.wire.errors import PeergateError, Unavailable
from peergate.wire.ops import holds, reservations, scopes
from peergate.wire.ops.reservations import Result, SendDecision
from peergate.wire.ops.scopes import LeaseDecision

_RENEWALS = 3
_LOOK_AGAIN_S = 0.5
_PARTING_S = 5


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


class NotAccepted(PeergateError):
    """A block was not entered, because `decision` was held or refused. `code` is the decision's reason."""

    def __init__(self, decision: LeaseDecision | SendDecision) -> None:
        super().__init__(decision.detail, code=decision.reason)
        self.decision = decision


class Duplicate(NotAccepted):
    """The key was already reserved, so the send must not be repeated."""


class LeaseLost(PeergateError):
    """A block was cancelled. `decision` is the broker's refusal, or None if the lease ran out unanswered."""

    code = "lease_lost"

    def __init__(self, scope: str, decision: Decision | None) -> None:
        why = decision.detail if decision else "It could not be renewed in time."
        super().__init__(f"the lease on {scope} was lost. {why}")
        self.decision = decision


class Sending:
    """A send in progress. It counts as sent if its block ends, and as uncertain if the block raises."""

    def __init__(self, decision: SendDecision) -> None:
        self.decision = decision
        self.result: Result | None = None

    def failed(self) -> None:
        """Say that it is known not to have left, which frees the key."""
        self.result = Result.FAILED


@asynccontextmanager
async def sending(
    client: Client,
    ask: Callable[[], Awaitable[SendDecision]],
    wait: bool | float = False,
    check: Callable[[], None] | None = None,
) -> AsyncIterator[Sending]:
    decision = await ask()
    if decision.held and decision.hold and wait:
        decision = await _after_hold(client, decision, ask, math.inf if wait is True else wait)
    if not decision.accepted:
        raise (Duplicate if decision.reason in ("duplicate", "uncertain") else NotAccepted)(decision)
    send, result = Sending(decision), Result.FAILED
    try:
        if check:
            check()
        result = Result.UNCERTAIN
        yield send
        result = Result.SENT
    finally:
        if decision.reservation:
            report = reservations.Complete(reservation=decision.reservation, result=send.result or result)
            # Unreported, it becomes uncertain, which keeps the key taken. The block's own outcome matters more.
            with anyio.CancelScope(shield=True), contextlib.suppress(Unavailable):
                await client.call(reservations.COMPLETE, report)


async def _after_hold(
    client: Client, held: SendDecision, ask: Callable[[], Awaitable[SendDecision]], wait_s: float
) -> SendDecision:
    deadline = anyio.current_time() + wait_s
    while anyio.current_time() < deadline:
        await anyio.sleep(_LOOK_AGAIN_S)
        [hold] = (await client.call(holds.LIST_SENT_HOLDS, holds.ListHolds(state=None, prefix=held.hold))).holds
        if hold.state is holds.HoldState.RELEASED:
            return await ask()
        if hold.state is not holds.HoldState.HELD:
            detail = f"The held send is now {hold.state}. {hold.note or ''}".rstrip()
            return SendDecision.of(refuse(hold.state.value, "hold", detail), scope=held.scope, hold=hold.hold)
    return held


class Ownership:
    """Made by `Agent.own`."""

    def __init__(self, client: Client, claimed: LeaseDecision, ttl_s: float, asked_at: float) -> None:
        assert claimed.scope and claimed.fence
        self.scope, self.fence = claimed.scope, claimed.fence
        self.refusal: Decision | None = None
        # By this process's clock, so that the block ends in time whether or not the broker can be heard.
        self.block = anyio.CancelScope(deadline=asked_at + ttl_s)
        self._client = client
        self._ttl_s = ttl_s
        self._ended = False
        self._again = False
        self._renewing: asyncio.Task[None] | None = None
        self._timer = asyncio.get_running_loop().call_at(asked_at + ttl_s / _RENEWALS, self.check_now)

    def once(
        self,
        *,
        key: str,
        scope: str | None = None,
        text: str = "",
        ttl_s: float = reservations.DEFAULT_RESERVATION_MS / 1000,
        while_leased: bool = False,
    ) -> AbstractAsyncContextManager[Sending]:
        """Run a block for a key once, across all agents. Raises `Duplicate`, or `NotAccepted`, in place of running it.

        `scope` may name a scope inside the owned one, such as a thread of the channel. A block that outlasts `ttl_s`
        is shown as uncertain until it ends, unless `while_leased`.
        """
        request = reservations.Reserve(
            scope=scope or self.scope,
            fence=self.fence,
            key=key,
            text=text,
            ttl_ms=milliseconds(ttl_s),
            while_leased=while_leased,
        )
        return sending(self._client, lambda: self._client.call(reservations.RESERVE, request), check=self._check)

    async def hand_over(self, to: str) -> LeaseDecision:
        """Once this is accepted the block goes on, but can reserve nothing more."""
        request = scopes.Handover(scope=self.scope, fence=self.fence, to=to)
        self._stop_renewing()
        try:
            decision = await self._client.call(scopes.HANDOVER, request)
            if decision.accepted:
                self._ended, self.block.deadline = True, math.inf
            return decision
        finally:
            self.check_now()

    def check_now(self) -> None:
        """Renew at once, which cancels the block if the lease is gone."""
        if self._renewing:
            self._again = True
        elif not self._ended:
            self._timer.cancel()
            self._renewing = asyncio.create_task(self._renew())

    async def close(self) -> None:
        self._stop_renewing()
        ended, self._ended = self._ended, True
        if not ended:
            # If this fails, the lease lapses by itself.
            with contextlib.suppress(PeergateError):
                request = scopes.Fenced(scope=self.scope, fence=self.fence)
                await self._client.call(scopes.RELEASE_SCOPE, request, timeout=min(self._ttl_s, _PARTING_S))

    def _check(self) -> None:
        """A process that was paused while the answer travelled must not act on it."""
        if self.block.cancel_called or anyio.current_time() >= self.block.deadline:
            raise LeaseLost(self.scope, self.refusal)

    def _stop_renewing(self) -> None:
        self._timer.cancel()
        if self._renewing:
            self._renewing.cancel()
            self._renewing = None

    async def _renew(self) -> None:
        asked_at, self._again = anyio.current_time(), False
        try:
            request = scopes.Renew(scope=self.scope, fence=self.fence)
            decision = await self._client.call(scopes.RENEW, request, timeout=self._ttl_s)
        except PeergateError:
            return self.block.cancel()
        if not decision.accepted:
            self.refusal = decision
            return self.block.cancel()
        self.block.deadline = asked_at + self._ttl_s
        self._renewing = None
        next_at = asked_at if self._again else asked_at + self._ttl_s / _RENEWALS
        self._timer = asyncio.get_running_loop().call_at(next_at, self.check_now)
