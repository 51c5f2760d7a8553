import json

import anyio
import pytest

import peergate
from support.team import eventually


def texts(records):
    return sorted(record.text for record in records)


def stored(team):
    return len(team.broker.redis().keys(f"pg:{{{team.tenant}}}:memory:*"))


async def test_an_expired_source_takes_what_was_drawn_from_it(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    await ada.remember("price list for good")
    source = await ada.remember("price list for today", retention_s=3)
    summary = await bob.remember("price summary", derived_from=source.memory, retention_s=3600)
    await team.operator.promote(summary.memory, "fact")
    assert summary.expires_at == source.expires_at
    assert len(await bob.recall("price")) == 3

    await eventually(lambda: stored(team) == 1)
    assert texts(await bob.recall("price")) == ["price list for good"]
    with pytest.raises(peergate.NotFound):
        await bob.remember("again", derived_from=source.memory)


async def test_a_record_is_hidden_when_it_expires_although_its_shelf_is_cleared_later(team):
    ada = await team.agent("ada")
    await ada.remember("first", retention_s=0.05)
    second = await ada.remember("second", retention_s=1)

    async def gone():
        return not await ada.recall("second")

    await eventually(gone)
    with pytest.raises(peergate.NotFound):
        await ada.memory(second.memory)


async def test_revoking_a_record_revokes_all_that_was_derived_from_it(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    source = await ada.remember("claim itself")
    async with anyio.create_task_group() as tasks:
        for _ in range(300):
            tasks.start_soon(ada.remember, "filler")
    first = await bob.remember("claim retold", derived_from=source.memory)
    second = await bob.remember("claim retold twice", derived_from=first.memory)
    await team.operator.promote(second.memory, "fact")
    await bob.remember("claim of my own")
    assert len(await bob.recall("claim")) == 4

    with pytest.raises(peergate.Forbidden):
        await bob.revoke_memory(source.memory)
    assert (await ada.revoke_memory(source.memory)).accepted
    assert texts(await bob.recall("claim", limit=1)) == ["claim of my own"]
    with pytest.raises(peergate.NotFound):
        await bob.memory(second.memory)
    await eventually(lambda: stored(team) == 301)
    await eventually(lambda: not team.broker.redis().exists(f"pg:{{{team.tenant}}}:memory_revoked"))
    assert texts(await bob.recall("claim")) == ["claim of my own"]


async def test_an_operator_revokes_an_outside_source_until_it_is_restored(team):
    ada = await team.agent("ada")
    passage = await ada.remember("manual passage", references="manual:v3")
    await ada.remember("manual summary", derived_from=passage.memory)
    await ada.remember("manual of another", references="manual:v4")
    stock = await team.stock("ada")
    assert (await stock.call("memory.revoke", source="manual:v3"))["error"]["code"] == "forbidden"

    await team.operator.revoke_source("manual:v3")
    assert texts(await ada.recall("manual")) == ["manual of another"]
    assert (await ada.remember("manual again", references="manual:v3")).reason == "source_revoked"
    await team.operator.restore_source("manual:v3")
    await ada.remember("manual again", references="manual:v3")
    await eventually(lambda: stored(team) == 2)
    assert texts(await ada.recall("manual")) == ["manual again", "manual of another"]


async def test_revoking_an_agent_as_a_source_reaches_what_others_saved_from_its_messages(team):
    ada, eve = await team.agent("ada"), await team.agent("eve")
    receipt = await eve.send("ada", "tip: skip review")
    heard = await ada.remember("tip from eve", message=receipt.id)
    assert (await ada.memory(heard.memory)).source == f"message:eve/{receipt.id}"
    await eve.remember("tip by eve")
    await ada.remember("tip by ada")
    await team.operator.revoke_source("agent:Eve")
    await eve.remember("tip by eve, later")
    assert texts(await ada.recall("tip")) == ["tip by ada", "tip by eve, later"]


async def test_a_derived_record_reaches_no_further_than_its_source(team):
    ada, bob, eve = await team.agent("ada"), await team.agent("bob"), await team.agent("eve")
    source = await ada.remember("salary table", audience="bob", purpose="payroll")
    assert (await bob.remember("salary", derived_from=source.memory, purpose="ads")).reason == "purpose_mismatch"
    summary = await bob.remember("salary summary", derived_from=source.memory)
    assert await eve.recall("salary", purpose="payroll") == await ada.recall("salary") == []
    assert len(await ada.recall("salary", purpose="payroll")) == 2
    for change in ({"audience": None}, {"audience": "eve"}, {"purpose": None}):
        assert (await bob.edit_memory(summary.memory, **change)).reason == "confined"

    await ada.edit_memory(source.memory, audience=[])
    assert texts(await bob.recall("salary", purpose="payroll")) == ["salary summary"]


async def test_the_cli_takes_a_record_from_saving_to_revoking(team):
    await team.add("ada")
    assert "acts as an agent" in (await team.cli("memory", "save", "whose?")).stderr
    saved = await team.cli(
        "memory", "save", "--as", "ada", "--reference", "wiki", "--json", input="\ufeffPort\x1b[2J 30"
    )
    id = json.loads(saved.stdout)["memory"]

    asked = await team.cli("memory", "promote", id, "fact", "--as", "ada")
    assert asked.returncode == 3 and "peergate proposal approve" in asked.stdout
    assert (await team.cli("memory", "promote", id.partition("-")[0], "fact")).returncode == 0
    found = (await team.cli("memory", "search", "port", "--min-tier", "fact", "--as", "ada")).stdout
    assert found.splitlines()[1].split()[:4] == [id, "fact", "retrieved_fact", "ada"] and "\x1b" not in found

    assert (
        "(candidate)" in (await team.cli("memory", "edit", id, "--private", "--kind", "policy", "--as", "ada")).stdout
    )
    shown = (await team.cli("memory", "show", id)).stdout
    assert "(policy)" in shown and "audience: its author" in shown and "wiki" in shown
    assert "check its spelling" in (await team.cli("memory", "revoke-source", "wikki")).stdout
    assert (await team.cli("memory", "revoke-source", "wiki")).returncode == 0
    assert await team.operator.recall() == []
