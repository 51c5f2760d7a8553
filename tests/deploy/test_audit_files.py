"""Old audit records in files, signed checkpoints, and a store that is full."""

import pytest
from msgspec import json
from msgspec.structs import replace

from peergate.client import proof
from peergate.wire.chain import BrokenChain, Chain, Verifier
from peergate.wire.ops.audit import READ_AUDIT, AuditRecord, ReadAudit
from support.broker import Broker
from support.team import eventually


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("b") / "home", env={"PEERGATE_AUDIT_KEEP": "20"}) as running:
        yield running


@pytest.fixture
async def files(team):
    """The files of a tenant that has sent 100 messages."""
    ada = await team.stock("ada")
    await team.add("bob")
    for number in range(100):
        await ada.send("bob", f"note {number}", id=f"m{number}.")
    await eventually(lambda: team.broker.redis().xlen(f"pg:{{{team.tenant}}}:audit") <= 31)
    return sorted((team.broker.home / "audit" / team.tenant).glob("*.jsonl"))


async def test_the_trail_reads_and_verifies_across_files(team, files):
    assert len(files) >= 7
    verified = await proof.verify(team.operator)
    assert verified.records > 100
    assert verified.checkpoints >= 1
    assert [record.id for record in await team.audit(about="m3.")] == ["m3."]
    seqs, before = [], None
    while before or not seqs:
        page = await team.operator.call(READ_AUDIT, ReadAudit(before=before, limit=7))
        seqs, before = [record.seq for record in page.records] + seqs, page.cursor
    assert seqs == list(range(1, verified.records + 1))
    assert [record.seq for record in await team.audit(after=14)] == seqs[14:]


async def test_an_edited_file_and_a_missing_one_are_exposed(team, files):
    whole = files[1].read_bytes()
    files[1].write_bytes(whole.replace(b'"accepted"', b'"refused"', 1))
    with pytest.raises(BrokenChain, match="was altered"):
        await proof.verify(team.operator)
    files[1].unlink()
    with pytest.raises(BrokenChain, match="record 11 is missing"):
        await proof.verify(team.operator)
    assert "audit record 11 is neither in Redis nor in" in (await team.cli("doctor")).stdout


async def test_a_checkpoint_exposes_a_rewritten_chain_and_a_cut_off_tail(team):
    for name in ("ada", "bob", "cy"):
        await team.add(name)
    signed, records = await proof.checkpoint(team.operator), await team.audit()

    def check(records, signed=signed):
        verifier = Verifier([signed], key=signed.key)
        for record in records:
            verifier.verify(record)
        verifier.finish()

    check(records)
    with pytest.raises(BrokenChain, match="cut off"):
        check(records[:-1])
    chain = Chain()
    forged = [json.decode(chain.append(replace(each, actor="eve", hash="")), type=AuditRecord) for each in records]
    with pytest.raises(BrokenChain, match="rewritten"):
        check(forged)
    with pytest.raises(BrokenChain, match="not signed"):
        check(forged, replace(signed, hash=chain.hash))


async def test_a_full_store_refuses_clearly_and_can_be_drained(own_team):
    ada, bob = await own_team.stock("ada"), await own_team.stock("bob")
    await own_team.operator.set_limits(pair_burst=10_000)
    store = own_team.broker.redis()
    store.config_set("maxmemory", store.info("memory")["used_memory"] + 6_000_000)
    accepted = 0
    while (receipt := await ada.send("bob", f"{accepted} " + "x" * 100_000)).get("outcome") == "accepted":
        accepted += 1
        assert accepted < 200
    assert (receipt["outcome"], receipt["reason"]) == ("refused", "store_full")
    assert (await (await own_team.stock("operator")).call("agent.add", name="cy"))["error"]["code"] == "store_full"

    store.config_set("maxmemory", store.info("memory")["used_memory"] - 1_000_000)
    drained = 0
    while messages := await bob.messages():
        assert "error" not in await bob.call("inbox.ack", seqs=[message["seq"] for message in messages])
        drained += len(messages)
    assert drained == accepted

    async def accepts():
        return (await ada.send("bob", "room again"))["outcome"] == "accepted"

    await eventually(accepts)
    assert (await proof.verify(own_team.operator)).records > accepted
