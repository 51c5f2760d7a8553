import csv
import io
import subprocess
from datetime import UTC, datetime

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from peergate.cli.audit_view import csv_row
from peergate.cli.durations import DURATION, written
from peergate.cli.prefixes import resolve
from peergate.wire.errors import PeergateError
from peergate.wire.ops.audit import AuditRecord
from support.broker import PEERGATE, clean_environment


@pytest.mark.parametrize(("typed", "found"), [("a", "a"), ("ab", "abc"), ("x", "xyz")])
def test_a_prefix_resolves_and_a_whole_id_wins(typed, found):
    assert resolve(typed, ["abc", "a", "xyz", "xyz"], what="hold") == found


@pytest.mark.parametrize(
    ("typed", "code", "words"),
    [("q", "not_found", "'q'"), ("a", "ambiguous", "'ab', 'ac'"), ("", "invalid_request", "empty")],
)
def test_a_prefix_that_does_not_resolve_says_why(typed, code, words):
    with pytest.raises(PeergateError, match=words) as raised:
        resolve(typed, ["ab", "ac"], what="hold")
    assert raised.value.code == code


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), (" 1H 30m ", 5400), ("500ms", 0.5), ("1.5d", 129600)])
def test_durations(text, seconds):
    assert DURATION.convert(text, None, None) == seconds


@pytest.mark.parametrize("text", ["", "90", "0s", "-1h", "1,5h", "h", "1h30", "infs", "1month"])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(click.BadParameter):
        DURATION.convert(text, None, None)


@given(st.integers(1, 10**11))
def test_a_written_duration_reads_back(milliseconds):
    assert round(DURATION.convert(written(milliseconds / 1000), None, None) * 1000) == milliseconds


@given(st.text(' \t\r\n=+-@＝;,"a1'))
def test_no_cell_is_a_formula_with_either_separator(id):
    sheet = io.StringIO()
    csv.writer(sheet).writerow(csv_row(AuditRecord(seq=1, at=datetime.now(UTC), actor="a", op="o", outcome="x", id=id)))
    for delimiter in ",;":
        (cells,) = csv.reader(io.StringIO(sheet.getvalue()), delimiter=delimiter)
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@＝"))]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_a_completion_script_is_printed(shell):
    script = subprocess.run([PEERGATE, "completion", shell], capture_output=True, text=True, check=True).stdout
    assert f"_PEERGATE_COMPLETE={shell}_complete" in script


@pytest.mark.parametrize(
    ("words", "expected"), [("hold rel", "release"), ("inbound set a", "ada"), ("expl", "explain")]
)
def test_bash_completes_commands_and_names(tmp_path, words, expected):
    (tmp_path / "creds" / "main").mkdir(parents=True)
    (tmp_path / "creds" / "main" / "ada.creds").touch()
    script = f"""eval "$("$0" completion bash)"; COMP_WORDS=(peergate {words}); COMP_CWORD={len(words.split())}
        _peergate_completion "$0"; echo "${{COMPREPLY[@]}}" """
    environment = clean_environment(PEERGATE_HOME=str(tmp_path))
    done = subprocess.run(["bash", "-c", script, PEERGATE], capture_output=True, text=True, env=environment)
    assert done.stdout.split() == [expected]
