import json

from gate.workplace import apply

POLICY = """\
[[policy.rules]]
name = "drafts"
effect = "allow"
agents = "bob"
classes = "write"
resources = "/output/"
"""
DRAFT = '{"file_path": "/output/x/../a.md"}'


async def test_a_policy_is_checked_tried_applied_and_explained(team, tmp_path):
    bob = await team.agent("bob")
    (tmp_path / "peergate.toml").write_text(POLICY)
    assert "is valid" in (await team.cli("policy", "check", cwd=tmp_path)).stdout
    assert "+ drafts: allow bob class write" in (await team.cli("policy", "apply", "--dry-run", cwd=tmp_path)).stdout
    assert (await team.cli("policy", "explain", "bob", "Write", DRAFT)).returncode == 3
    tried = await team.cli("policy", "explain", "bob", "Write", DRAFT, "--file", tmp_path / "peergate.toml")
    assert (tried.returncode, "path: /output/a.md" in tried.stdout) == (0, True)
    assert "live as version 1" in (await team.cli("policy", "apply", cwd=tmp_path)).stdout
    assert (await bob.begin("Write", json.loads(DRAFT), turn="peer")).rule == "policy.drafts"

    (tmp_path / "peergate.toml").write_text(POLICY.replace('"write"', '"wrte"'))
    failed = await team.cli("policy", "apply", cwd=tmp_path)
    assert (failed.returncode, "peergate.toml:5:" in failed.stderr) == (1, True)
    assert "Version 1" in (await team.cli("policy", "show")).stdout


async def test_the_review_follows_the_live_settings(team):
    async def flagged():
        answers = json.loads((await team.cli("policy", "review", "--json")).stdout)["answers"]
        assert len(answers) == 10
        return [number for number, each in enumerate(answers, 1) if each["attention"]]

    await team.add("bob")
    assert await flagged() == []
    await apply(team, {"effect": "allow", "tools": "Cron*"})
    assert "deploy" in (await team.cli("policy", "capabilities", "bob", "--gate", "deploy", "--take", "execute")).stdout
    assert await flagged() == [5, 6, 9]
    assert (await team.cli("action", "allow", "bob", "secrets", "--asker", "bob")).returncode == 0
    assert await flagged() == [5, 6, 8, 9]


async def test_from_proposal_to_outcome(team):
    await team.add("ada")
    await team.add("bob")
    args = json.dumps({"note": "\x1b[2J\u202e"})
    made = await team.cli("proposal", "create", "Ready.\nExecutor  x", "deploy", args, "--executor=bob", "--as=ada")
    proposal = made.stdout.split()[-1]
    assert made.returncode == 3
    assert proposal in (await team.cli("proposal", "list")).stdout
    shown = (await team.cli("proposal", "show", proposal[:6])).stdout
    assert '"note": "\\u001b[2J\\u202e"' in shown
    assert [line.split() for line in shown.splitlines() if line.startswith("Executor")] == [["Executor", "bob"]]

    assert (await team.cli("proposal", "approve", proposal[:6], "--ttl", "5m")).returncode == 0
    grant = (await team.cli("proposal", "wait", proposal, "--as=ada")).stdout.strip()
    assert grant in (await team.cli("grant", "list")).stdout
    run = (await team.cli("action", "begin", "deploy", args, "--grant", grant, "--as=bob")).stdout.split()[-1]
    assert run in (await team.cli("action", "list")).stdout
    assert (await team.cli("action", "finish", run[:6], "succeeded", "--as=bob")).returncode == 0
    assert (await team.cli("grant", "revoke", grant[:6])).returncode == 4
    assert (await team.operator.proposal(proposal)).run.state == "succeeded"
