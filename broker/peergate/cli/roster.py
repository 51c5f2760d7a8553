"""`peergate roster`."""

from typing import TYPE_CHECKING

import click

from peergate.cli.durations import DURATION
from peergate.cli.output import relative, show, table
from peergate.cli.session import as_agent, as_either

if TYPE_CHECKING:
    from peergate.client.agent import Agent
    from peergate.client.base import Client


class _Roster(click.Group):
    """`peergate roster` and its options stand for `peergate roster list`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        bare = not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names)
        return super().parse_args(ctx, ["list", *args] if bare else args)


@click.group(cls=_Roster)
def roster() -> None:
    """Show who is there, and who is busy."""


@roster.command("list")
@as_either
async def list_agents(client: Client) -> None:
    """List the agents. This is the default."""
    from peergate.client.roster import RosterReader

    peers = await RosterReader(client.connection).roster()
    rows = [(each.name, each.state, relative(each.since), each.unread, each.runtime, each.role) for each in peers]
    table(
        {"agents": peers}, ("name", "state", "since", "unread", "runtime", "role"), rows, empty="There are no agents."
    )


@roster.command("set")
@click.argument("state", type=click.Choice(["idle", "busy", "offline"]))
@click.option("--runtime", metavar="LABEL", help="What it runs in.")
@click.option("--role", metavar="LABEL", help="What it does, such as reviewer.")
@click.option("--for", "ttl_s", type=DURATION, default="90s", show_default=True, help="It is offline after this.")
@as_agent
async def set_presence(agent: Agent, state: str, runtime: str | None, role: str | None, ttl_s: float) -> None:
    """Report an agent's presence."""
    from peergate.wire.ops.roster import SET_PRESENCE, Activity, SetPresence

    reply = await agent.call(SET_PRESENCE, SetPresence(state=Activity(state), runtime=runtime, role=role, ttl_s=ttl_s))
    show(reply, f"{agent.name} is {state}.")


@roster.command()
@click.argument("name")
@as_agent
async def watch(agent: Agent, name: str) -> None:
    """Ask for one notice when NAME next goes idle."""
    peer = await agent.tell_when_idle(name)
    promise = "One notice will say when it goes idle." if peer.waiting else "No notice is needed."
    show(peer, f"{peer.name} is {peer.state}, with {peer.unread:,} unread. {promise}")
