import asyncio
import copy
import importlib
import inspect
import pkgutil
import subprocess
import sys
import time

import anyio
import pytest

import peergate
from peergate.wire.ops.scopes import RELEASE_SCOPE, Fenced
from support.broker import free_port
from support.team import eventually


async def take(messages, count):
    with anyio.fail_after(30):
        return [await anext(messages) for _ in range(count)]


async def test_a_backlog_and_a_burst_are_handed_over_once_in_order_and_acknowledged(team):
    await team.operator.set_limits(pair_burst=10_000)
    ada, bob = await team.agent("ada"), await team.agent("bob")
    await asyncio.gather(*(ada.send("bob", str(number)) for number in range(1200)))
    inbox = bob.inbox()
    received = await take(inbox, 1)
    # More than the client buffers arrives while it is busy with one message.
    await asyncio.gather(*(ada.send("bob", str(number)) for number in range(1200, 3500)))
    received += await take(inbox, 3499)
    assert [message.text for message in received] == [str(number) for number in range(3500)]

    async def only_the_last_is_unread():
        return [message.text for message in await bob.unread()] == ["3499"]

    await eventually(only_the_last_is_unread)


async def test_a_message_whose_handling_fails_comes_back_on_the_next_connection(team):
    ada, creds = await team.agent("ada"), await team.add("bob")
    for text in ("handled", "fatal"):
        await ada.send("bob", text)
    with pytest.raises(ZeroDivisionError):
        async with peergate.connect(creds, url=team.broker.url) as bob:
            async for message in bob.inbox():
                assert 1 / (message.text != "fatal")
    assert [message.text for message in await (await team.agent("bob")).unread()] == ["fatal"]


async def test_held_and_refused_are_results_and_notices_come_apart_from_mail(team):
    ada, bob = await team.agent("ada", permission_mode="bypass"), await team.agent("bob")
    assert (await ada.send("nobody", "hi")).refused
    receipt = await ada.send("bob", "/reset")
    assert receipt.held
    await team.operator.release(receipt.hold)
    [notice], [message] = await take(ada.notices(), 1), await take(bob.inbox(), 1)
    assert (notice.id, notice.state) == (receipt.id, "released")
    assert (message.released_by, message.text, await message.original()) == ("operator", "\\/reset", "/reset")
    assert await ada.peers() == ["bob"]


async def test_mistakes_raise_errors_that_name_them(team, tmp_path):
    ada = await team.agent("ada")
    with pytest.raises(peergate.InvalidRequest, match="not a name"):
        await ada.send("b o b", "hi")
    with pytest.raises(peergate.InvalidRequest, match="JSON"):
        await ada.send("bob", "hi", data=object())
    with pytest.raises(peergate.InvalidRequest, match="`id` must be text, not int"):
        await ada.send("bob", "hi", id=5)
    with pytest.raises(peergate.InvalidRequest, match="`key` must be text, not int"):
        await ada.reserve("slack:C1", 1, 5)
    with pytest.raises(peergate.InvalidRequest, match="max_payload"):
        await ada.send("bob", "x" * (9 << 20))
    with pytest.raises(peergate.InvalidRequest, match="accept, hold, refuse"):
        await ada.tighten("block")
    (tmp_path / "empty.creds").write_text("")
    for creds, url, cause in (
        (tmp_path / "none.creds", None, "No such file"),
        (tmp_path / "empty.creds", None, "no NATS user JWT"),
        (team.creds_file("operator"), None, "needs an agent's credential"),
        (team.creds_file("ada"), f"nats://127.0.0.1:{free_port()}", "no broker at"),
    ):
        with pytest.raises(peergate.PeergateError, match=cause):
            async with peergate.connect(creds, url=url):
                pass


async def test_a_credential_saved_on_windows_works(team, tmp_path):
    path = tmp_path / "ada.creds"
    path.write_text(await team.add("ada"), encoding="utf-8-sig", newline="\r\n")
    async with peergate.connect(path, url=team.broker.url) as ada:
        assert await ada.peers() == []


