"""An operator's side of gated execution."""

from typing import Any

from peergate.client.base import Client
from peergate.wire.ops import actions, policy, proposals
from peergate.wire.ops.policy import Applied, Policy
from peergate.wire.ops.proposals import Approved, GrantsRevoked, Proposal, ProposalDetail


class ActionOversight(Client):
    async def proposals(self, **filters: Any) -> list[Proposal]:
        """The pending proposals, oldest first. `filters` are the fields of `ListProposals`."""
        return await list_proposals(self, **filters)

    async def proposal(self, proposal: str) -> ProposalDetail:
        return await self.call(proposals.SHOW_PROPOSAL, proposals.ShowProposal(proposal=proposal))

    async def approve(self, proposal: str, **fields: Any) -> Approved:
        """`fields` are those of `Approve`. To deny a proposal, pass its id to `deny`."""
        return await self.call(proposals.APPROVE, proposals.Approve(proposal=proposal, **fields))

    async def revoke_grant(self, grant: str) -> GrantsRevoked:
        return await self.call(proposals.REVOKE_GRANT, proposals.RevokeGrant(grant=grant))

    async def allow_class(self, agent: str, kind: str, *, asker: str, for_s: float = 3600) -> actions.Allowance:
        """For a time, let `agent` carry out a class of action whenever `asker` asks."""
        return await self.call(
            actions.ALLOW_CLASS, actions.AllowClass(agent=agent, asker=asker, class_=kind, for_s=for_s)
        )

    async def set_capabilities(self, agent: str, **capabilities: Any) -> actions.Capabilities:
        """Such as `execute=False` or `gate=["deploy"]`."""
        return await self.call(actions.SET_CAPABILITIES, actions.SetCapabilities(agent=agent, **capabilities))

    async def apply_policy(self, new: Policy) -> Applied:
        return await self.call(policy.APPLY_POLICY, policy.ApplyPolicy(policy=new))


async def list_proposals(client: Client, **filters: Any) -> list[Proposal]:
    found: list[Proposal] = []
    while True:
        after = found[-1].proposal if found else None
        page = await client.call(proposals.LIST_PROPOSALS, proposals.ListProposals(after=after, **filters))
        found += page.proposals
        if not page.more:
            return found
