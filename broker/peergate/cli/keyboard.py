"""Asking the person at the terminal, while the connection stays alive and Ctrl-C still works."""

import os
import select
import sys

import anyio
import click

_POLL_S = 0.1


async def ask(question: str) -> str | None:
    """A line of standard input, or None at its end."""
    click.secho(question, bold=True, nl=False)
    line = b""
    while sys.stdin and not line.endswith(b"\n"):
        # The event loop would make the terminal non-blocking, and a thread that sat in a read could not be stopped.
        if (await anyio.to_thread.run_sync(select.select, [sys.stdin], [], [], _POLL_S))[0]:
            if not (byte := os.read(sys.stdin.fileno(), 1)):
                break
            line += byte
    if not (line.endswith(b"\n") and sys.stdin.isatty()):
        click.echo()
    return line.decode(errors="replace").strip() if line else None
