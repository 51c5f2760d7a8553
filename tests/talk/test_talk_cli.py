import json

import anyio


async def test_a_conversation_from_the_command_line(team):
    for name in ("ada", "bob", "cy"):
        await team.add(name)

    async def run(name, *arguments):
        return await team.cli("conversation", *arguments, "--as", name)

    id = (await run("ada", "start", "bob", "--title", "Which\x1b[2J queue?")).stdout.strip()
    claims = ("--confidence", 0.5, "--reasoning", "A guess.")
    assert (await run("cy", "post", id, "Me too.", *claims)).returncode == 4
    assert "ada, bob, cy" in (await run("ada", "add", id[:6], "cy")).stdout
    assert (await run("bob", "mute", id[:6])).returncode == 0
    posted = await run("ada", "post", id[:6], "Streams, @bob?", *claims)
    assert posted.returncode == 0 and "2 of 3 turns remain" in posted.stdout
    assert (await team.cli("inbox", "--as", "bob")).stdout.splitlines()[1].split()[:4] == ["conversation", id, "1", "1"]
    shown = (await run("bob", "show", id[:6])).stdout
    assert "1. ada  confidence 0.5 (low)" in shown and "\x1b" not in shown
    assert (await run("operator", "close", id[:6], "--reason", "manual")).returncode == 0
    assert (await team.cli("conversation", "list")).stdout.splitlines()[1].split()[:3] == [id, "manual", "1/3"]


async def test_the_roster_and_ask_from_the_command_line(team):
    bob, _ = await team.agent("bob"), await team.add("ada")
    await team.cli("roster", "set", "busy", "--as", "ada", "--role", "planner")
    [ada, _] = json.loads((await team.cli("roster", "--json")).stdout)["agents"]
    assert (ada["state"], ada["role"]) == ("busy", "planner")
    assert "One notice" in (await team.cli("roster", "watch", "ada", "--as", "bob")).stdout

    async def answer():
        await (await anext(bob.inbox())).reply("4222")

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(answer)
        asked = await team.cli("ask", "bob", "Which port?", "--as", "ada")
    assert (asked.returncode, asked.stdout) == (0, "4222\n")
    assert await (await team.agent("ada")).unread() == []
    unanswered = await team.cli("ask", "bob", "And Redis?", "--as", "ada", "--timeout", 0.1)
    assert unanswered.returncode == 1 and "No reply" in unanswered.stderr
