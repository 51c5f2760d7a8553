"""Delegating to child agents."""

import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

import anyio

from peergate.client.base import Client, one_of, several
from peergate.wire.errors import Forbidden, PeergateError
from peergate.wire.operation import Query
from peergate.wire.ops import delegation as ops
from peergate.wire.ops.delegation import Delegated, DelegationDetail, DelegationInfo, DelegationState, Status

_FIRST_PAUSE_S = 0.02
_LONGEST_PAUSE_S = 0.5


class DelegationOversight(Client):
    """What a parent and an operator can both do."""

    async def delegations(
        self, *, root: str | None = None, active: bool = False, prefix: str | None = None
    ) -> list[DelegationInfo]:
        """Oldest first. An agent sees those below it, and an operator all. `prefix` starts an id, or is a name."""
        found: list[DelegationInfo] = []
        while True:
            after = found[-1].created_at if found else None
            request = ops.ListDelegations(root=root, active=active, prefix=prefix, after=after)
            page = await self.call(ops.LIST_DELEGATIONS, request)
            found += page.delegations
            if not page.more:
                return found

    async def delegation(self, delegation: str) -> DelegationDetail:
        return await self.call(ops.SHOW_DELEGATION, ops.ShowDelegation(delegation=delegation))

    async def delegation_ended(self, delegation: str) -> DelegationDetail:
        """Wait until it ends, which is at its deadline at the latest. `result` is set if the child handed one back."""
        pause = _FIRST_PAUSE_S
        while (detail := await self.delegation(delegation)).delegation.state is DelegationState.ACTIVE:
            await anyio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_S)
        return detail

    async def cancel_delegation(self, delegation: str) -> ops.Cancelled:
        return await self.call(ops.CANCEL_DELEGATION, ops.Cancel(delegation=delegation))


class Delegation(DelegationOversight):
    async def delegate(
        self,
        task: str,
        *,
        tools: Sequence[str] = (),
        sources: Sequence[str] = (),
        data: Any = None,
        objects: Sequence[str] | None = None,
        peers: Sequence[str] | None = None,
        memory: Sequence[str] | None = None,
        purpose: str | None = None,
        budget: float | None = None,
        ttl_s: float = 3600,
        id: str | None = None,
    ) -> Delegated:
        """Make a child. If that is accepted, pass the answer's `creds` to `peergate.connect` in the worker."""
        request = ops.Delegate(
            task=ops.Task(instructions=task, sources=several(sources), data=data),
            tools=several(tools),
            objects=None if objects is None else several(objects),
            peers=None if peers is None else several(peers),
            memory=None if memory is None else several(memory),
            purpose=purpose,
            budget=budget,
            ttl_s=ttl_s,
            id=id,
        )
        return await self.call(ops.DELEGATE, request)

    @contextlib.asynccontextmanager
    async def child(self, task: str, **rights: Any) -> AsyncIterator[Delegated]:
        """`delegate` for the length of a block: a child that has not finished by its end is cancelled.

        A refusal raises `Forbidden`, with the reason as its code.
        """
        child = await self.delegate(task, **rights)
        if not child.accepted:
            raise Forbidden(child.detail, code=child.reason)
        try:
            yield child
        except BaseException:
            # The block's own error matters more, and the deadline ends the child in any case.
            with anyio.CancelScope(shield=True), contextlib.suppress(PeergateError):
                await self.cancel_delegation(child.delegation)
            raise
        with anyio.CancelScope(shield=True):
            await self.cancel_delegation(child.delegation)

    async def spend(self, amount: float, *, id: str | None = None) -> ops.Spent:
        """Draw on the tree's budget. Do the paid work only if this is accepted."""
        return await self.call(ops.SPEND, ops.Spend(amount=amount, id=id))

    async def bundle(self) -> ops.Bundle:
        """As a child: the task, tools and memory that are yours at this moment."""
        return await self.call(ops.GET_BUNDLE, Query())

    async def hand_back(
        self,
        summary: str,
        *,
        status: Status | str = Status.COMPLETED,
        data: Any = None,
        sources: Sequence[str] = (),
        claims: Mapping[str, str | None] | Sequence[tuple[str, str | None]] = (),
    ) -> ops.Finished:
        """As a child: report, and end. `claims` pairs each tool that succeeded with its `run` from `begin`."""
        pairs = claims.items() if isinstance(claims, Mapping) else claims
        request = ops.Finish(
            summary=summary,
            status=one_of(Status, status),
            data=data,
            sources=several(sources),
            claims=tuple(ops.Claim(tool=tool, run=run) for tool, run in pairs),
        )
        return await self.call(ops.FINISH_DELEGATION, request)
