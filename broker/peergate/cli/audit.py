"""`peergate audit tail` and `export`, and the group that holds the other audit commands."""

import csv
import io
import os
import sys
import tempfile
from collections.abc import Buffer, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import anyio
import click
from msgspec import json
from msgspec.structs import replace

from peergate.cli.audit_verify import checkpoint, verify
from peergate.cli.audit_view import CSV_COLUMNS, csv_row, show_heading, show_record
from peergate.cli.groups import known_names
from peergate.cli.layout import counted, progress
from peergate.cli.output import print_json, say, show, wants_json
from peergate.cli.session import as_operator
from peergate.wire.errors import PeergateError, Unavailable
from peergate.wire.ops.audit import READ_AUDIT, AuditRecord, ReadAudit

if TYPE_CHECKING:
    from peergate.client.operator import Operator

_PAGE = 5000
_POLL_S = 0.3


def _start(_: click.Context, __: click.Parameter, typed: str | None) -> str | None:
    if typed == "":
        raise click.BadParameter("it is empty")
    return typed


def _filters(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--id", "about", metavar="ID", callback=_start, help="Only records about an id that starts so."),
        click.option("--outcome", metavar="WORD", help="Only this outcome, such as accepted, held, refused or error."),
        click.option("--op", metavar="NAME", help="Only operations whose name starts like this, such as hold."),
        click.option("--agent", metavar="NAME", shell_complete=known_names, help="Only what this name did or got."),
    ):
        command = option(command)
    return command


@click.group(commands=[checkpoint, verify])
def audit() -> None:
    """Follow, export and verify the audit trail."""


@audit.command()
@click.option("-n", "--lines", type=click.IntRange(min=0), default=20, show_default=True, help="How many to show.")
@click.option("-f", "--follow", is_flag=True, help="Go on showing new records, until Ctrl-C.")
@_filters
@as_operator
async def tail(operator: Operator, lines: int, follow: bool, **filters: Any) -> None:
    """Show the newest records. With --json, one record a line."""
    records: list[AuditRecord] = []
    request = ReadAudit(limit=min(max(lines, 1), _PAGE), **filters)
    page = await operator.call(READ_AUDIT, request)
    seen = page.head_seq
    while len(records := page.records + records) < lines and page.cursor is not None:
        page = await operator.call(READ_AUDIT, replace(request, before=page.cursor))
    if not wants_json():
        if not (records or follow):
            return say("No record matches.")
        show_heading()
    for record in records[max(len(records) - lines, 0) :]:
        show_record(record)
    if follow:
        await _follow(operator, replace(request, after=seen, limit=_PAGE))


async def _follow(operator: Operator, request: ReadAudit) -> None:
    waiting = False
    while True:
        try:
            page = await operator.call(READ_AUDIT, request)
        except Unavailable:
            if not waiting:
                say("The broker does not answer. Waiting for it.", colour="yellow", err=True)
            waiting = True
        else:
            waiting = False
            for record in page.records:
                show_record(record)
            request = replace(request, after=page.cursor or page.head_seq)
            if page.cursor:
                continue
        await anyio.sleep(_POLL_S)


@audit.command()
@click.option(
    "-o", "--out", type=click.Path(dir_okay=False, path_type=Path), help="The file. [default: standard output]"
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "csv"]),
    help="Only JSON lines can be verified. [default: csv for a .csv file, otherwise jsonl]",
)
@click.option("--after", type=click.IntRange(min=0), default=0, metavar="SEQ", help="Start after this record.")
@_filters
@as_operator
async def export(operator: Operator, out: Path | None, form: str | None, after: int, **filters: Any) -> None:
    """Write the trail, oldest first."""
    out = None if out == Path("-") else out
    as_csv = form == "csv" if form else bool(out and out.suffix.lower() == ".csv")
    if as_csv and wants_json() and not out:
        raise click.UsageError("Standard output cannot be both CSV and JSON.")
    head = await operator.call(READ_AUDIT, ReadAudit(limit=1))
    count, terminal = 0, not out and sys.stdout.isatty()
    with _output(out) as file, progress("Exporting", head.head_seq, wanted=not terminal) as reached:
        sheet = csv.writer(file)
        if as_csv:
            # Without the mark, Excel reads a file in the machine's own code page.
            file.write("\ufeff" if out else "")
            sheet.writerow(CSV_COLUMNS)
        async for record in operator.audit(after=after, before=head.head_seq + 1, **filters):
            if as_csv:
                sheet.writerow(csv_row(record))
            elif terminal:
                print_json(record)
            else:
                file.write(json.encode(record).decode() + "\n")
            count += 1
            reached(record.seq)
    if out:
        mark = f"{head.head_seq}:{head.head_hash}"
        result = {"file": str(out), "records": count, "head": mark}
        show(result, f"Wrote {counted(count, 'record')} to {out}\nThe trail's head is {mark}")


class _SyncedAsItGrows(io.FileIO):
    """One long sync at the end would hold up the broker's own, if they share a disk."""

    _SYNC_BYTES = 1 << 21
    _unsynced = 0

    def write(self, data: Buffer, /) -> int:
        written = super().write(data)
        self._unsynced += written
        if self._unsynced >= self._SYNC_BYTES:
            os.fsync(self.fileno())
            self._unsynced = 0
        return written


@contextmanager
def _output(path: Path | None) -> Iterator[IO[str]]:
    """A file appears whole or not at all, since the start of a trail would verify. It is its owner's alone."""
    if path is None:
        with click.open_file("-", "w", encoding="utf-8") as stdout:
            yield stdout
    elif path.exists() and not path.is_file():
        with path.open("w", encoding="utf-8", newline="") as stream:
            yield stream
    else:
        target = path.resolve()
        try:
            descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
        except OSError as error:
            raise PeergateError(f"cannot write {path}: {error.strerror}", code="os_error") from None
        try:
            with io.TextIOWrapper(io.BufferedWriter(_SyncedAsItGrows(descriptor, "w")), "utf-8", newline="") as file:
                yield file
                file.flush()
                os.fsync(descriptor)
            Path(name).replace(target)
        finally:
            Path(name).unlink(missing_ok=True)
