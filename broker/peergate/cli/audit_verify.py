"""`peergate audit verify` and `checkpoint`."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click
from msgspec import DecodeError, json

from peergate.cli.layout import counted, progress
from peergate.cli.output import print_json, show
from peergate.cli.session import as_operator
from peergate.wire.chain import GENESIS, BrokenChain, Verifier
from peergate.wire.errors import InvalidRequest
from peergate.wire.ops.audit import READ_AUDIT, AuditRecord, Checkpoint, ReadAudit

if TYPE_CHECKING:
    from peergate.client.operator import Operator


_HEAD = re.compile(r"([0-9]{1,15}):([0-9a-f]{64})")
_LONGEST_LINE = 16 << 20
_SOURCES = {AuditRecord: ("an audit record", "export"), Checkpoint: ("a checkpoint", "checkpoint")}


class Head(NamedTuple):
    seq: int
    hash: str


def _head(_: click.Context, __: click.Parameter, typed: str | None) -> Head | None:
    if typed is None:
        return None
    if not (match := _HEAD.fullmatch(typed.strip().lower())):
        raise click.BadParameter("give SEQ:HASH, as `audit verify` and `audit export` print it")
    return Head(int(match[1]), match[2])


def _lines[T: (AuditRecord, Checkpoint)](file: Path, kind: type[T]) -> Iterator[tuple[int, T]]:
    """Each value in a file of JSON lines, with its line's number. There is at least one."""
    noun, command = _SOURCES[kind]
    hint = f"This reads what `peergate audit {command}` writes by default: UTF-8, with one JSON object on each line."
    decode, size = json.Decoder(kind).decode, file.stat().st_size if file.is_file() else 0
    done, found = 0, False
    with click.open_file(str(file), encoding="utf-8-sig") as lines, progress("Verifying", size) as reached:
        try:
            for number, line in enumerate(iter(lambda: lines.readline(_LONGEST_LINE), ""), 1):
                reached(done := done + len(line))
                # Files that were joined keep their byte order marks, and DOS ends one with Ctrl-Z.
                if text := line.strip().strip("\ufeff\x1a"):
                    found = True
                    yield number, decode(text)
        except UnicodeDecodeError:
            raise InvalidRequest(f"{file} is not UTF-8 text", hint=hint) from None
        except (DecodeError, RecursionError) as error:
            raise InvalidRequest(f"line {number} of {file} is not {noun}: {error}", hint=hint) from None
    if not found:
        raise InvalidRequest(f"{file} is empty", hint=hint)


def _compare(record: AuditRecord, noted: Head | None) -> None:
    if noted and record.seq == noted.seq and record.hash != noted.hash:
        raise BrokenChain(f"audit record {record.seq} does not have the hash given: the trail was rewritten")


def _check_length(last: int, noted: Head | None) -> None:
    if noted and last < noted.seq:
        raise BrokenChain(f"the trail ends at record {last}, and should reach {noted.seq}")


def _say_intact(count: int, last: Head, signed: int, more: str = "") -> None:
    head = f"{last.seq}:{last.hash}"
    against = f", checked against {counted(signed, 'signed checkpoint')}" if signed else ""
    sentence = f"The chain is intact: {counted(count, 'record')}{against}.\nIts head is {head}\n{more}"
    show({"intact": True, "records": count, "head": head, "checkpoints": signed}, sentence.rstrip())


def _check_files(files: tuple[Path, ...], start: Head, noted: Head | None, signed: list[Checkpoint]) -> Head:
    chain = Verifier(signed)
    chain.seq, chain.hash = start
    for file, (number, record) in ((each, line) for each in files for line in _lines(each, AuditRecord)):
        try:
            chain.verify(record)
        except BrokenChain as error:
            if record.seq == chain.seq:
                hint = "Any change to a value counts, even to a time's zone or to the order of the keys in `facts`."
            elif chain.seq == 0:
                hint = "If the file continues an earlier export, pass that one's head as --after."
            else:
                hint = "An export that was filtered has gaps, and cannot be verified."
            raise BrokenChain(f"line {number} of {file}: {error.message}", hint=hint) from None
        _compare(record, noted)
    chain.finish()
    _check_length(chain.seq, noted)
    return Head(chain.seq, chain.hash)


@as_operator
async def _check_broker(operator: Operator, noted: Head | None, signed: list[Checkpoint]) -> None:
    from peergate.client import proof

    with progress("Verifying", (await operator.call(READ_AUDIT, ReadAudit(limit=1))).head_seq) as reached:

        def passed(record: AuditRecord) -> None:
            _compare(record, noted)
            reached(record.seq)

        verified = await proof.verify(operator, signed, on_record=passed)
    _check_length(verified.records, noted)
    _say_intact(verified.records, Head(verified.records, verified.hash), verified.checkpoints)


@as_operator
async def _find_in_broker(operator: Operator, count: int, last: Head, signed: int) -> None:
    page = await operator.call(READ_AUDIT, ReadAudit(after=last.seq - 1, limit=1))
    if [record.hash for record in page.records] != [last.hash]:
        raise BrokenChain(f"the broker's trail does not have the file's record {last.seq}: one was rewritten")
    _say_intact(count, last, signed, f"It matches the broker's trail, which has {page.head_seq - last.seq:,} more.")


@click.command("verify")
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(allow_dash=True, path_type=Path))
@click.option(
    "--checkpoint", "kept", multiple=True, type=click.Path(path_type=Path), help="A file of checkpoints kept elsewhere."
)
@click.option("--head", metavar="SEQ:HASH", callback=_head, help="A head noted earlier, which the chain must hold.")
@click.option("--after", metavar="SEQ:HASH", callback=_head, help="The head of the export that FILE continues.")
@click.option("--live", is_flag=True, help="Also check that FILE is part of the broker's trail.")
@functools.wraps(_check_broker, assigned=())  # Takes over its options, without connecting.
def verify(files: tuple[Path, ...], kept: tuple[Path, ...], head: Head | None, after: Head | None, live: bool) -> None:
    """Check the hash chain of the broker's trail, or of FILEs that follow one another.

    A file needs no broker. Exits 1 if a record was changed, removed or inserted.
    """
    signed = [each for path in kept for _, each in _lines(path, Checkpoint)]
    start = after or Head(0, GENESIS)
    if after and not files:
        raise click.UsageError("--after is for a FILE. The broker's trail is checked whole.")
    if head and head.seq <= start.seq:
        raise click.UsageError(f"--head must be later than record {start.seq}.")
    if not files:
        return _check_broker(noted=head, signed=signed)
    signed = [each for each in signed if each.seq > start.seq]
    last = _check_files(files, start, head, signed)
    if live:
        return _find_in_broker(count=last.seq - start.seq, last=last, signed=len(signed))
    vouched = max([head.seq if head else 0, *(each.seq for each in signed)]) == last.seq
    caveat = "Nothing given vouches for its last record: use --checkpoint, --head or --live."
    _say_intact(last.seq - start.seq, last, len(signed), "" if vouched else caveat)


@click.command()
@as_operator
async def checkpoint(operator: Operator) -> None:
    """Print the trail's head, signed, as a line of JSON.

    Keep it where the broker cannot write. `audit verify --checkpoint` then exposes any rewriting up to that record.
    """
    from peergate.client import proof

    print_json(await proof.checkpoint(operator))
