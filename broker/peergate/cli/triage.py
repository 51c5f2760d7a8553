"""`peergate inbox`."""

from typing import TYPE_CHECKING

import click

from peergate.cli.output import relative, table
from peergate.cli.session import as_agent

if TYPE_CHECKING:
    from peergate.client.agent import Agent


@click.command()
@as_agent
async def inbox(agent: Agent) -> None:
    """Count what is unread by conversation, topic and sender, mentions first. `listen` shows the messages."""
    threads = await agent.triage()
    rows = [
        (each.kind, each.name, each.unread, each.mentions or "", ", ".join(each.senders), relative(each.latest_at))
        for each in threads
    ]
    table(
        {"threads": threads}, ("kind", "name", "unread", "mentions", "from", "latest"), rows, empty="Nothing is unread."
    )
