"""`peergate topic`."""

from typing import TYPE_CHECKING

import click

from peergate.cli.groups import Listing
from peergate.cli.output import show, table
from peergate.cli.session import as_agent, as_either
from peergate.wire.operation import Query
from peergate.wire.ops.topics import JOIN, LEAVE, LIST_TOPICS, TopicChange

if TYPE_CHECKING:
    from peergate.client.base import Client


@click.group(cls=Listing)
def topic() -> None:
    """Join, leave and list topics. The `#` may be left out, since a shell takes it for a comment."""


@topic.command()
@click.argument("pattern")
@as_agent
async def join(agent: Client, pattern: str) -> None:
    """Receive what is sent to a topic from now on.

    PATTERN is a topic such as builds.ci. In it, '*' stands for one part and '>' for the rest.
    """
    joined = await agent.call(JOIN, TopicChange(topic=pattern))
    show(joined, f"{joined.agent} joined {joined.topic}.")


@topic.command()
@click.argument("pattern")
@as_agent
async def leave(agent: Client, pattern: str) -> None:
    """Undo a join, given the same PATTERN."""
    left = await agent.call(LEAVE, TopicChange(topic=pattern))
    show(left, f"{left.agent} left {left.topic}.")


@topic.command("list")
@as_either
async def list_topics(client: Client) -> None:
    """List who has joined what. An agent sees its own."""
    found = await client.call(LIST_TOPICS, Query())
    members: dict[str, list[str]] = {}
    for joined in found.memberships:
        members.setdefault(joined.topic, []).append(joined.agent)
    rows = [(name, ", ".join(agents)) for name, agents in members.items()]
    table(found, ("topic", "members"), rows, empty="No topic has been joined.")
