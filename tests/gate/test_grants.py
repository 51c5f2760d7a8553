"""The wire contract for proposals and grants, through a stock client."""

import asyncio
import json
import signal

import pytest

from support.team import eventually

PUBLISH = {"tool": "publish", "args": {"draft": "a.md", "options": {"notify": True, "retries": 1}}}


@pytest.fixture
async def cast(team):
    return await team.stock("lead"), await team.stock("worker"), await team.stock("operator")


async def granted(lead, operator, action=PUBLISH, **fields):
    proposal = (await lead.call("proposal.create", claim="It is ready.", action=action, executor="worker"))["proposal"]
    return (await operator.call("proposal.approve", proposal=proposal, **fields))["grant"]


def verdict(reply):
    return reply["outcome"], reply["reason"]


async def test_a_grant_works_once_in_any_spelling_and_a_retry_gets_the_first_answer(cast):
    lead, worker, operator = cast
    grant = await granted(lead, operator)
    respelled = {"args": {"options": {"retries": 1.0, "notify": True}, "draft": "a.md"}, "tool": "publish"}
    first = await worker.call("action.begin", action=respelled, grant=grant, id="try")
    assert verdict(first) == ("accepted", "granted")
    assert await worker.call("action.begin", action=PUBLISH | respelled, grant=grant, id="try") == first
    assert verdict(await worker.call("action.begin", action=PUBLISH, grant=grant)) == ("refused", "grant_spent")


async def test_a_misused_grant_is_refused_and_not_spent(cast):
    lead, worker, operator = cast
    grant = await granted(lead, operator)
    assert verdict(await lead.call("action.begin", action=PUBLISH, grant=grant)) == ("refused", "wrong_executor")
    for other in (
        PUBLISH | {"tool": "Publish"},
        {"tool": "publish"},
        PUBLISH | {"args": PUBLISH["args"] | {"force": None}},
        PUBLISH | {"args": {"draft": "a.md", "options": {"notify": 1, "retries": 1}}},
        PUBLISH | {"args": {"draft": "a.md", "options": {"notify": True, "retries": "1"}}},
    ):
        assert verdict(await worker.call("action.begin", action=other, grant=grant)) == ("refused", "wrong_action")
    assert verdict(await worker.call("action.begin", action=PUBLISH, grant="made-up")) == ("refused", "unknown_grant")
    assert (await worker.call("action.begin", action=PUBLISH, grant=grant))["outcome"] == "accepted"


async def test_one_of_many_racers_wins_and_one_approval_makes_one_grant(team, cast):
    lead, _, operator = cast
    proposal = (await lead.call("proposal.create", claim="c", action=PUBLISH, executor="worker"))["proposal"]
    approvals = await asyncio.gather(*(operator.call("proposal.approve", proposal=proposal) for _ in range(10)))
    [grant] = [reply["grant"] for reply in approvals if "grant" in reply]
    workers = [await team.stock("worker") for _ in range(4)]
    replies = await asyncio.gather(*(w.call("action.begin", action=PUBLISH, grant=grant) for w in workers * 16))
    assert sorted(reply["reason"] for reply in replies) == ["grant_spent"] * 63 + ["granted"]


async def test_neither_a_release_nor_an_agent_makes_a_grant(cast):
    lead, worker, operator = cast
    proposal = (await lead.call("proposal.create", claim="c", action=PUBLISH, executor="worker"))["proposal"]
    [held] = (await operator.call("hold.list"))["holds"]
    assert (held["kind"], held["hold"]) == ("proposal", proposal)
    assert (await operator.call("hold.show", hold=proposal))["body"]["action"] == PUBLISH
    assert verdict(await operator.call("hold.release", hold=proposal)) == ("held", "needs_approval")
    await operator.call("inbound.allow", agent="worker", sender="lead")
    for agent in (lead, worker):
        assert (await agent.call("proposal.approve", proposal=proposal))["error"]["code"] == "forbidden"
    assert (await operator.call("grant.list", state=None))["grants"] == []
    assert verdict(await worker.call("action.begin", action=PUBLISH, grant=proposal)) == ("refused", "unknown_grant")
    assert (await operator.call("proposal.approve", proposal=proposal))["grant"]
    assert (await operator.call("hold.list"))["holds"] == []


async def test_a_grant_can_be_revoked_and_expires(cast):
    lead, worker, operator = cast
    one, two, three = [await granted(lead, operator) for _ in range(3)]
    brief = await granted(lead, operator, ttl_s=0.01)
    await asyncio.sleep(0.05)
    assert (await worker.call("action.begin", action=PUBLISH, grant=brief))["reason"] == "grant_expired"
    assert (await operator.call("grant.revoke", grant=one))["revoked"] == 1
    assert (await operator.call("grant.revoke", all=True))["revoked"] == 2
    for grant in (one, two, three):
        assert verdict(await worker.call("action.begin", action=PUBLISH, grant=grant)) == ("refused", "grant_revoked")


async def test_a_grant_passes_neither_the_tool_ceiling_nor_a_freeze_nor_to_a_namesake(team, cast):
    lead, worker, operator = cast
    grant = await granted(lead, operator)
    await operator.call("agent.update", name="worker", tools=["Read"])
    assert (await worker.call("action.begin", action=PUBLISH, grant=grant))["reason"] == "tool_not_allowed"
    await operator.call("freeze.set", agent="worker")
    assert (await worker.call("action.begin", action=PUBLISH, grant=grant))["reason"] == "frozen"
    await operator.call("freeze.clear", agent="worker")
    await team.operator.revoke_agent("worker")
    del team.creds["worker"]
    namesake = await team.stock("worker")
    assert (await namesake.call("action.begin", action=PUBLISH, grant=grant))["reason"] == "grant_revoked"


