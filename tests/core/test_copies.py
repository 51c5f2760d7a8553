"""A request that is on its way more than once must not be both refused and carried out."""

import json

import anyio

from peergate.client import flights
from support.team import eventually


async def test_a_refused_copy_binds_the_other_copies_and_no_new_call(team):
    ada, bob = await team.stock("ada"), await team.stock("bob")
    inbox = f"peergate.reply.{team.tenant}.ada.mine"
    answers = await ada.nc.subscribe(f"{inbox}.*")

    async def send(reply):
        await ada.nc.publish(ada.subject("message.send"), b'{"id":"m","to":"bob","text":"hi"}', f"{inbox}.{reply}")
        return json.loads((await answers.next_msg(15)).data)["outcome"]

    await team.operator.set_inbound("bob", "refuse")
    assert await send("1~again") == "refused"
    await team.operator.set_inbound("bob", "accept")
    assert [await send("1"), await send("1~again")] == ["refused", "refused"]
    assert await bob.messages() == []
    assert [await send("2"), await send("2~again")] == ["accepted", "accepted"]
    assert len(await bob.messages()) == 1


async def test_the_sdk_does_not_report_a_refusal_that_its_own_repeat_overturned(team, monkeypatch):
    monkeypatch.setattr(flights, "_SILENCE_S", 0.2)
    ada, bob = await team.agent("ada"), await team.stock("bob")
    await team.operator.set_inbound("bob", "refuse")
    link, unsent, receipts = ada.connection._link, [], []
    write = link.write
    monkeypatch.setattr(link, "write", unsent.extend)

    async def send():
        receipts.append(await ada.send("bob", "hi"))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(send)
        await eventually(lambda: len(unsent) > 1)
        write(unsent[:1])
        await eventually(lambda: team.audit(op="message.send"))
        await team.operator.set_inbound("bob", "accept")
        write(unsent[1:])
    assert receipts[0].accepted and len(await bob.messages()) == 1
