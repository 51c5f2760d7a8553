import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from peergate.bus import frames
from peergate.wire.errors import InvalidRequest
from peergate.wire.names import parse_address, parse_id, parse_name
from support.team import eventually


async def test_a_bad_request_gets_an_error_that_names_the_cause(team):
    ada, bob = await team.stock("ada"), await team.stock("bob")
    for payload, cause in [
        (b"{", "not valid JSON"),
        (b"\xff\xfe", "not valid JSON"),
        (b'{"to": "bob", "text": "\xff"}', "UTF-8"),
        (b'{"to": "bob", "text": "\\ud800"}', "not valid JSON"),
        (b'{"to": "bob", "text": "x", "data": NaN}', "not valid JSON"),
        (b'{"to": "bob", "text": "x", "data": 1e999}', "out of range"),
        (b"", "`to`"),
        (b"[]", "Expected `object`"),
        (b'{"to": "bob"}', "`text`"),
        (b'{"to": "bob", "text": 5}', "$.text"),
        (b'{"to": ["bob"], "text": "x"}', "$.to"),
        (b'{"to": "bob.>", "text": "x"}', "not a name"),
        (b'{"to": "#a.*", "text": "x"}', "not a topic"),
        (b'{"to": "bob", "text": "x", "id": ""}', "not an id"),
        (b'{"to": "bob", "text": "x", "id": "a\\nb"}', "not an id"),
        (b'{"to": "bob", "text": "x", "id": "%s"}' % (b"x" * 129), "not an id"),
        (b'{"to": "bob", "text": "x", "\\u001b[2J": 1}', "\\x1b[2J"),
        (b'{"to": "bob", "text": "x", "data": %s}' % (b"[" * 100_000 + b"]" * 100_000), "nested too deeply"),
    ]:
        error = (await ada.raw("message.send", payload))["error"]
        assert error["code"] == "invalid_request" and cause in error["message"], (payload[:60], error)
    assert (await ada.call("message.sned"))["error"]["code"] == "unknown_operation"
    assert await bob.messages() == []


async def test_nesting_at_any_depth_is_accepted_or_refused_and_never_breaks_the_broker(team):
    ada, bob = await team.stock("ada"), await team.stock("bob")
    for depth in (64, 65, *range(900, 1010, 3)):
        payload = b'{"to":"bob","text":"x","id":"d%d","data":%s}' % (depth, b"[" * depth + b"]" * depth)
        answer = await ada.raw("message.send", payload)
        verdict = answer.get("reason") or answer["error"]["code"]
        assert verdict in (["same_mode"] if depth == 64 else ["data_too_deep", "invalid_request"]), depth
    assert len(await bob.messages()) == 1


async def test_malformed_frames_stop_nobody(team):
    mallory, ada, bob = await team.stock("mallory"), await team.stock("ada"), await team.stock("bob")
    call, reply = mallory.subject("").encode(), f"peergate.reply.{team.tenant}.mallory.".encode()

    def with_headers(headers):
        return b"HPUB %sbroker.whoami %d %d\r\n%s{}\r\n" % (call, len(headers), len(headers) + 2, headers)

    odd = (b"\xff\xfe", b"a\x0cb", b"a\x0bb", b"a\rb", b"a\x00b", b"*", b">", b"ack.", b"ack.-1", b"ack." + b"9" * 3000)
    malformed = [b"PUB %s%s 2\r\n{}\r\n" % (call, ending) for ending in odd]
    malformed += [b"PUB %sbroker.whoami %s%s 2\r\n{}\r\n" % (call, reply, ending) for ending in odd]
    malformed += map(
        with_headers, (b"NATS/1.0", b"NATS/1.0 \xff\xff\xff\r\n\r\n", b"x", b"", b"\r\n\r\n", b"NATS/1.0 503")
    )
    for number, frame in enumerate(malformed):
        mallory.nc._transport.write(frame)
        await mallory.call("broker.whoami")
        assert (await ada.send("bob", f"still here {number}"))["outcome"] == "accepted", frame
    assert len(await bob.messages()) == len(malformed)


