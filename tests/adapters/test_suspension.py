"""While a flooder's credential is suspended its adapters fail closed, and afterwards they go on by themselves."""

from pathlib import Path

import pytest

from adapters.test_langchain import Bot
from adapters.test_mcp import served
from support.broker import Broker
from support.flooding import flood_until_muted_twice
from support.seats import in_thread
from support.team import eventually

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    env = {"PYTHONPATH": str(Path(__file__).with_name("brief"))}
    with Broker(tmp_path_factory.mktemp("b") / "home", env=env) as running:
        yield running


async def suspend(team):
    client, record = await flood_until_muted_twice(team, "ada")
    assert record.facts["suspended"]
    await eventually(lambda: client.nc.is_closed)


async def says(call, words, tool, **args):
    async def said():
        return words in await call(tool, **args)

    await eventually(said, timeout=20)


async def test_the_sidecar_the_middleware_and_a_seated_mcp_server(team, join):
    user, bob = await join(team, "langchain"), await team.agent("bob")
    team.keep("ada", team.creds_file("ada").read_text())
    await team.operator.protect("slack:mine", owner="ada")
    await bob.claim("slack:leased", ttl_s=600)
    bot, line = Bot(team, "async", sends={"deploy": lambda args: f"slack:{args['target']}"}), user.line()
    posts = [("deploy", {"target": channel}) for channel in ("mine", "leased", "open")]
    try:
        async with served("--seat", user.seat.path) as (_, call):
            await bot.run("post", *posts)
            assert bot.done == ["mine", "open"]

            await suspend(team)
            await says(call, "refused the credential", "roster")
            await bob.send("ada", "meanwhile")
            await bot.run("post", *posts)
            assert bot.done[2:] == ["open"]
            assert "cannot be reached" in await call("send", to="bob", text="lost")
            assert line.ask("tool", session="peer:bob", tool="Bash", args={"command": "ls"})["verdict"] == "deny"

            shown = await bot.run(await bot.gate.await_mail("t", timeout=20))
            assert "> meanwhile" in shown, "the flood's own notices come first, and leave room"
            assert " times)" in shown
            await bot.run("post", *posts)
            assert bot.done[3:] == ["mine", "open"]
            assert '"accepted"' in await call("send", to="bob", text="back")
    finally:
        await in_thread(bot.gate.close)
    assert [message.text for message in await bob.unread()] == ["back"]


async def test_an_mcp_server_with_a_connection_of_its_own(team):
    bob = await team.agent("bob")
    await team.add("ada")
    async with served("--creds", team.creds_file("ada")) as (_, call):
        await suspend(team)
        await says(call, "refused the credential", "roster")
        assert "refused the credential" in await call("send", to="bob", text="lost")
        await bob.send("ada", "meanwhile")
        await says(call, "> meanwhile", "inbox")
        assert '"accepted"' in await call("send", to="bob", text="back")
        assert [message.text for message in await bob.unread()] == ["back"]

        await team.operator.revoke_agent("ada")
        team.keep("ada", await team.operator.add_agent("ada"))
        await bob.send("ada", "for the new one")
        await says(call, "> for the new one", "inbox")


async def test_an_agent_that_was_frozen_runs_no_tool_by_being_cut_off(team, join):
    user = await join(team, "hermes")
    line, tool = user.line(), {"session": "s", "tool": "terminal", "args": {"command": "ls"}}
    assert line.ask("tool", **tool)["verdict"] == "go"
    await team.operator.freeze(agent="ada")
    assert line.ask("tool", **tool)["verdict"] == "deny"
    await team.operator.revoke_agent("ada")
    await eventually(lambda: "cannot be reached" in line.ask("call", tool="roster")["text"])
    assert line.ask("tool", **tool)["verdict"] == "deny"
