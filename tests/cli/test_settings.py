import json

import pytest


async def test_inbound_settings_and_their_exit_codes(team):
    ada, _ = await team.agent("ada"), await team.add("bob")
    await team.cli("inbound", "set", "*", "refuse")
    assert (await team.cli("inbound", "check", "bob", "--from", "ada")).returncode == 4
    await team.cli("inbound", "set", "bob", "hold", "--from", "ada")
    assert (await ada.send("bob", "one")).held
    allowed = await team.cli("inbound", "allow", "bob", "--from", "ada", "--for", "90m")
    assert "1h30m. Released 1 message." in allowed.stdout
    rows = [line.split()[:4] for line in (await team.cli("inbound")).stdout.splitlines()[1:]]
    assert rows == [
        ["*", "*", "inbound", "refuse"],
        ["bob", "ada", "inbound", "hold"],
        ["bob", "ada", "allowance", "ends"],
    ]
    await team.cli("inbound", "clear", "bob", "--from", "ada")
    assert (await ada.send("bob", "two")).refused


async def test_an_agent_can_switch_itself_off_but_not_on(team):
    ada, _ = await team.agent("ada"), await team.add("bob")
    assert (await team.cli("agent", "switch", "ada", "--no-send", "--as", "ada")).returncode == 0
    assert (await team.cli("agent", "switch", "ada", "--send", "--as", "ada")).returncode == 1
    assert (await ada.send("bob", "one")).reason == "sending_off"
    await team.cli("agent", "switch", "ada", "--send", "--isolate")
    assert (await ada.send("bob", "two")).reason == "host_isolation"


async def test_topics(team):
    ada, _ = await team.agent("ada"), await team.add("bob")
    assert (await team.cli("topic", "join", "builds.*")).returncode == 1
    await team.cli("topic", "join", "builds.*", "--as", "bob")
    assert (await team.cli("topic")).stdout.split()[2:] == ["#builds.*", "bob"]
    await team.cli("topic", "leave", "#builds.*", "--as", "bob")
    assert (await ada.send("#builds.ci", "one")).reason == "no_members"


async def test_limits_take_units_and_reset(team):
    await team.cli("limits", "set", "text-bytes=64KiB", "hold_ttl_s=2h", "pair_rate_per_s=0.5", "inbox_depth=7")
    now = json.loads((await team.cli("limits", "reset", "inbox_depth", "--json")).stdout)
    assert [now[name] for name in ("text_bytes", "hold_ttl_s", "pair_rate_per_s", "inbox_depth")] == [
        65536,
        7200,
        0.5,
        10_000,
    ]
    assert (await team.cli("limits")).stdout.splitlines()[1].split() == ["text_bytes", "64KiB", "256KiB"]


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("inbox_dept=1", "Did you mean inbox_depth?"),
        ("inbox_depth=1,5", "a whole number"),
        ("hold_ttl_s=nan", "duration"),
    ],
)
async def test_a_wrong_limit_is_named(team, typed, words):
    failed = await team.cli("limits", "set", typed)
    assert (failed.returncode, words in failed.stderr) == (2, True)


async def test_an_agents_credential_in_the_environment_is_not_swapped_for_the_operators(team):
    await (await team.agent("bob")).tighten("hold")
    as_bob = {"PEERGATE_CREDS": str(team.creds_file("bob"))}
    loosened = await team.cli("inbound", "set", "bob", "accept", "--home", team.broker.home, env=as_bob)
    assert loosened.returncode == 1 and "only tighten" in loosened.stderr
    listed = await team.cli("hold", "list", env=as_bob)
    assert listed.returncode == 1 and "needs an operator's credential" in listed.stderr
