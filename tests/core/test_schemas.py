import json
from pathlib import Path

import jsonschema
import pytest

from peergate.service import dispatcher, registry
from peergate.wire.catalog import CATALOG

SCHEMA = json.loads((Path(__file__).parents[2] / "schemas" / "peergate.schema.json").read_text())


def check(value, reference):
    jsonschema.validate(value, {"$defs": SCHEMA["$defs"]} | reference, jsonschema.Draft202012Validator)


def test_every_operation_has_a_handler():
    assert dispatcher.HANDLERS is registry.HANDLERS
    assert registry.HANDLERS.keys() == CATALOG.keys()


async def test_real_traffic_fits_the_published_schema(team):
    ada, bob = await team.stock("ada", permission_mode="bypass"), await team.stock("bob")
    operator = await team.stock("operator")

    async def call(client, op, **request):
        check(request, SCHEMA["x-operations"][op]["request"])
        reply = await client.call(op, **request)
        check(reply, SCHEMA["x-operations"][op]["reply"])
        return reply

    receipt = await call(ada, "message.send", to="bob", text="/new", data={"a": [1]}, id="x")
    await call(operator, "hold.list")
    await call(operator, "hold.release", hold=receipt["hold"])
    page = await call(bob, "inbox.read")
    assert page["messages"] and page["notices"]
    await call(operator, "audit.read")
    check(await ada.call("hold.list"), {"$ref": "#/$defs/ErrorReply"})
    with pytest.raises(jsonschema.ValidationError):
        check({"to": "bob"}, SCHEMA["x-operations"]["message.send"]["request"])
