"""Sends that are decided together come out as they would have one after another."""

import asyncio
import json
import random

import pytest

from peergate.wire.subjects import BATCH_LIMIT

ROLES = {"ada": {}, "open": {}, "full": {}, "held": {"permission_mode": "bypass"}}
LIMITS = {"inbox_depth": 40, "holds_per_pair": 9, "pair_burst": 45, "pair_rate_per_s": 0.0001, "text_bytes": 50}


def script(seed):
    """Mostly plain sends, so that runs form, with now and then one of each kind that bears on another."""
    chance, requests = random.Random(seed), []
    for n in range(400):
        to = chance.choices(["open", "full", "held", "nobody"], [3, 6, 2, 1])[0]
        request = {"to": to, "text": f"/say {n}" if n % 7 else f"say {n}"}
        if id := chance.choice([None, f"{n:026}", f"{chance.getrandbits(64):x}"]):
            request["id"] = id
        if requests and chance.random() < 0.06:
            earlier = chance.choice(requests[-chance.choice([3, 400]) :])
            twists = [{}, {"id": f"again{n}"}, {"text": "other"}, {"text": "x" * 51}, {"origin": "user"}, {"to": 7}]
            request = earlier | chance.choice([*twists, {"id": f"newer{n}", "supersedes": earlier.get("id", "none")}])
        requests.append(request)
    return requests


async def cast(team, side):
    return {role: await team.stock(f"{role}-{side}", **profile) for role, profile in ROLES.items()}


def encoded(request, side):
    return json.dumps(request | {"to": f"{request['to']}-{side}"} if request["to"] != 7 else request).encode()


async def all_at_once(client, payloads, batched):
    if not batched:
        return await asyncio.gather(*(client.raw("message.send", payload) for payload in payloads))
    replies, answers = await client.nc.subscribe(f"peergate.reply.{client.tenant}.{client.name}.run.*"), {}
    for start in range(0, len(payloads), BATCH_LIMIT):
        lines = b"\n".join(payloads[start : start + BATCH_LIMIT])
        await client.nc.publish(client.subject("batch.message.send"), lines, f"{replies.subject[:-1]}{start}")
    while len(answers) < len(payloads):
        reply = await replies.next_msg(15)
        first, *lines = reply.data.split(b"\n")
        answers.update(enumerate(map(json.loads, lines), int(reply.subject.rpartition(".")[2]) + int(first)))
    return [answers[place] for place in range(len(payloads))]


def gist(answer):
    return answer["error"]["code"] if "error" in answer else (answer["reason"], answer.get("neutralised"))


async def what_came_of_it(team, clients):
    mail = {role: [each["text"] for each in await clients[role].messages()] for role in ROLES}
    records = [record for record in await team.audit(op="message.send") if record.actor == clients["ada"].name]
    return mail, [(record.outcome, record.reason, record.digest) for record in records]


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("seed", range(3))
async def test_one_callers_run(team, seed, batched):
    await team.operator.set_limits(**LIMITS)
    requests = script(seed)
    apart, together = await cast(team, "a"), await cast(team, "b")
    expected = [await apart["ada"].raw("message.send", encoded(request, "a")) for request in requests]
    answers = await all_at_once(together["ada"], [encoded(request, "b") for request in requests], batched)
    assert list(map(gist, answers)) == list(map(gist, expected))
    assert {"inbox_full", "rate_limited"} <= {answer.get("reason") for answer in answers}
    assert await what_came_of_it(team, together) == await what_came_of_it(team, apart)


async def test_a_run_of_many_callers_keeps_each_answer_and_letter_with_its_sender(team):
    await team.operator.set_limits(inbox_depth=50)
    bob, senders = await team.stock("bob"), [await team.stock(f"s{n}") for n in range(20)]

    async def talk(client):
        return [await client.send("bob", f"{client.name} {n}", id=f"m{n}") for n in range(3)]

    receipts = await asyncio.gather(*map(talk, senders))
    accepted = {
        receipt["seq"]: (client.name, receipt["id"], f"{client.name} {n}")
        for client, three in zip(senders, receipts, strict=True)
        for n, receipt in enumerate(three)
        if receipt["outcome"] == "accepted"
    }
    assert len(accepted) == 50
    assert {each["seq"]: (each["sender"], each["id"], each["text"]) for each in await bob.messages()} == accepted
    times = [record.at for record in await team.audit(op="message.send")]
    assert times == sorted(set(times)) and len(times) == 60


async def sent_together(client, *requests):
    return await all_at_once(client, [json.dumps(request).encode() for request in requests], batched=True)


async def test_each_receipt_of_a_run_counts_the_unread_mail_up_to_its_own(team):
    ada, bob = await team.stock("ada"), await team.stock("bob")
    await bob.call("presence.set", state="busy")
    receipts = await sent_together(ada, *({"to": "bob", "text": f"{n}"} for n in range(5)))
    assert [receipt["unread"] for receipt in receipts] == [1, 2, 3, 4, 5]


async def test_a_run_that_is_rolled_back_still_drops_the_oldest_notice(team):
    await team.operator.set_limits(notice_depth=3)
    ada, bob, held = await team.stock("ada"), await team.stock("bob"), await team.stock("held", **ROLES["held"])
    for n in range(3):
        await ada.send("held", f"{n}")
    # An id that the recipient has had before is looked up in Redis, once the hold has been placed.
    await (await team.stock("eve")).send("bob", id="m1")
    await sent_together(ada, {"to": "held", "text": "3"}, {"to": "bob", "text": "hello", "id": "m1"})
    assert len(await bob.messages()) == 2
    assert [notice["seq"] for notice in await held.notices()] == [2, 3, 4]


async def test_a_holds_notice_does_not_overtake_earlier_mail_of_its_run(team):
    await team.operator.set_limits(loop_depth=1)
    ada, bob = await team.stock("ada"), await team.stock("bob")
    deep = {"text": "deep", "in_reply_to": "earlier"}
    receipts = await sent_together(ada, *({"to": "bob"} | each for each in ({"text": "1"}, deep, {"text": "3"})))
    assert [(each["outcome"], each.get("seq")) for each in receipts] == [
        ("accepted", 1),
        ("held", None),
        ("accepted", 3),
    ]
    assert [notice["seq"] for notice in await bob.notices()] == [2]


@pytest.mark.parametrize("scope", ["slack:C1", "slack:general"])
async def test_a_run_of_reservations_gives_each_key_once(team, scope):
    """Under an alias, nothing that the run reads from Redis is foreseen."""
    ada = await team.agent("ada")
    await team.operator.protect("slack:C1", owner="ada", aliases=["slack:general"])
    fence, keys = (await ada.claim(scope)).fence, [f"key {n % 40}" for n in range(120)]
    first = await asyncio.gather(*(ada.reserve(scope, fence, key) for key in keys))
    assert [each.reason for each in first] == ["reserved"] * 40 + ["duplicate"] * 80
    results = ["sent", "failed"] * 20
    done = await asyncio.gather(
        *map(ada.complete, [each.reservation for each in first[:40]] * 2, results * 2, strict=True)
    )
    assert [each.reason for each in done] == results + ["unknown_reservation"] * 40
    again = await asyncio.gather(*(ada.reserve(scope, fence, key) for key in keys))
    assert [each.reason for each in again] == ["duplicate", "reserved"] * 20 + ["duplicate"] * 80