async def test_a_grant_is_bound_to_the_folder_that_was_approved(cast):
    lead, worker, operator = cast
    action = {"tool": "Bash", "args": {"command": "make clean"}, "cwd": "/work/a"}
    grant = await granted(lead, operator, action)
    elsewhere = await worker.call("action.begin", action=action | {"cwd": "/work/b"}, grant=grant)
    assert elsewhere["reason"] == "wrong_action"
    assert (await worker.call("action.begin", action=action, grant=grant))["reason"] == "granted"


async def test_a_held_action_repeats_into_one_proposal_and_finds_its_grant(cast):
    lead, worker, operator = cast
    await lead.send("worker", "Please publish.", id="m")
    first, again = [await worker.call("action.begin", action=PUBLISH, caused_by="m") for _ in range(2)]
    assert (first["outcome"], first["askers"], again["proposal"]) == ("held", ["lead"], first["proposal"])
    grant = (await operator.call("proposal.approve", proposal=first["proposal"]))["grant"]
    assert [notice["ref"] for notice in await worker.notices() if notice["kind"] == "grant"] == [grant]
    told = await worker.call("action.begin", action=PUBLISH)
    assert (*verdict(told), told["grant"]) == ("held", "grant_ready", grant)
    assert (await worker.call("action.begin", action=PUBLISH, use_approved=True))["reason"] == "granted"
    assert (await worker.call("action.begin", action=PUBLISH, use_approved=True))["reason"] == "needs_approval"


async def test_a_grant_that_was_not_needed_is_not_left_for_a_second_run(cast):
    lead, worker, operator = cast
    grant = await granted(lead, operator)
    assert (await worker.call("action.begin", action=PUBLISH, use_approved=True))["grant"] == grant
    assert (await operator.call("grant.list"))["grants"] == []


async def test_an_unanswered_proposal_expires_and_is_no_denial(team, cast):
    lead, worker, operator = cast
    await team.operator.set_limits(hold_ttl_s=0.05)
    proposal = (await lead.call("proposal.create", claim="c", action=PUBLISH, executor="worker"))["proposal"]

    async def expired():
        return (await lead.call("proposal.status", proposal=proposal))["state"] == "expired"

    await eventually(expired)
    assert (await operator.call("proposal.approve", proposal=proposal))["reason"] == "already_expired"
    assert (await worker.call("action.begin", action=PUBLISH))["reason"] == "own_work"


async def test_bad_requests_name_their_cause(team, cast):
    lead, _, operator = cast
    for action, named in (({"args": {}}, "tool"), ({"tool": ""}, "tool"), ({"tool": "x", "args": "y"}, "args")):
        assert named in (await lead.call("action.begin", action=action))["error"]["message"]
    deep = json.loads("[" * 100 + "]" * 100)
    assert (await lead.call("action.begin", action={"tool": "x", "args": deep}))["reason"] == "data_too_deep"
    big = {"tool": "x", "args": {"text": "x" * 300_000}}
    assert (await lead.call("proposal.create", claim="c", action=big))["reason"] == "data_too_large"
    assert (await lead.call("proposal.create", claim="c", action=PUBLISH, executor="no"))[
        "reason"
    ] == "unknown_executor"
    assert (await operator.call("proposal.approve", proposal="none"))["error"]["code"] == "not_found"
    assert (await lead.call("action.begin", action=big))["reason"] == "own_work"
    huge = {"tool": "x", "args": {"text": "x" * 1_100_000}}
    assert (await lead.call("action.begin", action=huge))["reason"] == "data_too_large"
    await team.operator.set_limits(holds_per_pair=1)
    replies = [await lead.call("proposal.create", claim="c", action=PUBLISH) for _ in range(2)]
    assert [reply["reason"] for reply in replies] == ["needs_approval", "too_many_holds"]


async def test_the_gate_forgets_nothing_in_a_crash(own_team):
    team = own_team
    lead, worker, operator = await team.stock("lead"), await team.stock("worker"), await team.stock("operator")
    await lead.send("worker")
    await operator.call("policy.apply", policy={"rules": [{"effect": "deny", "tools": "pay"}]})
    spent, unspent = await granted(lead, operator), await granted(lead, operator)
    run = (await worker.call("action.begin", action=PUBLISH, grant=spent))["run"]
    waiting = (await worker.call("action.begin", action={"tool": "deploy"}))["proposal"]
    await asyncio.to_thread(team.broker.restart, signal.SIGKILL)

    worker, operator = await team.agent("worker"), team.operator
    assert (await worker.begin(**PUBLISH, grant=spent)).reason == "grant_spent"
    assert (await worker.begin(**PUBLISH, grant=unspent)).accepted
    assert (await worker.begin("pay")).reason == "denied"
    assert (await worker.begin("deploy")).proposal == waiting
    assert (await worker.finish(run)).accepted
    assert (await operator.approve(waiting)).grant


async def test_a_grant_does_not_reach_a_special_file_through_a_folder_or_link_that_nobody_saw(team):
    bob, args = await team.agent("bob"), {"path": "settings.json"}
    grant = (await team.operator.approve((await bob.propose("c", "write_file", args)).proposal)).grant
    for where in ({"cwd": "/home/bob/.claude"}, {"cwd": "/work", "resolved": ("/etc/passwd",)}):
        assert (await bob.begin("write_file", args, grant=grant, **where)).reason == "wrong_action"
        assert (await bob.begin("write_file", args, use_approved=True, turn="peer", **where)).reason == "needs_approval"
    assert (await bob.begin("write_file", args, grant=grant, cwd="/work")).accepted
