"""Every release must open the homes that earlier ones wrote."""

import json

import msgspec
import pytest

import peergate
from longlife import homes
from peergate.client import proof
from peergate.service.arrivals import RECEIVED
from peergate.service.members import MEMBERS, creds_text
from peergate.store.lease import FORMAT

_OWN_LAYOUT = {"head", "lease", "account-head", "account-lease", "audit", "seqs", "mail", "original"}


@pytest.fixture(params=sorted(homes.SAMPLES.glob("format-*.json")), ids=lambda path: path.stem)
def sample(request):
    return json.loads(request.param.read_text())


def kept(old, new):
    """Whether `new` has all that `old` has. It may have gained fields."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(name in new and kept(value, new[name]) for name, value in old.items())
    if isinstance(old, list):
        return isinstance(new, list) and len(old) <= len(new) and all(map(kept, old, new, strict=False))
    return old == new


def test_the_current_format_has_a_sample():
    assert (homes.SAMPLES / f"format-{FORMAT}.json").exists(), "run ./dev sample-home"


def test_every_row_is_read_without_losing_a_field(sample):
    for key, entry in sample["keys"].items():
        kind = key.partition(":")[0]
        if kind in _OWN_LAYOUT or kind.removesuffix("-highest") in homes.COLD_TABLES.keys() - {kind}:
            continue
        table = (homes.TABLES if "hash" in entry else homes.COLD_TABLES).get(kind.removesuffix("-page"))
        assert table, f"nothing reads {key} any more"
        rows = entry["hash"].values() if "hash" in entry else [entry["string"]]
        for row in map(json.dumps, json.loads(entry["string"]).values()) if kind.endswith("-page") else rows:
            assert kept(json.loads(row), json.loads(msgspec.json.encode(table.decode(row)))), (key, row)


async def test_every_remembered_id_is_found(sample, tmp_path):
    keys = [key.removeprefix("received:") for key in sample["keys"] if key.startswith("received:")]
    pages = [entry["string"] for key, entry in sample["keys"].items() if key.startswith("received-page:")]
    keys += [key for page in pages for key in json.loads(page)]
    async with homes.serving(await homes.load(sample, tmp_path / "home")) as (_, interceptor):
        [state] = interceptor.states()
        living = {member.uid for member in state[MEMBERS].values()}
        keys = [key for key in keys if key.partition(" ")[0] in living]
        assert len(keys) > 3 and state[RECEIVED].missing(keys) == keys and all(await state[RECEIVED].stored(keys))


async def test_a_broker_serves_its_mail_memory_and_audit_trail(sample, tmp_path, caplog):
    keys = sample["keys"]
    async with homes.serving(await homes.load(sample, tmp_path / "home")) as (team, interceptor):
        member = MEMBERS.decode(keys["members"]["hash"]["bob"])
        creds = creds_text(interceptor.broker.authority, "main", "bob", "agent", member.serial)
        stored = {
            int(seq): json.loads(body) for seq, body in keys[f"mail:{member.uid}"]["hash"].items() if seq[0] != "n"
        }
        async with peergate.connect(creds, url=team.broker.url, project=None) as bob:
            unread = {message.seq: json.loads(msgspec.json.encode(message.envelope)) for message in await bob.unread()}
            assert len(unread) == len(stored) > 3 and kept(stored, unread)
            assert (await (await team.agent("new")).send("bob", "Hello again.")).seq > max(stored)
        found = await (await team.stock("operator")).call("memory.search", query="staging")
        assert [record["tier"] for record in found["records"]] == ["fact"]
        verified = await proof.verify(team.operator)
        assert verified.records > int(keys["head"]["hash"]["audit_seq"]) and verified.checkpoints
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
