"""`peergate scope run`: a command that runs only while it has the lease."""

import asyncio
import contextlib
import os
import signal
import subprocess
from typing import TYPE_CHECKING

import click

from peergate.cli import output
from peergate.cli.durations import DURATION
from peergate.cli.session import as_agent
from peergate.wire.decision import Outcome

if TYPE_CHECKING:
    from peergate.client.agent import Agent
    from peergate.client.ownership import Ownership

_GRACE_S = 0.5
_FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_CANNOT_RUN = 127
# However this process ends, the watcher's input closes, and it kills the command's process group.
_WATCHER = 'read -r _; kill -KILL "-$0" 2>/dev/null'


@click.command()
@click.argument("scope")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--wait", type=DURATION, help="Queue for the lease this long, such as 10m. [default: do not wait]")
@click.option("--ttl", type=DURATION, default="30s", show_default=True, help="The lease's length. It is renewed.")
@click.option("--key", help="Run once for this key, such as today's date, whoever asks.")
@click.option(
    "--failed-on", metavar="CODE", type=int, multiple=True, help="An exit code that means nothing was sent. Repeatable."
)
@as_agent
async def run(
    agent: Agent,
    scope: str,
    command: tuple[str, ...],
    wait: float | None,
    ttl: float,
    key: str | None,
    failed_on: tuple[int, ...],
) -> int:
    """Run a command while holding a scope's lease: peergate scope run SCOPE -- COMMAND...

    It gets PEERGATE_SCOPE and PEERGATE_FENCE, and is stopped, with its children, if the lease is lost. The exit code
    is the command's own, or 4 if it was refused or stopped. With --key, a command that fails leaves the key uncertain,
    unless its code is one of --failed-on, which frees the key.
    """
    from peergate.client.ownership import LeaseLost, NotAccepted
    from peergate.wire.ops.reservations import Result

    try:
        async with agent.own(scope, ttl_s=ttl, wait=wait or False) as owned:
            if key is None:
                return _CANNOT_RUN if (code := await _execute(command, owned)) is None else code
            async with owned.once(key=key, ttl_s=ttl, while_leased=True) as send:
                code = await _execute(command, owned)
                if code is None or code in failed_on:
                    send.failed()
                elif code:
                    send.result = Result.UNCERTAIN
                return _CANNOT_RUN if code is None else code
    except NotAccepted as error:
        if output.wants_json():
            output.print_json(error.decision)
        output.say(f"not run: {error.message}", err=True)
    except LeaseLost as error:
        output.say(f"stopped: {error.message}", colour="red", err=True)
    return output.EXIT_CODES[Outcome.REFUSED]


async def _execute(command: tuple[str, ...], owned: Ownership) -> int | None:
    """The exit code, or None if it could not be started."""
    import anyio

    environment = os.environ | {"PEERGATE_SCOPE": owned.scope, "PEERGATE_FENCE": str(owned.fence)}
    try:
        process = subprocess.Popen(command, env=environment, start_new_session=True)
    except OSError as error:
        output.say(f"error: {command[0]} cannot be run: {error.strerror}", colour="red", err=True)
        return None

    def send(number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, number)

    loop = asyncio.get_running_loop()
    for number in _FORWARDED:
        loop.add_signal_handler(number, send, number)
    # Ctrl-Z would stop the renewals and leave the command running.
    loop.add_signal_handler(signal.SIGTSTP, lambda: None)
    with subprocess.Popen(["/bin/sh", "-c", _WATCHER, str(process.pid)], stdin=subprocess.PIPE, start_new_session=True):
        ended = loop.run_in_executor(None, process.wait)
        try:
            code = await asyncio.shield(ended)
        finally:
            send(signal.SIGTERM)
            with anyio.move_on_after(_GRACE_S, shield=True):
                await asyncio.shield(ended)
    return 128 - code if code < 0 else code
