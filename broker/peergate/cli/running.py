"""What `up` and `serve` share: running until a signal, and saying what to do next."""

import logging
import os
import shlex
import signal
from collections.abc import Awaitable, Callable

import anyio

from peergate.cli import session
from peergate.home import Home


def until_stopped(main: Callable[[], Awaitable[None]]) -> None:
    """Run `main`, and cancel it at Ctrl-C or SIGTERM, during its start-up too."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")

    async def run() -> None:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(main)
                await anext(signals)
                tasks.cancel_scope.cancel()

    session.run(run())


def next_steps(home: Home) -> str:
    command = shlex.quote(os.environ.get("PEERGATE_COMMAND", "peergate"))
    elsewhere = "PEERGATE_HOME" in os.environ or home != Home.find()
    steps = [f"export PEERGATE_HOME={shlex.quote(str(home.path))}"] * elsewhere + [
        f"{command} agent add ada",
        f"{command} agent add bob",
        f'{command} send --as ada bob "Hello, Bob."',
        f"{command} listen --as bob",
        f"{command} console",
    ]
    return "\nNext, in another terminal:\n" + "".join(f"  {step}\n" for step in steps) + "\nCtrl-C stops the broker."