async def test_one_bad_request_does_not_fail_its_batch(team):
    ada, bob = await team.stock("ada"), await team.stock("bob")
    for number in range(60):
        payload = json.dumps({"to": "bob", "text": str(number)}).encode()
        await ada.nc.publish(ada.subject("message.send"), payload[:-1] if number % 3 == 0 else payload)
    await ada.call("broker.whoami")
    assert [message["text"] for message in await bob.messages()] == [str(n) for n in range(60) if n % 3]
    assert [notice["reason"] for notice in await ada.notices()] == ["invalid_request"] * 20


async def test_a_flood_is_turned_away_by_name_and_audited_once(team):
    await team.operator.set_limits(in_flight=5)
    ada, _ = await team.stock("ada"), await team.stock("bob")
    replies = await ada.nc.subscribe(f"peergate.reply.{team.tenant}.ada.flood")
    await ada.call("broker.whoami")
    payloads = (b'{"to": "bob", "text": "%d"}' % number for number in range(300))
    subject = ada.subject("message.send").encode()
    ada.nc._transport.write(b"".join(frames.encode(subject, each, replies.subject.encode()) for each in payloads))
    receipts = [json.loads((await replies.next_msg(10)).data) for _ in range(300)]
    refused = [receipt for receipt in receipts if receipt["outcome"] == "refused"]
    assert refused and {receipt["rule"] for receipt in refused} == {"limits.in_flight"}

    async def all_counted():
        return sum(record.facts["count"] for record in await team.audit(outcome="refused")) == len(refused)

    await eventually(all_counted)


@pytest.mark.parametrize("name", ["", " ", "a b", "a.b", "*", ">", "-a", "a\nb", "x" * 65, "\u212aate", "bób", "{a}"])
def test_odd_names_are_refused(name):
    with pytest.raises(InvalidRequest):
        parse_name(name)


@given(st.text(alphabet=st.sampled_from("aZ09_-.#*> \t\n\u212a\u00a0{}:"), max_size=8))
def test_an_address_that_parses_is_canonical_and_safe_in_a_subject(text):
    try:
        address = parse_address(text)
    except InvalidRequest:
        return
    assert parse_address(address) == address
    assert all(
        token and set(token) <= set("abcdefghijklmnopqrstuvwxyz0123456789_-")
        for token in address.lstrip("#").split(".")
    )


def test_an_id_is_any_printable_text():
    assert [parse_id(text) for text in ("a b", "é/ü.*>", "x" * 128)] == ["a b", "é/ü.*>", "x" * 128]


_TOKENS = st.binary(min_size=1, max_size=6).filter(lambda token: not set(token) & set(b" \t\n") and token[-1:] != b"\r")


@given(
    st.lists(st.tuples(_TOKENS, st.just(b"") | _TOKENS, st.binary(max_size=12), st.binary(max_size=40)), max_size=6),
    st.lists(st.integers(1, 30), min_size=1),
)
def test_the_splitter_gives_the_same_frames_however_the_stream_is_cut(sent, cuts):
    stream = b""
    for subject, reply, headers, payload in sent:
        sizes = b"%d %d" % (len(headers), len(headers + payload)) if headers else b"%d" % len(payload)
        line = b" ".join(filter(None, (b"HMSG" if headers else b"MSG", subject, b"1", reply, sizes)))
        stream += line + b"\r\n" + headers + payload + b"\r\nPING\r\n"
    splitter, received, lines, at = frames.Splitter(), [], [], 0
    while at < len(stream):
        size = cuts[at % len(cuts)]
        new_frames, new_lines = splitter.feed(stream[at : at + size])
        received, lines, at = received + new_frames, lines + new_lines, at + size
    assert received == sent and lines == [b"PING\r\n"] * len(sent)
