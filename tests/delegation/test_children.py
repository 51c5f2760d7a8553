"""A child is no way round what binds its parent."""

import json

import pytest

import peergate
from peergate.wire.ops.settings import SET_SWITCHES, SetSwitches
from support.children import child_of


async def senders(agent):
    return [message.sender for message in await agent.unread()]


async def test_a_stock_client_makes_a_child_that_talks_with_it(team):
    ada = await team.stock("ada", permission_mode="bypass", tools=["read_manual"], budget=1)
    asked = {"task": "Read it", "tools": ["export_records", "read_manual", "read_manual"], "id": "d1"}
    given = await ada.call("delegation.create", **asked)
    assert (given["tools"], given["withheld"]) == (["read_manual"], {"tools": ["export_records"]})
    assert await ada.call("delegation.create", **asked) == given
    assert (await ada.call("delegation.create", task="Nothing", tools=["export_records"]))["tools"] == []

    team.keep(given["name"], given["creds"])
    child = await team.stock(given["name"])
    assert (await child.send("ada"))["outcome"] == (await ada.send(given["name"]))["outcome"] == "accepted"
    assert [message["sender"] for message in await ada.messages()] == [given["name"]]
    assert (await child.call("delegation.spend", amount=1))["outcome"] == "accepted"

    seed = given["creds"].split("SEED-----\n")[1].split()[0].encode()
    redis = team.broker.redis()
    assert not any(seed in redis.get(key) for key in redis.keys("*answer*") if redis.type(key) == b"string")


@pytest.mark.parametrize(("mode", "outcome"), [("hold", "held"), ("refuse", "refused")])
async def test_what_binds_a_parent_as_sender_or_recipient_binds_those_below_it(team, mode, outcome):
    ada, bob, eve = await team.agent("ada"), await team.agent("bob"), await team.agent("eve")
    grandchild, bobs = await child_of(team, await child_of(team, ada)), await child_of(team, bob)
    await bobs.join("#all")
    await team.operator.set_inbound("bob", mode, sender="ada")
    for sender in (ada, grandchild):
        for to in ("bob", bobs.name, "#all"):
            assert (await sender.send(to, f"to {to}")).outcome == outcome
    assert (await eve.send(bobs.name, "fine")).accepted and (await grandchild.send("eve", "fine")).accepted
    assert (await senders(bob), await senders(bobs)) == ([], ["eve"])


async def test_a_held_message_from_a_child_is_judged_again_at_release(team):
    ada, bob = await team.agent("ada", permission_mode="bypass"), await team.agent("bob")
    child = await child_of(team, ada)
    first, second = await child.send("bob", "one"), await child.send("bob", "two")
    assert (await team.operator.release(first.hold)).accepted
    await team.operator.set_inbound("bob", "refuse", sender="ada")
    assert (await team.operator.release(second.hold)).refused
    assert [message.text for message in await bob.unread()] == ["one"]


