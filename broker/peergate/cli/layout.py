"""Pieces of output that several commands print."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime

import click

from peergate.cli.output import say, visible


def clipped(text: str, width: int) -> str:
    """One line of at most `width` characters."""
    line = visible(" ".join(text.split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def local_time(when: datetime) -> str:
    return when.astimezone().strftime("%Y-%m-%d %H:%M:%S")


def fields(rows: Iterable[tuple[str, object]]) -> None:
    """Labelled values, a line each. One that is None or empty is left out."""
    shown = [(visible(label), visible(value)) for label, value in rows if value not in (None, "")]
    width = max((len(label) for label, _ in shown), default=0)
    for label, value in shown:
        click.echo(f"{click.style(label.ljust(width), dim=True)}  {value}")


def quotation(text: str, indent: str = "  ") -> None:
    """A peer's text with every line marked, so that none can pass for the command's own."""
    say("\n".join(f"{indent}| {line}" for line in text.replace("\r\n", "\n").split("\n")))


@contextmanager
def progress(doing: str, total: int, *, wanted: bool = True) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with how far the work has got. Only a long run shows anything, on standard error."""
    live = sys.stderr.isatty()
    every_s = 0.5 if live else 5
    due, shown = time.monotonic() + every_s, False

    def reached(done: int) -> None:
        nonlocal due, shown
        if wanted and total and time.monotonic() > due:
            due, shown = time.monotonic() + every_s, True
            click.echo("\r" * live + f"{doing}: {min(done / total, 1):.0%}", nl=not live, err=True)

    try:
        yield reached
    finally:
        if live and shown:
            click.echo("\r\x1b[K", nl=False, err=True)
