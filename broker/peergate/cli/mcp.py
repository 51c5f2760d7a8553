"""`peergate mcp`."""

import functools
from collections.abc import Callable
from pathlib import Path

import click

from peergate.cli.session import as_agent, home, run, target
from peergate.client.agent import Agent
from peergate_adapters.seat import Seat


def _unless_seated(connected: Callable[[], None]) -> Callable[..., None]:
    @functools.wraps(connected)
    def invoke(seat: Path | None) -> None:
        if seat is None:
            return connected()
        from peergate_adapters.mcp import server

        run(server.through_sidecar(str(Seat.read(seat).path)))

    return invoke


@click.command()
@click.option("--seat", type=Path, metavar="FILE", help="Go through this seat's sidecar, as `peergate connect` does.")
@_unless_seated
@as_agent
async def mcp(agent: Agent) -> None:
    """Serve an agent's tools over MCP, on standard input and output.

    Name the agent with --as, --creds or PEERGATE_CREDS. An operator's credential is refused.
    """
    from peergate_adapters.mcp import server

    await server.direct(agent, home(), *target("agent"))
