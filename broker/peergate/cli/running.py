"""What `up` and `serve` share: running until a signal, and saying what to do next."""

import gc
import os
import shlex
import signal
from collections.abc import Callable, Coroutine

import anyio

from peergate import logs
from peergate.cli import session
from peergate.cli.output import say
from peergate.home import Home


def until_stopped(main: Callable[[], Coroutine[None, None, None]]) -> None:
    """Run `main`, and cancel it at Ctrl-C or SIGTERM, during its start-up too."""
    logs.configure()

    async def run() -> None:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(main)
                await anext(signals)
                tasks.cancel_scope.cancel()

    session.run(run())


async def stay_ready(announcement: str) -> None:
    say(announcement)
    gc.set_threshold(20_000, 20, 20)
    await anyio.sleep_forever()


def next_steps(home: Home) -> str:
    command = shlex.quote(os.environ.get("PEERGATE_COMMAND", "peergate"))
    elsewhere = "PEERGATE_HOME" in os.environ or home != Home.find()
    steps = [f"export PEERGATE_HOME={shlex.quote(str(home.path))}"] * elsewhere + [
        f"{command} agent add ada",
        f"{command} agent add bob",
        f'{command} send --as ada bob "Hello, Bob."',
        f"{command} listen --as bob",
        f"{command} console    # a link that logs you in",
    ]
    listed = "".join(f"  {step}\n" for step in steps)
    return f"Its keys and data are in {home.path}\n\nNext, in another terminal:\n{listed}\nCtrl-C stops the broker."
