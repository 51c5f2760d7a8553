import json

from peergate.wire.chain import Chain


async def test_a_message_is_held_released_delivered_and_audited(team):
    ada, bob = await team.stock("ada", permission_mode="bypass"), await team.stock("bob")
    operator, live = await team.stock("operator"), await bob.listen("direct")

    receipt = await ada.send("bob", "/reset please", id="m1")
    assert (receipt["outcome"], receipt["reason"], receipt["id"]) == ("held", "mode_mismatch", "m1")
    assert await bob.messages() == []

    [held] = (await operator.call("hold.list"))["holds"]
    assert held["id"] == "m1"
    assert (await operator.call("hold.release", hold=held["hold"]))["outcome"] == "accepted"

    envelope = json.loads((await live.next_msg(10)).data)
    assert envelope["text"] == "\\/reset please"
    assert (envelope["origin"], envelope["sender"], envelope["released_by"]) == ("peer", "ada", "operator")
    assert await bob.messages() == [envelope]

    story = [(record.op, record.outcome) for record in await team.audit(about="m1")]
    assert story == [("message.send", "held"), ("message.deliver", "accepted"), ("hold.release", "accepted")]
    chain = Chain()
    for record in await team.audit():
        chain.verify(record)


async def test_the_sdk_sends_and_replies(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    receipt = await ada.send("bob", "Is the migration in?")
    question = await anext(bob.inbox())
    await question.reply("It is.")
    answer = await anext(ada.inbox())
    assert (answer.text, answer.in_reply_to, answer.sender) == ("It is.", receipt.id, "bob")
