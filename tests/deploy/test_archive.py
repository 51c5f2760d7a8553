"""Reading audit files that are longer than a page."""

import pytest

from peergate.store import archive
from peergate.store.audit import first_of


def write(folder, first, last):
    folder.segment_path(first, last).write_bytes(b"".join(b"%d\n" % seq for seq in range(first, last + 1)))


def read(folder, seq, forwards):
    found = []
    while seq and (blocks := folder.blocks(seq, forwards=forwards)):
        assert sum(lines.count(b"\n") + 1 for _, lines in blocks) < 3000
        for block in blocks:
            seqs = [int(line) for line in block[1].split(b"\n")]
            assert (seqs[0], seqs[-1]) == (first_of(block), block[0])
            found += seqs if forwards else seqs[::-1]
        seq = found[-1] + (1 if forwards else -1)
    return found


@pytest.fixture
def folder(tmp_path):
    """The second file overlaps the first, and one is missing before the third."""
    folder = archive.Archive(tmp_path)
    for first, last in ((1, 7000), (6900, 12_000), (13_001, 20_000)):
        write(folder, first, last)
    return folder


@pytest.mark.parametrize("start", [1, 256, 257, 6950, 7000, 12_000, 12_500, 20_000])
def test_each_record_comes_once_in_either_direction(folder, start):
    there = [*range(1, 12_001), *range(13_001, 20_001)]
    assert read(folder, start, True) == [seq for seq in there if seq >= start]
    assert read(folder, start, False) == [seq for seq in reversed(there) if seq <= start]


def test_neither_the_folder_nor_a_file_is_gone_through_again_for_each_page(folder, monkeypatch):
    listings, list_all, scans = [], folder.segments, archive._block_starts.cache_info().misses
    monkeypatch.setattr(folder, "segments", lambda: listings.append(1) or list_all())
    for seq in range(1, 12_000, 100):
        folder.blocks(seq, forwards=True)
    assert (len(listings), archive._block_starts.cache_info().misses - scans) == (1, 2)


def test_a_file_that_is_cut_short_or_added_after_a_read_is_seen_as_it_is_now(folder):
    read(folder, 1, True)
    path = folder.segment_path(6900, 12_000)
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:101]))
    write(folder, 20_001, 20_010)
    there = [*range(1, 7001), *range(13_001, 20_011)]
    assert read(folder, 1, True) == there
    assert read(folder, 20_010, False) == there[::-1]
