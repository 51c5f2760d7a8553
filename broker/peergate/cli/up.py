"""`peergate up`."""

import click

from peergate.cli import running, session
from peergate.cli.output import say
from peergate.home import DEFAULT_CONSOLE_PORT, DEFAULT_PORT

_PORT = click.IntRange(0, 65535)


@click.command()
@session.home_option
@click.option("--port", type=_PORT, default=DEFAULT_PORT, show_default=True, help="NATS's port; 0 picks a free one.")
@click.option("--console-port", type=_PORT, default=DEFAULT_CONSOLE_PORT, show_default=True, help="The console's port.")
def up(port: int, console_port: int) -> None:
    """Start NATS, Redis, the interceptor and the console on loopback, and run until Ctrl-C."""
    from peergate.local.up import up as start

    home = session.home()

    async def main() -> None:
        async with start(home, port=port, say=say) as (url, interceptor):
            from peergate.console.host import serve_console

            async with serve_console(interceptor, nats_url=url, host="127.0.0.1", port=console_port) as console:
                await running.stay_ready(f"peergate ready at {url}, console at {console}\n{running.next_steps(home)}")

    running.until_stopped(main)
