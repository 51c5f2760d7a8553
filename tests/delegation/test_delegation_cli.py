import json

from support.children import child_of


async def test_a_delegation_from_creation_to_result(team):
    await team.add("ada", tools=["read"], budget=5)
    rights = ["--tool", "read", "--tool", "wipe", "--budget", "2"]
    made = await team.cli("delegation", "create", "Look\x1b[2J", *rights, "--as", "ada", "--json")
    given = json.loads(made.stdout)
    assert (given["tools"], given["withheld"], "creds" in given) == (["read"], {"tools": ["wipe"]}, False)
    name = given["name"]
    assert team.creds_file(name).stat().st_mode & 0o777 == 0o600

    team.creds[name] = team.creds_file(name).read_text()
    grandchild = await child_of(team, await team.agent(name), tools=["read"])
    await grandchild.begin("read")
    assert "> Look" in (await team.cli("delegation", "bundle", "--as", name)).stdout
    assert (await team.cli("delegation", "spend", "1.5", "--as", name)).returncode == 0
    assert (await team.cli("delegation", "spend", "1", "--as", name)).returncode == 4

    _, root, first, second = (await team.cli("delegation", "tree")).stdout.splitlines()
    assert root == "ada" and first.split()[:7] == ["└─", name, given["delegation"][:8], "active", "read", "1.5", "0.5"]
    assert second.startswith(f"   └─ {grandchild.name}") and second.endswith("read pending")

    assert "read is uncertain" in (await team.cli("delegation", "cancel", grandchild.given.delegation[:6])).stdout
    assert (await team.cli("delegation", "finish", "--claim", "read", "x", "--as", name, input="Done")).returncode == 0
    shown = (await team.cli("delegation", "show", name)).stdout
    assert "completed" in shown and "> Done" in shown and "NO such record" in shown and "\x1b" not in shown
