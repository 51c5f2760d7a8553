"""`peergate up`."""

import logging
import signal

import anyio
import click

from peergate.cli import session
from peergate.cli.output import say
from peergate.home import DEFAULT_CONSOLE_PORT, DEFAULT_PORT


@click.command()
@session.home_option
@click.option("--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, show_default=True, help="NATS's port.")
@click.option("--console-port", type=click.IntRange(0, 65535), default=DEFAULT_CONSOLE_PORT, show_default=True)
def up(port: int, console_port: int) -> None:
    """Start NATS, Redis and the interceptor on loopback, and run until Ctrl-C."""
    from peergate.local.up import up as start

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")

    async def serve() -> None:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async with start(session.home(), port=port, say=say) as url:
                say(f"peergate ready at {url}")
                await anext(signals)

    session.run(serve())
