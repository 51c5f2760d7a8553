from msgspec import Raw, json

from peergate.service.decoding import decode
from peergate.service.members import BROKER, Member
from peergate.wire.ops.limits import Limits

BULK = b"[" + b"[]," * 300_000 + b"0]"


async def test_null_is_an_optional_fields_default(team):
    ada, operator = await team.stock("ada"), await team.stock("operator")
    assert "creds" in await operator.call("agent.add", name="bob", permission_mode=None, tools=None)
    assert (await ada.call("inbox.read", after=None, limit=None))["messages"] == []
    assert (await ada.call("scope.claim", scope="a:b", ttl_ms=None))["outcome"] == "accepted"
    assert "text" in (await ada.send("bob", None))["error"]["message"]
    await operator.call("scope.protect", scope="a:c", owner="ada")
    assert not (await operator.call("scope.protect", scope="a:c", owner=None, mode=None)).get("owner")


async def test_half_an_emoji_is_named(team):
    ada = await team.stock("ada")
    for half in ("cut \ud83d", "\ude00 cut"):
        assert "half of a surrogate pair" in (await ada.send("bob", half))["error"]["message"]


async def test_far_too_much_data_is_refused_and_the_most_that_is_allowed_arrives(team):
    ada, bob = await team.stock("ada"), await team.stock("bob")
    refused = await ada.raw("message.send", b'{"to":"bob","text":"","id":"1","origin":"x","data":%s}' % BULK)
    assert (refused["outcome"], refused["rule"], refused["id"]) == ("refused", "limits.data_bytes", "1")
    action = await ada.raw("action.begin", b'{"action":{"tool":"t","args":%s}}' % BULK)
    assert action["error"]["code"] == "limit"
    text, data = "," * (256 << 10), [0] * ((128 << 10) - 1)
    assert (await ada.send("bob", text, data=data))["outcome"] == "accepted"
    assert [(message["text"], message["data"]) for message in await bob.messages()] == [(text, data)]


def test_far_too_much_data_is_never_parsed():
    ada = Member(name="ada", uid="ada", role="agent", serial="", added_at=BROKER.added_at)
    payload = json.encode({"to": "b", "text": "", "data": Raw(BULK)})
    [decoded] = decode("message.send", [payload], ada, "main", Limits())
    assert decoded.body.data == Raw(BULK)


async def test_a_null_with_a_meaning_keeps_it_beside_a_null_that_stands_for_a_default(team):
    ada, operator = await team.agent("ada"), await team.stock("operator")
    await team.add("bob", permission_mode="bypass")
    await team.operator.deny((await ada.send("bob", "Settled.")).hold)
    assert (await operator.call("hold.list", state=None, limit=None))["total"] == 1
