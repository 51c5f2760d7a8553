"""A tenant's audit folder: files of old records, one JSON line each, and the signed checkpoints. All of it blocks."""

import os
import re
from bisect import bisect_left
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec import DecodeError, json

from peergate.wire.chain import BrokenChain
from peergate.wire.ops.audit import Checkpoint

_SEGMENT = re.compile(r"(\d{16})-(\d{16})\.jsonl")
_LINES_A_BLOCK = 256
_BLOCKS_A_READ = 10
_TAIL_BYTES = 4096
_decode = json.Decoder(Checkpoint).decode

type Block = tuple[int, bytes]
"""The number of the last record, and the records' lines."""


class Segment(NamedTuple):
    first: int
    last: int
    path: Path

    def blocks(self, seq: int, *, forwards: bool) -> list[Block]:
        """The next few blocks from record `seq`, in the order of reading. There are none past a lost end."""
        with self.path.open("rb") as file:
            status = os.fstat(file.fileno())
            starts = _block_starts(self.path, (status.st_ino, status.st_size, status.st_ctime_ns))
            count, holding = len(starts) - 1, (seq - self.first) // _LINES_A_BLOCK
            onward = range(holding, count) if forwards else range(min(holding, count - 1), -1, -1)
            low, high = (seq, self.last) if forwards else (self.first, seq)
            found = []
            for index in onward[:_BLOCKS_A_READ]:
                file.seek(starts[index])
                first, lines = self.first + index * _LINES_A_BLOCK, file.read(starts[index + 1] - starts[index])
                if kept := lines.splitlines()[max(low - first, 0) : max(high - first + 1, 0)]:
                    found.append((max(first, low) + len(kept) - 1, b"\n".join(kept)))
            return found


@lru_cache(maxsize=64)
def _block_starts(path: Path, version: object) -> list[int]:
    """Where each block of a file starts, and where the last ends, so that a page does not read the whole file."""
    with path.open("rb") as file:
        starts = [0]
        while size := sum(map(len, islice(file, _LINES_A_BLOCK))):
            starts.append(starts[-1] + size)
    return starts


class Archive:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._checkpoints = folder / "checkpoints"
        self._listed: list[Segment] = []

    def segments(self) -> list[Segment]:
        """In order. Two overlap where a writer stopped between saving records and dropping them from Redis."""
        named = ((_SEGMENT.fullmatch(path.name), path) for path in self.folder.glob("*.jsonl"))
        return sorted(Segment(int(found[1]), int(found[2]), path) for found, path in named if found)

    def blocks(self, seq: int, *, forwards: bool) -> list[Block]:
        """The next few blocks from record `seq`, in the order of reading. Records that are missing are passed over."""
        # The folder is listed again only when the last listing is of no help.
        at = bisect_left(self._listed, seq, key=lambda segment: segment.last)
        with suppress(FileNotFoundError):
            for segment in self._listed[at : at + 1]:
                if segment.first <= seq <= segment.last and (found := segment.blocks(seq, forwards=forwards)):
                    return found
        listed = self._listed = self.segments()
        for segment in listed if forwards else reversed(listed):
            onward = segment.last >= seq if forwards else segment.first <= seq
            if onward and (found := segment.blocks(min(max(seq, segment.first), segment.last), forwards=forwards)):
                return found
        return []

    def segment_path(self, first: int, last: int) -> Path:
        return self.folder / f"{first:016}-{last:016}.jsonl"

    def add_checkpoint(self, checkpoint: Checkpoint) -> None:
        with os.fdopen(os.open(self._checkpoints, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "a+b") as file:
            # A crash may have left part of a line.
            start = file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            if (tail := file.read()) and not tail.endswith(b"\n"):
                file.truncate(start + tail.rfind(b"\n") + 1)
            file.write(json.encode(checkpoint) + b"\n")
            file.flush()
            os.fsync(file.fileno())

    def checkpoints(self, offset: int, size: int) -> tuple[list[Checkpoint], int | None]:
        """Those in about `size` bytes from `offset`, and the offset of the next."""
        with suppress(FileNotFoundError), self._checkpoints.open("rb") as file:
            file.seek(offset)
            lines = [line for line in file.readlines(size) if line.endswith(b"\n")]
            return list(map(self._parse, lines)), file.tell() if file.peek(1) else None
        return [], None

    def last_checkpoint(self) -> Checkpoint | None:
        with suppress(FileNotFoundError), self._checkpoints.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            if lines := file.read().split(b"\n")[:-1]:
                return self._parse(lines[-1])
        return None

    def set_aside(self, seq: int, hash: str | None, name: str) -> None:
        """Move what lies beyond a record into a folder of that name, so that the chain can go on from there."""
        signed = self.checkpoints(0, -1)[0]
        kept = [each for each in signed if each.seq < seq or (each.seq, each.hash) == (seq, hash)]
        beyond = [segment.path for segment in self.segments() if segment.last > seq]
        if beyond or kept != signed:
            (self.folder / name).mkdir(mode=0o700)
            for path in beyond + [self._checkpoints] * bool(signed):
                path.rename(self.folder / name / path.name)
            self._checkpoints.touch(0o600)
            self._checkpoints.write_bytes(json.Encoder().encode_lines(kept))

    def _parse(self, line: bytes) -> Checkpoint:
        try:
            return _decode(line)
        except DecodeError, UnicodeError:
            raise BrokenChain(f"{self._checkpoints} has a line that is not a checkpoint") from None