async def test_the_blocking_form_has_the_same_methods(team):
    await team.add("ada")
    await team.add("bob")

    def script():
        connect = peergate.blocking.connect
        with connect(team.creds_file("ada")) as ada, connect(team.creds_file("bob")) as bob:
            assert ada.send("bob", "ping").accepted
            for message in bob.inbox():
                message.reply("pong")
                message.ack()
                break
            with pytest.raises(peergate.InvalidRequest):
                ada.send("", "")
            answers = [message.text for message in ada.unread()], bob.unread()
        with pytest.raises(KeyError), peergate.blocking.operate(team.creds_file("operator")) as operator:
            assert [record.to for record in operator.audit(op="agent.add")] == ["ada", "bob"]
            raise KeyError
        return answers

    assert await anyio.to_thread.run_sync(script) == (["pong"], [])


def test_the_sdk_loads_neither_redis_nor_the_service():
    check = "import peergate, sys; peergate.connect; print([m for m in sys.modules if m.startswith(HEAVY)])"
    heavy = "HEAVY = ('redis', 'peergate.service', 'peergate.store', 'opentelemetry'); "
    assert subprocess.check_output([sys.executable, "-c", heavy + check], text=True).strip() == "[]"


async def test_the_blocking_form_owns_scopes_and_gates_functions(team):
    await team.add("ada")
    await (await team.agent("bob")).send("ada", "Please deploy.")
    ran = []

    def script():
        with peergate.blocking.connect(team.creds_file("ada")) as ada:
            with ada.own("slack:C1") as scope:
                with scope.once(key="event"):
                    ran.append("posted")
                with pytest.raises(peergate.Duplicate), scope.once(key="event"):
                    ran.append("posted twice")
            with pytest.raises(peergate.LeaseLost), ada.own("slack:C2") as scope:
                ada.call(RELEASE_SCOPE, Fenced(scope=scope.scope, fence=scope.fence))
                scope.check_now()
                time.sleep(0.5)
            with pytest.raises(peergate.ActionBlocked):
                ada.gated("deploy")(lambda target: ran.append(target))("production")

    await anyio.to_thread.run_sync(script)
    assert ran == ["posted"]


async def test_one_string_is_one_item_and_bytes_are_not_text(team):
    ada, bob = await team.agent("ada", tools="Bash"), await team.agent("bob")
    await ada.send("bob", "See the log.", evidence="build.log", requested_actions="deploy")
    [message] = await bob.unread()
    assert copy.copy(message).to == "bob"
    assert (message.evidence, message.requested_actions) == (("build.log",), ("deploy",))
    assert (await team.operator.agents())[0].tools == ("Bash",)
    with pytest.raises(peergate.InvalidRequest, match="not bytes"):
        await ada.send("bob", b"output")
    with pytest.raises(peergate.InvalidRequest, match="not bytes"):
        await ada.post("0123456789abcdef", b"output", confidence=1, reasoning="I ran it.")


async def test_what_was_acknowledged_elsewhere_in_the_program_is_not_handed_over_again(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    for text in ("one", "two", "three"):
        await ada.send("bob", text)
    inbox = bob.inbox()
    await take(inbox, 1)
    await (await bob.unread())[1].ack()
    assert (await take(inbox, 1))[0].text == "three"


async def test_a_wait_that_is_cancelled_loses_no_message(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    for text in ("one", "two", "three"):
        await ada.send("bob", text, expires_in_s=600)
    await take(bob.inbox(), 1)
    with anyio.move_on_after(0):
        await anext(bob.inbox())
    assert (await take(bob.inbox(), 1))[0].text == "two"


def test_every_signature_of_the_sdk_can_be_inspected():
    """Annotations are evaluated late, when a method may have taken the name of a module."""
    modules = [f"peergate.client.{each.name}" for each in pkgutil.iter_modules(peergate.client.__path__)]
    kinds = [kind for name in [*modules, "peergate.blocking"] for kind in vars(importlib.import_module(name)).values()]
    members = [*kinds, *(member for kind in kinds if inspect.isclass(kind) for member in vars(kind).values())]
    ours = [each for each in members if inspect.isfunction(each) and each.__module__.startswith("peergate.")]
    broken = set()
    for function in ours:
        try:
            inspect.signature(function)
        except (AttributeError, NameError, TypeError) as error:
            broken.add(f"{function.__qualname__}: {error}")
    assert len(ours) > 200 and not broken
