import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import anyio

from support.node import node_environment

EXAMPLES = Path(__file__).parents[2] / "examples"


async def test_plain_python_and_node_clients_talk_to_each_other(team, tmp_path):
    await team.add("ada")
    await team.add("bob")
    node = shutil.copytree(EXAMPLES / "node", tmp_path / "node", ignore=shutil.ignore_patterns("node_modules"))
    env = node_environment()
    await anyio.run_process(["npm", "install", "--prefer-offline", "--no-audit", "--no-fund"], cwd=node, env=env)
    printed = {}

    async def run(name, *program, to, text):
        arguments = [team.broker.url, team.creds_file(name), team.tenant, name, to, text]
        printed[name] = (await anyio.run_process([*program, *arguments], env=env)).stdout.decode()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lambda: run("ada", sys.executable, EXAMPLES / "stock_client.py", to="bob", text="/reset"))
        tasks.start_soon(lambda: run("bob", "node", node / "agent.js", to="ada", text="né"))

    assert printed["ada"].startswith("accepted") and "Peer message from bob" in printed["ada"]
    assert "> né" in printed["ada"]
    assert printed["bob"].startswith("accepted") and "> \\/reset" in printed["bob"]
    assert [agent.unread for agent in await team.operator.agents()] == [0, 0]


async def test_the_sdk_example_answers(team):
    ada = await team.agent("ada")
    await team.add("bob")
    command = [sys.executable, EXAMPLES / "sdk_agent.py", team.creds_file("bob")]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as bob:
        try:
            receipt = await ada.send("bob", "one\ntwo")
            answer = await anext(ada.inbox())
        finally:
            bob.terminate()
    assert (answer.sender, answer.in_reply_to) == ("bob", receipt.id)


async def test_the_quickstarts_commands_do_what_it_says(team):
    page = (EXAMPLES.parent / "docs" / "quickstart.md").read_text()
    results = [
        await team.cli(*shlex.split(command), timeout=30)
        for command in re.findall(r"^\./dev ((?!up|ask)[^|\n]+)", page, re.MULTILINE)
    ]
    assert sorted(result.returncode for result in results) == [0] * (len(results) - 1) + [3]
    printed = "".join(result.stdout for result in results)
    assert "\\/reset" in printed and "released by operator" in printed and "bob  read" in printed
