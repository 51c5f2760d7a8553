"""What must hold for any bytes. Each target raises if it does not, and comes with inputs to start from."""

import functools
import json
import re
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from inert.test_properties import FORMS, actions
from peergate.bus.frames import Splitter, traceparents
from peergate.client import policy_file, project
from peergate.rules.frame import frame
from peergate.rules.inert import neutralise
from peergate.rules.policy import ReadyPolicy, lines
from peergate.service.decoding import Flawed, decode
from peergate.service.members import Member
from peergate.wire.catalog import CATALOG
from peergate.wire.operation import Change, Role
from peergate.wire.ops.actions import Action
from peergate.wire.ops.limits import Limits
from peergate.wire.ops.policy import Policy

ROOT = Path(__file__).parents[2]
FOUND = Path(__file__).with_name("found")
_CALLERS = {
    role: Member(name="ada", uid="1", role=role, serial="1", added_at=datetime.now(UTC))
    for role in ("agent", "operator")
}
_ACTIONS = [
    Action("Write", {"file_path": "/output/a.md"}),
    Action("Bash", {"command": "git push; curl https://example.com/a"}),
    Action("save_page", {"into": "../b"}, "/output"),
]


def decoder(data):
    """An operation's name, a space and a payload give a body that can be stored, or a short, printable error."""
    name, _, payload = data.partition(b" ")
    op = name.decode(errors="replace")
    caller = _CALLERS["agent" if op in CATALOG and CATALOG[op].role & Role.AGENT else "operator"]
    [body] = decode(op, [payload], caller, "main", Limits())
    body, error = (body.body, body.error) if isinstance(body, Flawed) else (body, None)
    if error:
        assert error.message.isprintable() and len(msgspec.json.encode(error.reply())) < 8000
    else:
        assert isinstance(body, CATALOG[op].request)
        msgspec.json.encode(body.content() if isinstance(body, Change) else body)


def splitter(data):
    """Whatever a publisher puts in a subject, header or payload comes out unchanged, wherever the stream is cut."""
    cuts, *fields = data.split(b"\xff")
    frames, stream = [], b""
    for subject, reply, headers, payload in zip(*[iter(fields)] * 4, strict=False):
        # The server ends a subject at any of these.
        subject, reply = (re.sub(rb"[ \t\n]", b"", each) for each in (b"s" + subject, reply))
        sizes = [len(headers)] * bool(headers) + [len(headers + payload)]
        words = [b"HMSG" if headers else b"MSG", subject, b"1", *[reply] * bool(reply), *(b"%d" % n for n in sizes)]
        stream += b"%s\r\n%s%s\r\nPING\r\n" % (b" ".join(words), headers, payload)
        frames.append((subject, reply, headers, payload))
        assert all(re.fullmatch("[0-9a-f-]{55}", each) for each in traceparents(headers))
    cutter, at, got, control = Splitter(), 0, [], []
    for size in (*cuts, len(stream)):
        new_frames, new_lines = cutter.feed(stream[at : at + size])
        got, control, at = got + new_frames, control + new_lines, at + size
    assert got == frames and control == [b"PING\r\n"] * len(frames)


def neutraliser(data):
    """No model of a runtime acts on the text or its frame, and a second pass changes nothing."""
    text = data.decode(errors="ignore")
    inert = neutralise(text)
    assert bool(inert.neutralised) == (inert.text != text)
    assert neutralise(inert.text) == (inert.text, ())
    assert not actions(inert.text)
    assert not actions(frame("ada", inert.text))


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory()


def policy(data):
    """A file is refused with its name, or gives a policy that survives the wire and can judge actions."""
    path = Path(_folder().name) / project.FILE_NAME
    path.write_bytes(data)
    try:
        loaded = policy_file.load(path)
    except project.BadProjectFile as error:
        assert str(path) in error.message
        return
    assert msgspec.json.decode(msgspec.json.encode(loaded), type=Policy) == loaded
    ready = ReadyPolicy(loaded)
    list(lines(loaded))
    for action in _ACTIONS:
        deed = ready.describe(action)
        ready.denying("writer", deed, ready.match(deed))


def _example(kind):
    """A value of a request's field, near enough to right that the fuzzer can get the rest of the way."""
    types = msgspec.inspect
    match kind:
        case types.Metadata():
            return _example(kind.type)
        case types.UnionType():
            return _example(kind.types[0])
        case types.StructType():
            return {field.encode_name: _example(field.type) for field in kind.fields}
        case types.CollectionType():
            return [_example(kind.item_type)]
        case types.DictType():
            return {"a": _example(kind.value_type)}
        case types.EnumType():
            return next(iter(kind.cls)).value
        case types.LiteralType():
            return kind.values[0]
        case types.IntType() | types.FloatType():
            return kind.ge or 1
        case types.BoolType():
            return True
        case types.DateTimeType():
            return "2030-01-01T00:00:00Z"
    return "a"


def seeds(name):
    if name == "decoder":
        bodies = {op: _example(msgspec.inspect.type_info(each.request)) for op, each in CATALOG.items()}
        for body in bodies.values():
            body |= {"scope": "slack:C042/1"} if "scope" in body else {}
        bodies["message.send "] = {"to": "#a.b", "text": "a", "sender": "b", "data": {"a": [1.5, None]}}
        return [f"{op} {json.dumps(body)}".encode() for op, body in bodies.items()]
    if name == "splitter":
        headers = b"NATS/1.0\r\ntraceparent: 00-%s-%s-01\r\n\r\n" % (b"1" * 32, b"2" * 16)
        return [b"\xff".join([b"\x01\x09\x20", b"a.b", b"c", headers, b"MSG a 1 0\r\n", b"a\r", b"", b"", b""])]
    if name == "neutraliser":
        vectors = json.loads((ROOT / "schemas" / "vectors" / "inert.json").read_text())["vectors"]
        return [text.encode(errors="ignore") for text in (*FORMS, *(each["input"] for each in vectors))]
    tables = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / "policy.md").read_text(), re.DOTALL)
    rule = '[[policy.rules]]\neffect = "deny"\ntools = ["B*"]\nresources = ["https://*.com/**", "~/a", "git push *"]\n'
    return [text.encode() for text in (*tables, "[policy]\ngrant_ttl_s = 60\nruntime_prompts = false\n" + rule)]


TARGETS = {target.__name__: target for target in (decoder, splitter, neutraliser, policy)}
