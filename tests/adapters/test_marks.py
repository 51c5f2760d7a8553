"""The sidecar's short records on disk."""

import json

from peergate_adapters.sidecar.marks import Announced, Expected, Jobs
from peergate_adapters.sidecar.protocol import Prompt
from peergate_adapters.sidecar.turns import digest


def started(jobs, *names):
    return [jobs.started(Prompt(session="s", job=name)) for name in names]


def test_the_files_of_0_2_0_are_read_and_added_to(tmp_path):
    call = digest('["inbox",{}]')
    (tmp_path / "calls").write_text(json.dumps([[call, ["a", "b"]], ["other", ["x"]], [call, ["c"]]]))
    (tmp_path / "expected").write_text('{"p1":"a"}')
    (tmp_path / "jobs").write_text(f"{digest('one')}\n{digest('two')}")
    Announced(tmp_path / "calls").add("inbox", {}, ["d"])
    Expected(tmp_path / "expected").add("p2", "b")
    Jobs(tmp_path / "jobs").add("three")

    calls, left = Announced(tmp_path / "calls"), []
    for _ in range(4):
        left.append("".join(calls.sessions("inbox", {})))
        calls.remove("inbox", {})
    assert left == ["abcd", "abc", "ab", ""]
    assert [Expected(tmp_path / "expected").session(subject) for subject in ("p1", "p2", "p3")] == ["a", "b", None]
    assert started(Jobs(tmp_path / "jobs"), "one", "two", "three", "four") == [True, True, True, False]


def test_the_oldest_goes_first_and_another_process_is_heard(tmp_path):
    jobs, other = Jobs(tmp_path / "jobs"), Jobs(tmp_path / "jobs")
    jobs.add(*map(str, range(1000)))
    assert started(jobs, "0", "1", "new") == [True, True, False]
    other.add("0", "new")
    assert started(jobs, "0", "1", "2", "new") == [True, False, True, True]


def test_a_damaged_file_keeps_the_jobs_that_are_left_in_it(tmp_path):
    Jobs(file := tmp_path / "jobs").add("one", "two")
    file.write_bytes(file.read_bytes()[:-20] + b"\xff")
    assert started(Jobs(file), "one", "two") == [True, False]
    assert (Announced(file).sessions("inbox", {}), Expected(file).session("p1")) == ([], None)