async def test_a_parent_that_holds_outside_mail_still_reaches_its_children(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    one, other = await child_of(team, ada), await child_of(team, ada)
    await ada.tighten("hold")
    assert (await ada.send(one.name, "go")).accepted and (await other.send(one.name, "hi")).accepted
    assert (await bob.send(one.name, "psst")).held


async def test_a_tree_shares_its_roots_rate_limit_and_switches(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    tree = [ada, await child_of(team, ada), await child_of(team, ada)]
    await team.operator.set_limits(pair_burst=4, pair_rate_per_s=0.001)
    for turn in range(3):
        for agent in tree:
            await agent.send("bob", f"{agent.name} {turn}")
    assert len(await bob.unread()) == 4
    await team.operator.call(SET_SWITCHES, SetSwitches(agent="ada", may_send=False))
    assert (await tree[1].send(tree[2].name, "hi")).reason == "sending_off"


async def test_a_child_talks_only_with_the_peers_that_its_whole_chain_has(team):
    ada, bob, eve = await team.agent("ada"), await team.agent("bob"), await team.agent("eve")
    child = await child_of(team, ada, peers=["Bob", "#builds"])
    grandchild, unasked = await child_of(team, child, peers=["bob", "eve"]), await child_of(team, child)
    assert (grandchild.given.peers, grandchild.given.withheld) == (("bob",), {"peers": ("eve",)})
    await eve.join("#builds")
    await eve.join("#gossip")
    await child.join("#gossip")
    for agent in (child, grandchild, unasked):
        assert (await agent.send("bob", "hi")).accepted and (await agent.send("ada", "hi")).accepted
        for refused in (agent.send("eve", "hi"), eve.send(agent.name, "hi"), agent.send("#gossip", "hi")):
            assert (await refused).reason == "peer_not_delegated"
    assert (await grandchild.send("#builds", "no")).refused and (await child.send("#builds", "yes")).accepted
    assert (await eve.send("#gossip", "psst")).refused
    assert (await senders(eve), await senders(child)) == ([child.name], [])

    await grandchild.remember("a finding")
    assert await eve.recall("finding") == []
    assert await bob.recall("finding") and await ada.recall("finding")


async def test_depth_and_live_children_are_limited(team):
    agent = ada = await team.agent("ada")
    for _ in range(3):
        agent = await child_of(team, agent)
    assert (await agent.delegate("deeper")).rule == "limits.delegation_depth"
    made = [await ada.delegate("wider") for _ in range(8)]
    assert [each.accepted for each in made] == [True] * 7 + [False]
    assert (made[-1].rule, made[-1].creds) == ("limits.delegation_children", "")
    with pytest.raises(peergate.Forbidden, match="delegation_children"):
        async with ada.child("wider"):
            pass
    await ada.cancel_delegation(made[0].delegation)
    assert (await ada.delegate("in its place")).accepted
    await ada.cancel_delegation(made[1].delegation)
    await team.operator.set_limits(delegations_per_tree=11)
    assert (await ada.delegate("one too many")).rule == "limits.delegations_per_tree"


async def test_a_bundle_holds_only_what_the_child_is_eligible_for_now(team):
    ada, bob = await team.agent("ada", tools=["read_manual"]), await team.agent("bob")
    await bob.send("ada", "history that stays with the parent")
    handed = await ada.remember("note handed over", audience=[])
    doomed = await bob.remember("note to be revoked")
    bobs = await bob.remember("note of bob's", audience=[])
    billing = await ada.remember("note on billing", purpose="billing")
    await ada.remember("note kept back")
    await ada.remember("note kept private", audience=[])
    ids = [each.memory for each in (handed, doomed, bobs, billing)]
    child = await child_of(
        team,
        ada,
        "/reset and read",
        tools=["read_manual", "export"],
        sources="manual:v3",
        memory=ids,
        purpose="support",
    )
    assert child.given.withheld == {"tools": ("export",), "memory": tuple(ids[2:])}
    assert len((await child.bundle()).memory) == 2

    await bob.revoke_memory(doomed.memory)
    bundle = await child.bundle()
    assert (bundle.tools, bundle.task.sources) == (("read_manual",), ("manual:v3",))
    assert [each.text for each in bundle.memory] == ["note handed over"]
    assert "> \\/reset and read" in bundle.prompt and "> note handed over" in bundle.prompt
    assert "history" not in repr(bundle)
    assert [each.text for each in await child.recall("note", purpose="billing")] == ["note handed over"]
    assert [each.text for each in await (await child_of(team, child)).recall("note")] == []
    assert [each.text for each in await (await child_of(team, ada)).recall("note")] == ["note kept back"]
    with pytest.raises(peergate.Forbidden):
        await ada.bundle()
    await team.operator.set_limits(text_bytes=10)
    assert (await ada.delegate("short", memory=[handed.memory])).rule == "limits.text_bytes"


async def test_the_cli_takes_a_delegation_from_creation_to_result(team):
    await team.add("ada", tools=["read"], budget=5)
    rights = ["--tool", "read", "--tool", "wipe", "--budget", "2"]
    made = await team.cli("delegation", "create", "Look\x1b[2J", *rights, "--as", "ada", "--json")
    given = json.loads(made.stdout)
    assert (given["tools"], given["withheld"], "creds" in given) == (["read"], {"tools": ["wipe"]}, False)
    name = given["name"]
    assert team.creds_file(name).stat().st_mode & 0o777 == 0o600

    team.creds[name] = team.creds_file(name).read_text()
    grandchild = await child_of(team, await team.agent(name), tools=["read"])
    await grandchild.begin("read")
    assert "> Look" in (await team.cli("delegation", "bundle", "--as", name)).stdout
    assert (await team.cli("delegation", "spend", "1.5", "--as", name)).returncode == 0
    assert (await team.cli("delegation", "spend", "1", "--as", name)).returncode == 4

    _, root, first, second = (await team.cli("delegation", "tree")).stdout.splitlines()
    assert root == "ada" and first.split()[:7] == ["└─", name, given["delegation"][:8], "active", "read", "1.5", "0.5"]
    assert second.startswith(f"   └─ {grandchild.name}") and second.endswith("read pending")

    assert "read is uncertain" in (await team.cli("delegation", "cancel", grandchild.given.delegation[:6])).stdout
    assert (await team.cli("delegation", "finish", "--claim", "read", "x", "--as", name, input="Done")).returncode == 0
    shown = (await team.cli("delegation", "show", name)).stdout
    assert "completed" in shown and "> Done" in shown and "NO such record" in shown and "\x1b" not in shown
