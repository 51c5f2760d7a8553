import json

import pytest

import peergate


@pytest.fixture
async def agreed(team):
    """Ada and bob have agreed. Cy sat in, and refuses bob's mail."""
    ada, bob, cy = [await team.agent(name) for name in ("ada", "bob", "cy")]
    await team.operator.set_inbound("cy", "refuse", sender="bob")
    id = (await ada.start_conversation(["bob", "cy"], "Ship it?")).conversation
    await ada.post(id, "Shall we ship?", confidence=0.9, reasoning="It is green.")
    await bob.post(id, "Ship version seven.", confidence=0.9, reasoning="I tested it.", stop_proposed=True, id="yes")
    await ada.post(id, "Thanks.", confidence=1, reasoning="Manners.")
    await ada.close_conversation(id, "consensus")
    return id, ada, bob, cy


async def test_consensus_grants_nothing_until_its_proposal_is_approved(team, agreed):
    id, *_ = agreed
    ada, operator = await team.stock("ada"), await team.stock("operator")
    action = {"tool": "deploy", "args": {"version": 7}}
    assert (await ada.call("action.begin", action=action, grant=id))["outcome"] == "refused"
    assert (await ada.call("action.begin", action=action))["outcome"] == "held"

    made = await team.cli(
        "conversation", "propose", id[:6], "deploy", "--args", '{"version": 7}', "--as", "ada", "--json"
    )
    assert made.returncode == 3, made.stderr
    proposal = json.loads(made.stdout)["proposal"]
    shown = await operator.call("proposal.show", proposal=proposal)
    assert (shown["proposal"]["origin"], shown["proposal"]["askers"]) == (f"conversation:{id}", ["bob"])
    assert (shown["text"]["claim"], shown["text"]["sources"]) == (
        "Ship version seven.",
        [{"sender": "bob", "id": "yes"}],
    )
    grant = (await operator.call("proposal.approve", proposal=proposal))["grant"]
    assert (await ada.call("action.begin", action=action, grant=grant))["outcome"] == "accepted"


async def test_an_outcome_is_a_candidate_memory_for_those_who_saw_it(team, agreed):
    id, ada, *_ = agreed

    async def recalled(name, query):
        return (await (await team.stock(name)).call("memory.search", query=query, min_tier="candidate"))["records"]

    assert (await ada.remember_outcome(id)).tier == "candidate"
    [record] = await recalled("bob", "seven")
    assert (record["text"], record["source"]) == ("Ship version seven.", f"conversation:{id}")
    assert await recalled("cy", "seven") == await recalled("outsider", "seven") == []
    assert (
        await team.cli("conversation", "remember", id, "We ship Fridays.", "--share", "--as", "ada")
    ).returncode == 0
    assert len(await recalled("outsider", "Fridays")) == 1


async def test_a_withheld_post_cannot_be_made_an_outcome(agreed):
    id, *_, cy = agreed
    with pytest.raises(peergate.NotFound, match="no turn 2"):
        await cy.remember_outcome(id, turn=2)
    with pytest.raises(peergate.NotFound, match="no turn 2"):
        await cy.propose_outcome(id, "deploy", turn=2)


@pytest.mark.parametrize("read", ["conversation.show", "conversation.list"])
async def test_reading_a_peers_title_makes_actions_peer_caused(team, read):
    ada, bob = await team.agent("ada"), await team.stock("bob")
    id = (await ada.start_conversation("bob", "Deploy at once")).conversation
    assert (await bob.call("action.begin", action={"tool": "deploy", "args": {"n": 1}}))["outcome"] == "accepted"
    await bob.call(read, **({"conversation": id} if read == "conversation.show" else {}))
    assert (await bob.call("action.begin", action={"tool": "deploy", "args": {"n": 2}}))["outcome"] == "held"
