"""An operator's work on scopes and freezes."""

from collections.abc import Sequence

from msgspec import UNSET, UnsetType

from peergate.client.base import Client, one_of, several
from peergate.wire.operation import Query
from peergate.wire.ops import attestation, freezes, reservations, scope_policies
from peergate.wire.ops.freezes import Freeze
from peergate.wire.ops.scope_policies import NonOwner, ScopeMode, ScopePolicy, ScopeStatus
from peergate.wire.ops.scopes import TAKEOVER, LeaseDecision, Scoped, Takeover


class ScopeAdmin(Client):
    async def protect(
        self,
        scope: str,
        *,
        owner: str | UnsetType | None = UNSET,
        mode: ScopeMode | str | None = None,
        non_owner: NonOwner | str | None = None,
        require_attestation: bool | None = None,
        deputies: Sequence[str] | None = None,
        aliases: Sequence[str] | None = None,
    ) -> ScopePolicy:
        """Set a policy, or change the parts that are given. With `owner=None` it goes to the first claimant."""
        request = scope_policies.Protect(
            scope=scope,
            owner=owner,
            mode=one_of(ScopeMode, mode) if mode else None,
            non_owner=one_of(NonOwner, non_owner) if non_owner else None,
            require_attestation=require_attestation,
            deputies=None if deputies is None else several(deputies),
            aliases=None if aliases is None else several(aliases),
        )
        return await self.call(scope_policies.PROTECT, request)

    async def unprotect(self, scope: str) -> ScopeStatus:
        return await self.call(scope_policies.UNPROTECT, Scoped(scope=scope))

    async def show_scope(self, scope: str) -> ScopeStatus:
        return await self.call(scope_policies.SHOW_SCOPE, scope_policies.ShowScope(scope=scope))

    async def scopes(self, *, observed: bool = False) -> list[ScopeStatus]:
        """Every scope with a policy, a live lease or a freeze, or only the `observed`, with what they would block."""
        found: list[ScopeStatus] = []
        while True:
            request = scope_policies.ListScopes(observed=observed, after=found[-1].scope if found else "")
            page = await self.call(scope_policies.LIST_SCOPES, request)
            found += page.scopes
            if not page.more:
                return found

    async def take_over(self, scope: str, *, to: str | None = None) -> LeaseDecision:
        return await self.call(TAKEOVER, Takeover(scope=scope, to=to))

    async def uncertain_sends(self, scope: str | None = None) -> list[reservations.Reservation]:
        """The oldest 1,000."""
        request = reservations.ListReservations(scope=scope, state=reservations.ReservationState.UNCERTAIN)
        return (await self.call(reservations.LIST_RESERVATIONS, request)).reservations

    async def settle_send(self, reservation: str, result: reservations.Result | str) -> reservations.SendDecision:
        request = reservations.Complete(reservation=reservation, result=one_of(reservations.Result, result))
        return await self.call(reservations.SETTLE, request)

    async def adapters(self) -> list[attestation.Attestation]:
        return (await self.call(attestation.LIST_ADAPTERS, Query())).adapters

    async def freeze(
        self, *, scope: str | None = None, agent: str | None = None, tenant: bool = False, note: str | None = None
    ) -> list[Freeze]:
        """Return every freeze that is now in force."""
        request = freezes.SetFreeze(scope=scope, agent=agent, tenant=tenant, note=note)
        return (await self.call(freezes.FREEZE, request)).freezes

    async def unfreeze(
        self, *, scope: str | None = None, agent: str | None = None, tenant: bool = False
    ) -> list[Freeze]:
        """Return the freezes that remain."""
        return (await self.call(freezes.UNFREEZE, freezes.Unfreeze(scope=scope, agent=agent, tenant=tenant))).freezes

    async def freezes(self) -> list[Freeze]:
        return (await self.call(freezes.LIST_FREEZES, Query())).freezes
