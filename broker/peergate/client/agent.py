"""An agent's client."""

from peergate.client.actions import Actions
from peergate.client.base import one_of
from peergate.client.conversations import Conversations
from peergate.client.delegation import Delegation
from peergate.client.mail import Mail
from peergate.client.memory import Memory
from peergate.client.roster import Roster
from peergate.client.scopes import Scopes
from peergate.wire.ops import identity, settings
from peergate.wire.ops.settings import Mode


class Agent(Scopes, Actions, Delegation, Memory, Conversations, Roster, Mail):
    """Made by `peergate.connect`."""

    async def peers(self) -> list[str]:
        """The names of the tenant's other agents."""
        names: list[str] = []
        while True:
            page = await self.call(identity.LIST_AGENTS, identity.ListNames(after=names[-1] if names else ""))
            names += [agent.name for agent in page.agents]
            if not page.more:
                return [name for name in names if name != self.name]

    async def tighten(self, mode: Mode | str, *, sender: str | None = None) -> None:
        """Hold or refuse mail, from one sender or from all. Only an operator can undo this."""
        await self.call(
            settings.SET_INBOUND, settings.SetInbound(agent=self.name, sender=sender, mode=one_of(Mode, mode))
        )
