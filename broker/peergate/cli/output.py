"""What commands print. Everything goes through `visible`, so no one's text can drive the terminal."""

import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import click
from msgspec import json

from peergate.wire.decision import Decision, Outcome
from peergate.wire.errors import PeergateError

BROKEN = 1
EXIT_CODES = {Outcome.ACCEPTED: 0, Outcome.HELD: 3, Outcome.REFUSED: 4}
COLOURS = {"accepted": "green", "held": "yellow", "refused": "red", "error": "red"}

_KEPT = "\u200c\u200d"


def visible(value: object, *, lines: bool = False) -> str:
    """Text with control and direction characters spelled out. With `lines`, newlines and tabs stay."""
    text = "" if value is None else str(value)
    if text.isprintable():
        return text
    kept = _KEPT + "\n\t" * lines
    return "".join(c if c.isprintable() or c in kept else ascii(c)[1:-1] for c in text)


def say(text: str, *, colour: str | None = None, err: bool = False) -> None:
    click.secho(visible(text, lines=True), fg=colour, err=err)


def wants_json() -> bool:
    context = click.get_current_context(silent=True)
    return bool(context and context.meta.get("json"))


def print_json(value: object) -> None:
    """One line of JSON, with whatever a terminal might act on escaped."""
    text = json.encode(value).decode()
    if not text.isprintable():
        import json as ascii_json

        text = "".join(c if c.isprintable() else ascii_json.dumps(c)[1:-1] for c in text)
    click.echo(text)


def show(value: object, sentence: str) -> None:
    """`value` under --json, and otherwise the sentence."""
    if wants_json():
        print_json(value)
    else:
        say(sentence)


def table(value: object, columns: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str) -> None:
    """`value` under --json, and otherwise the rows, or the `empty` sentence if there are none."""
    if wants_json():
        return print_json(value)
    cells = [[visible(cell) for cell in row] for row in rows]
    if not cells:
        return say(empty)
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(columns, *cells, strict=True)]

    def line(row: Sequence[str]) -> str:
        padded = (click.style(cell, fg=COLOURS[cell]) if cell in COLOURS else cell for cell in row)
        gaps = (" " * (width - cell_len(cell) + 2) for cell, width in zip(row, widths, strict=True))
        return "".join(cell + gap for cell, gap in zip(padded, gaps, strict=True)).rstrip()

    click.secho(line([column.upper() for column in columns]), bold=True)
    click.echo("\n".join(map(line, cells)))


def decided(decision: Decision, extra: str = "") -> int:
    """Print a decision, and return the exit code that goes with it."""
    if wants_json():
        print_json(decision)
    else:
        click.secho(decision.outcome, fg=COLOURS[decision.outcome], bold=True, nl=False)
        say(f"  {decision.detail} ({decision.rule}){'  ' if extra else ''}{extra}")
    return EXIT_CODES[decision.outcome]


def relative(when: datetime | None) -> str:
    """Such as "5m ago" or "in 23h"."""
    if when is None:
        return ""
    seconds = (datetime.now(UTC) - when).total_seconds()
    size, unit = next(((n, u) for n, u in ((86400, "d"), (3600, "h"), (60, "m")) if abs(seconds) >= n), (1, "s"))
    amount = f"{int(abs(seconds) // size)}{unit}"
    return f"{amount} ago" if seconds >= 0 else f"in {amount}"


def report(error: Exception) -> int:
    """Print a failure and return the exit code. One that is not peergate's own is a bug, and is raised again."""
    cause: BaseException = error
    while isinstance(cause, BaseExceptionGroup):
        cause = cause.exceptions[0]
    if isinstance(cause, OSError):
        cause = PeergateError(f"{cause.strerror}: {cause.filename}" if cause.filename else str(cause), code="os_error")
    if not isinstance(cause, PeergateError):
        raise error
    if "--json" in sys.argv:
        print_json(cause.reply())
    say(f"error: {cause.message}", colour="red", err=True)
    if cause.hint:
        say(cause.hint, err=True)
    return BROKEN
