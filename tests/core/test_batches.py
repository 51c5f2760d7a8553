"""Many requests in one NATS message: each is decided as if it had come alone."""

import asyncio
import json

import pytest
from msgspec import Raw

from peergate.client import flights
from peergate.wire.errors import NotFound
from support.team import eventually


async def batch(client, op, *lines, reply="1"):
    """The answers by place, however the broker spreads them over replies."""
    replies = await client.nc.subscribe(f"peergate.reply.{client.tenant}.{client.name}.batch.{reply}")
    lines = [line if isinstance(line, bytes) else json.dumps(line).encode() for line in lines]
    await client.nc.publish(client.subject(f"batch.{op}"), b"\n".join(lines), replies.subject)
    answers = {}
    while len(answers) < len(lines):
        first, *rest = (await replies.next_msg(15)).data.split(b"\n")
        for place, answer in enumerate(rest, int(first)):
            assert place not in answers
            answers[place] = json.loads(answer) if answer else None
    await replies.unsubscribe()
    return [answers[place] for place in range(len(lines))]


async def test_each_line_has_its_own_decision_record_and_retry(team):
    ada, bob = await team.stock("ada"), await team.stock("bob")
    await team.add("cy", permission_mode="bypass")
    first = {"id": "1", "to": "bob", "text": "one\ntwo"}
    lines = [first, b"{", {"to": "cy", "text": "x"}, b"", {"to": "nobody", "text": "x"}, first]
    lines += [first | {"text": "other"}, {"to": "bob", "text": "/clear", "origin": "user"}]
    answers = await batch(ada, "message.send", *lines)
    told = [answer and (answer.get("outcome") or answer["error"]["code"]) for answer in answers]
    assert told == ["accepted", "invalid_request", "held", None, "refused", "accepted", "id_reused", "accepted"]
    assert answers[5] == answers[0] == await ada.call("message.send", **first)
    assert [(each["text"], each["origin"]) for each in await bob.messages()] == [
        ("one\ntwo", "peer"),
        ("\\/clear", "peer"),
    ]
    outcomes = [record.outcome for record in await team.audit(op="message.send")]
    assert outcomes == ["accepted", "error", "held", "refused", "error", "accepted"]


async def test_a_batch_is_no_way_round_a_role_or_a_limit(team):
    ada, bob = await team.stock("ada"), await team.stock("bob")
    answers = await batch(ada, "agent.add", {"name": "eve"}, {"name": "mallory"})
    assert [answer["error"]["code"] for answer in answers] == ["forbidden"] * 2
    await team.operator.set_limits(pair_burst=10, pair_rate_per_s=0.001)
    answers = await batch(ada, "message.send", *({"to": "bob", "text": str(n)} for n in range(64)))
    assert [answer["outcome"] for answer in answers] == ["accepted"] * 10 + ["refused"] * 54
    too_long = await ada.raw("batch.message.send", b"\n".join([b'{"to":"bob","text":"x"}'] * 65))
    assert "at most 64" in too_long["error"]["message"]
    assert (await ada.raw("batch.batch.message.send", b"{}"))["error"]["code"] == "unknown_operation"
    assert len(await bob.messages()) == 10


async def test_a_revocation_stops_the_rest_of_its_own_batch(team):
    made = await (await team.stock("ada")).call("delegation.create", task="Look.", tools=["Read"])
    team.keep(made["name"], made["creds"])
    child = await team.stock(made["name"])
    await child.nc.publish(child.subject("batch.delegation.finish"), b'{"summary":"one"}\n{"summary":"two"}')
    [refusal] = await eventually(lambda: team.audit(op="request", outcome="refused"))
    assert (refusal.sender, refusal.reason) == (made["name"], "revoked")


async def test_answers_too_large_for_one_reply_come_in_several(team):
    ada, bob = await team.stock("ada"), await team.stock("bob")
    await ada.send("bob", "x" * 200_000)
    pages = await batch(bob, "inbox.read", *[{}] * 30)
    assert [len(page["messages"]) for page in pages] == [1] * 30


async def test_the_sdk_gives_each_concurrent_call_its_own_answer_and_keeps_their_order(team):
    ada, bob = await team.agent("ada"), await team.stock("bob")
    await team.operator.set_limits(pair_burst=2000)
    receipts = await asyncio.gather(*(ada.send("bob" if n % 7 else "nobody", str(n), id=f"m{n}") for n in range(900)))
    assert [(receipt.id, receipt.accepted) for receipt in receipts] == [(f"m{n}", n % 7 > 0) for n in range(900)]
    assert [each["text"] for each in await bob.messages()] == [str(n) for n in range(900) if n % 7]
    calls = [team.operator.set_inbound(name, "hold") for name in ("ada", "ada", "nobody", "bob")]
    results = await asyncio.gather(*calls, return_exceptions=True)
    assert [isinstance(result, NotFound) for result in results] == [False, False, True, False]


async def test_a_repeat_leaves_out_what_was_abandoned(team, monkeypatch):
    monkeypatch.setattr(flights, "_SILENCE_S", 0.2)
    ada, bob = await team.agent("ada"), await team.stock("bob")
    link, lost = ada.connection._link, []
    with monkeypatch.context() as patch:
        patch.setattr(link, "write", lost.extend)
        sends = [asyncio.ensure_future(ada.send("bob", str(n))) for n in range(5)]
        await eventually(lambda: b"batch" in b"".join(lost))
        sends.pop(2).cancel()
    assert all(receipt.accepted for receipt in await asyncio.gather(*sends))
    assert [each["text"] for each in await bob.messages()] == ["0", "1", "3", "4"]


@pytest.mark.parametrize("limit", [{"in_flight": 3}, {"in_flight_bytes": 300_000}])
async def test_processes_that_overfill_their_line_slow_down_and_are_never_muted(team, limit):
    await team.operator.set_limits(pair_burst=2000, **limit)
    senders, bob = [await team.agent("ada") for _ in range(2)], await team.agent("bob")
    size, count = (100_000, 12) if "in_flight_bytes" in limit else (10, 200)
    sends = [ada.send("bob", f"{p} {n} " + "x" * size) for p, ada in enumerate(senders) for n in range(count)]
    assert all(receipt.accepted for receipt in await asyncio.gather(*sends))
    assert [thread.unread for thread in await bob.triage()] == [2 * count]
    assert not await team.audit(op="request.mute")


async def test_raw_data_with_a_line_break_keeps_the_answers_in_place(team):
    ada, bob = await team.agent("ada"), await team.stock("bob")
    datas = [None, None, Raw(b'{\n"a": 1}'), None, None]
    receipts = await asyncio.gather(*(ada.send("bob", f"m{n}", id=f"m{n}", data=data) for n, data in enumerate(datas)))
    assert [receipt.id for receipt in receipts] == [f"m{n}" for n in range(5)]
    assert [each.get("data") for each in await bob.messages()] == [None, None, {"a": 1}, None, None]
