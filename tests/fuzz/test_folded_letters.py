import sys
import unicodedata

from fuzz.targets import neutraliser


def test_no_symbol_becomes_a_commands_name_by_being_normalised():
    symbols = (each for each in map(chr, range(sys.maxunicode + 1)) if unicodedata.decomposition(each))
    letters = [each for each in symbols if not each.isalnum() and unicodedata.normalize("NFKC", each).isalnum()]
    assert len(letters) > 400
    for each in letters:
        neutraliser(f"/{each}c".encode())
