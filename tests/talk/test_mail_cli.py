import json


async def test_send_exits_by_outcome_and_lists_a_topics_recipients(team):
    await team.add("ada")
    bob, eve = await team.agent("bob"), await team.agent("eve", permission_mode="bypass")
    await bob.join("#builds")
    await eve.join("#builds")

    sent = await team.cli("send", "bob", "--as", "ada", "--id", "m1", "--data", '{"n": 1}', input="\ufeffzażółć\n")
    assert sent.returncode == 0, sent.stderr
    [message] = await bob.unread()
    assert (message.id, message.text, message.data) == ("m1", "zażółć\n", {"n": 1})
    assert (await team.cli("send", "eve", "hi", "--as", "ada")).returncode == 3
    assert (await team.cli("send", "nobody", "hi", "--as", "ada")).returncode == 4
    rows = (await team.cli("send", "#builds", "green", "--as", "ada")).stdout.splitlines()[2:]
    assert [row.split()[:2] for row in rows] == [["bob", "accepted"], ["eve", "held"]]


async def test_send_names_bad_input(team):
    await team.add("ada")
    bad_data = await team.cli("send", "bob", "hi", "--as", "ada", "--data", "{")
    assert bad_data.returncode == 2 and "--data" in bad_data.stderr
    bad_text = await team.cli("send", "bob", "--as", "ada", input="é".encode("latin-1"), text=False)
    assert bad_text.returncode == 1 and b"not UTF-8" in bad_text.stderr


async def test_listen_only_watches_unless_told_to_acknowledge(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    await (await team.agent("eve", permission_mode="bypass")).send("bob", "held back")
    await ada.send("bob", "one\x1b[2J")
    await ada.send("bob", "two")

    watched = await team.cli("listen", "--as", "bob", "--count", 3, "--timeout", 2)
    assert watched.returncode == 1
    assert "notice: A message from eve is held" in watched.stdout and "| two" in watched.stdout
    assert "\x1b" not in watched.stdout and "held back" not in watched.stdout
    assert len(await bob.unread()) == 2

    taken = await team.cli("listen", "--as", "bob", "--count", 1, "--ack", "--json")
    assert [json.loads(line)["origin"] for line in taken.stdout.splitlines()] == ["broker", "peer"]
    assert [message.text for message in await bob.unread()] == ["two"]


async def test_text_that_starts_with_a_dash_is_text(team):
    await team.add("ada")
    bob, diff = await team.agent("bob"), "--- a/x.py\n+++ b/x.py\n-a = 1"
    assert (await team.cli("send", "bob", diff, "--as", "ada", "--id", "- 1")).returncode == 0
    assert [(message.id, message.text) for message in await bob.unread()] == [("- 1", diff)]
