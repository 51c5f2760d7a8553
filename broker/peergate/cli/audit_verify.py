"""`peergate audit verify`."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click
from msgspec import DecodeError, json

from peergate.cli.layout import counted, progress
from peergate.cli.output import show
from peergate.cli.session import as_operator
from peergate.wire.chain import GENESIS, BrokenChain, Chain
from peergate.wire.errors import InvalidRequest
from peergate.wire.ops.audit import READ_AUDIT, AuditRecord, ReadAudit

if TYPE_CHECKING:
    from peergate.client.operator import Operator

_HEAD = re.compile(r"([0-9]{1,15}):([0-9a-f]{64})")
_LONGEST_LINE = 16 << 20
_EXPECTED = "This reads what `peergate audit export` writes by default: UTF-8, with one JSON record on each line."
_decode = json.Decoder(AuditRecord).decode


class Head(NamedTuple):
    seq: int
    hash: str


def _head(_: click.Context, __: click.Parameter, typed: str | None) -> Head | None:
    if typed is None:
        return None
    if not (match := _HEAD.fullmatch(typed.strip().lower())):
        raise click.BadParameter("give SEQ:HASH, as `audit verify` and `audit export` print it")
    return Head(int(match[1]), match[2])


class _Check:
    """A chain that is followed from one head, and must pass through another."""

    def __init__(self, after: Head | None, through: Head | None) -> None:
        self.start = after or Head(0, GENESIS)
        self.chain = Chain(*self.start)
        self._through = through
        if through and through.seq <= self.start.seq and through != self.start:
            raise click.UsageError("--head must come later in the trail than --after.")

    def add(self, record: AuditRecord) -> None:
        self.chain.verify(record)
        if self._through and record.seq == self._through.seq and record.hash != self._through.hash:
            raise BrokenChain(f"audit record {record.seq} does not have the hash given: the trail was rewritten")

    def finish(self, caveat: str = "") -> None:
        seq, count = self.chain.seq, self.chain.seq - self.start.seq
        if self._through and seq < self._through.seq:
            raise BrokenChain(f"the trail ends at record {seq}, and should reach {self._through.seq}")
        head = f"{seq}:{self.chain.hash}"
        sentence = f"The chain is intact: {counted(count, 'record')}.\nIts head is {head}\n{caveat}"
        show({"intact": True, "records": count, "head": head}, sentence.rstrip())


def _records(file: Path) -> Iterator[tuple[int, AuditRecord]]:
    """Each with its line's number."""
    size = file.stat().st_size if file.is_file() else 0
    with click.open_file(str(file), encoding="utf-8-sig") as lines, progress("Verifying", size) as reached:
        done = 0
        try:
            for number, line in enumerate(iter(lambda: lines.readline(_LONGEST_LINE), ""), 1):
                reached(done := done + len(line))
                # Files that were joined keep their byte order marks, and DOS ends one with Ctrl-Z.
                if text := line.strip().strip("\ufeff\x1a"):
                    yield number, _decode(text)
        except UnicodeDecodeError:
            raise InvalidRequest(f"{file} is not UTF-8 text", hint=_EXPECTED) from None
        except (DecodeError, RecursionError) as error:
            raise InvalidRequest(f"line {number} of {file} is not an audit record: {error}", hint=_EXPECTED) from None


def _check_file(file: Path, after: Head | None, head: Head | None) -> _Check:
    check = _Check(after, head)
    for number, record in _records(file):
        try:
            check.add(record)
        except BrokenChain as error:
            if record.seq == check.chain.seq:
                hint = "Any change to a value counts, even to a time's zone or to the order of the keys in `facts`."
            elif check.chain.seq == 0:
                hint = "If the file continues an earlier export, pass that one's head as --after."
            else:
                hint = "An export that was filtered has gaps, and cannot be verified."
            raise BrokenChain(f"line {number} of {file}: {error.message}", hint=hint) from None
    if check.chain.seq == check.start.seq:
        raise InvalidRequest(f"{file} holds no audit records")
    return check


@as_operator
async def _with_broker(operator: "Operator", checked: _Check | None, after: Head | None, head: Head | None) -> None:
    now = await operator.call(READ_AUDIT, ReadAudit(limit=1))
    if checked:
        last = checked.chain
        same = await operator.call(READ_AUDIT, ReadAudit(after=last.seq - 1, limit=1))
        if [record.hash for record in same.records] != [last.hash]:
            raise BrokenChain(f"the broker's trail does not have the file's record {last.seq}: one was rewritten")
        return checked.finish(f"It matches the broker's trail, which has {now.head_seq - last.seq:,} more.")
    check = _Check(after, head)
    with progress("Verifying", now.head_seq) as reached:
        async for record in operator.audit(after=check.start.seq, before=now.head_seq + 1):
            check.add(record)
            reached(record.seq)
    if check.chain.seq != now.head_seq:
        raise BrokenChain(f"the trail ends at record {check.chain.seq}, but its head is record {now.head_seq}")
    if check.chain.hash != now.head_hash:
        raise BrokenChain(f"audit record {now.head_seq} does not have the head's hash: the trail was rewritten")
    check.finish()


@click.command("verify")
@click.argument("file", required=False, type=click.Path(allow_dash=True, path_type=Path))
@click.option("--head", metavar="SEQ:HASH", callback=_head, help="A head noted earlier, which the chain must hold.")
@click.option("--after", metavar="SEQ:HASH", callback=_head, help="A head that you trust. Start after it.")
@click.option("--live", is_flag=True, help="Also check that FILE is part of the broker's trail.")
@functools.wraps(_with_broker, assigned=())
def verify(file: Path | None, head: Head | None, after: Head | None, live: bool) -> None:
    """Check the hash chain of the broker's trail, or of an exported FILE.

    A file needs no broker. Exits 1 if a record was changed, removed or inserted.
    """
    checked = _check_file(file, after, head) if file else None
    if checked and not live:
        checked.finish("" if head else "Records cut from its end would not show: check with --head or --live.")
    else:
        _with_broker(checked=checked, after=after, head=head)
