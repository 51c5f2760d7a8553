import csv
import json
import signal
import subprocess

import pytest
from click.testing import CliRunner

from peergate.cli.audit_verify import verify
from peergate.wire.errors import PeergateError
from support.broker import PEERGATE, clean_environment
from support.team import eventually


@pytest.fixture
async def ada(team):
    agent, _ = await team.agent("ada", budget=1.5), await team.add("bob")
    for id in ("=1+1", "é😀", "last"):
        await agent.send("bob", id, id=id)
    return agent


async def test_tail_filters_and_follows(team, ada, tmp_path):
    assert "id last" in (await team.cli("audit", "tail", "-n", "1")).stdout.splitlines()[1]
    out = tmp_path / "out"
    command = [PEERGATE, "audit", "tail", "-f", "-n", "2", "--op", "message", "--json", "--tenant", team.tenant]
    with out.open("w") as file:
        tail = subprocess.Popen(command, stdout=file, env=clean_environment(PEERGATE_HOME=str(team.broker.home)))
    try:
        await eventually(lambda: "last" in out.read_text())
        await team.add("cy")
        await ada.send("bob", "later", id="later")
        await eventually(lambda: "later" in out.read_text())
    finally:
        tail.send_signal(signal.SIGTERM)
        tail.wait()
    assert [json.loads(line)["id"] for line in out.read_text().splitlines()] == ["é😀", "last", "later"]


async def test_csv_is_safe_in_a_spreadsheet(team, ada, tmp_path):
    await team.cli("audit", "export", "--op", "message", "-o", tmp_path / "trail.csv")
    with (tmp_path / "trail.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["id"] for row in csv.DictReader(file)] == ["'=1+1", "é😀", "last"]


async def test_exports_verify_against_the_broker_and_continue_each_other(team, ada, tmp_path):
    first, second = tmp_path / "1.jsonl", tmp_path / "2.jsonl"
    head = json.loads((await team.cli("audit", "export", "-o", first, "--json")).stdout)["head"]
    assert first.stat().st_mode & 0o777 == 0o600
    assert json.loads((await team.cli("audit", "verify", "--json")).stdout)["head"] == head
    await ada.send("bob", "later")
    await team.cli("audit", "export", "-o", second, "--after", head.partition(":")[0])
    assert "--after" in (await team.cli("audit", "verify", second)).stderr
    assert "intact: 1 record." in (await team.cli("audit", "verify", second, "--after", head, "--live")).stdout
    foreign = await team.cli("audit", "verify", first, "--live", "--tenant", "main")
    assert (foreign.returncode, "does not have the file's record" in foreign.stderr) == (1, True)


async def test_a_kept_checkpoint_exposes_a_shortened_export_and_a_forged_one_is_refused(team, ada, tmp_path):
    trail, kept = tmp_path / "trail", tmp_path / "kept"
    lines = (await team.cli("audit", "export")).stdout.splitlines(keepends=True)
    signed = json.loads((await team.cli("audit", "checkpoint")).stdout)
    kept.write_text(json.dumps(signed))
    trail.write_text("".join(lines))
    assert "1 signed checkpoint" in (await team.cli("audit", "verify", trail, "--checkpoint", kept)).stdout
    trail.write_text("".join(lines[:-1]))
    assert "cut off" in (await team.cli("audit", "verify", trail, "--checkpoint", kept)).stderr
    kept.write_text(json.dumps(signed | {"seq": 1}))
    assert "not signed" in (await team.cli("audit", "verify", "--checkpoint", kept)).stderr
    assert "rewritten" in (await team.cli("audit", "verify", "--head", f"1:{signed['hash']}")).stderr


async def test_a_trail_changed_in_redis_is_caught(team, ada):
    redis = team.broker.redis()
    (key,) = redis.keys(f"*{{{team.tenant}}}*audit")
    redis.xdel(key, redis.xrange(key)[2][0])
    broken = await team.cli("audit", "verify")
    assert (broken.returncode, "record" in broken.stderr) == (1, True)


async def test_files_as_people_save_them_and_files_that_were_changed(team, ada, tmp_path):
    text = (await team.cli("audit", "export")).stdout
    lines, path = text.splitlines(keepends=True), tmp_path / "trail"
    last = json.loads(lines[-1])
    head = f"{last['seq']}:{last['hash']}"

    def verified(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        result = CliRunner().invoke(verify, [str(path), "--head", head, "--json"], catch_exceptions=False)
        return json.loads(result.stdout)["head"]

    respaced = "".join(json.dumps(json.loads(line)) + " \n\n" for line in lines)
    for saved in (text, "\ufeff" + text.replace("\n", "\r\n"), text.replace("\n", "\r"), text.rstrip(), respaced):
        assert verified(saved) == head
    for changed, words in [
        (text.replace('"last"', '"lost"'), f"line {len(lines)} .* altered"),
        ("".join(lines[:2] + lines[3:]), "record 3 is missing"),
        ("".join(lines[:-1]), "should reach"),
        (text[:-20], f"line {len(lines)} .* not an audit record"),
        (text.encode("utf-16"), "not UTF-8"),
        ("\n", "is empty"),
    ]:
        with pytest.raises(PeergateError, match=words):
            verified(changed)


async def test_files_that_follow_one_another_verify_as_one_chain(team, tmp_path):
    await team.add("ada")
    await team.add("bob")
    first, *rest = (await team.cli("audit", "export")).stdout.splitlines(keepends=True)
    (old := tmp_path / "old.jsonl").write_text(first)
    (new := tmp_path / "new.jsonl").write_text("".join(rest))
    assert f"intact: {1 + len(rest)} records" in (await team.cli("audit", "verify", old, new, "--live")).stdout
    assert f"line 1 of {old}" in (await team.cli("audit", "verify", old, new, old)).stderr
