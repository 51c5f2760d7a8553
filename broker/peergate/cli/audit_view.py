"""How audit records look in a terminal and in a spreadsheet."""

import unicodedata
from typing import Any

import click
from msgspec import json, to_builtins

from peergate.cli.layout import local_time
from peergate.cli.output import COLOURS, print_json, visible, wants_json
from peergate.wire.ops.audit import AuditRecord

CSV_COLUMNS = AuditRecord.__struct_fields__

# The widths are fixed, so that records which arrive later line up with those above.
_ROW = "{:>7}  {:19}  {:12}  {:18}  {}  {}"
_OUTCOME_WIDTH = 11


def summary(facts: dict[str, Any] | None) -> str:
    shown = (f"{name}={_plain(value)}" for name, value in (facts or {}).items() if value is not None)
    return visible(" ".join(shown))


def _plain(value: object) -> str:
    return value if isinstance(value, str) else json.encode(value).decode()


def show_heading() -> None:
    click.secho(_ROW.format("SEQ", "TIME", "ACTOR", "OPERATION", "OUTCOME".ljust(_OUTCOME_WIDTH), "ABOUT"), bold=True)


def show_record(record: AuditRecord) -> None:
    if wants_json():
        return print_json(record)
    about = [
        record.sender and f"from {record.sender}",
        record.to and f"to {record.to}",
        record.reason and f"({record.reason})",
        record.ref,
        # The id of a change of settings only makes it safe to repeat.
        record.id and record.outcome != "done" and f"id {record.id}",
        record.outcome in ("done", "overwritten") and summary(record.facts),
    ]
    outcome = click.style(visible(record.outcome).ljust(_OUTCOME_WIDTH), fg=COLOURS.get(record.outcome))
    rest = visible(" ".join(part for part in about if part))
    click.echo(
        _ROW.format(
            record.seq, local_time(record.at), visible(record.actor), visible(record.op), outcome, rest
        ).rstrip()
    )


def csv_row(record: AuditRecord) -> list[str]:
    values = to_builtins(record)
    return [_cell(_plain(values.get(column, ""))) for column in CSV_COLUMNS]


def _cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running the text as a formula."""
    text = visible(text)
    formula = unicodedata.normalize("NFKC", text.lstrip()[:1]) in ("=", "+", "-", "@")
    # Where the separator is a semicolon, a spreadsheet starts a new cell after each.
    return ";".join(_cell(part) for part in text.split(";")) if ";" in text else "'" * formula + text
