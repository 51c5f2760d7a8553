import json


async def test_a_record_from_saving_to_revoking(team):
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
