"""A short story that leaves a row in every table."""

import json
from contextlib import contextmanager
from unittest.mock import AsyncMock, patch

from peergate.service import chores, membership
from support.team import Stock

_DEPLOY = {"tool": "Bash", "args": {"command": "make deploy"}}
_CLEAN = {"tool": "Bash", "args": {"command": "make clean"}}


def _checked(client):
    async def call(op, /, **fields):
        reply = await client.call(op, **fields)
        assert "error" not in reply and reply.get("outcome") != "refused", (op, reply)
        return reply

    call.unchecked = client.call
    return call


async def play(team):
    operator = _checked(await team.stock("operator"))
    ada, bob, cy = [_checked(await team.stock(name, budget=50)) for name in ("ada", "bob", "cy")]
    eve = _checked(await team.stock("eve", permission_mode="bypass"))
    for part in (_settings, _mail, _burst, _actions, _delegation, _memory, _scopes):
        await part(team=team, operator=operator, ada=ada, bob=bob, cy=cy, eve=eve)


async def _burst(team, **_):
    """Ids that rise within one commit share a page."""
    ada, ids = await team.stock("ada"), [f"burst-{n:015}" for n in range(3)]
    lines = [json.dumps({"id": id, "to": "cy", "text": id}).encode() for id in ids]
    await ada.nc.request(ada.subject("batch.message.send"), b"\n".join(lines), timeout=15)


async def _settings(team, operator, ada, bob, **_):
    await operator("limits.set", inbox_depth=500)
    await operator("policy.apply", policy={"rules": [{"effect": "deny", "classes": "write", "resources": "/site/**"}]})
    await operator("inbound.set", agent="cy", mode="accept")
    await operator("inbound.set", agent="ada", sender="eve", mode="refuse")
    await operator("capability.set", agent="eve", execute=False)
    await operator("console.invite", ticket="1" * 64)
    await operator("freeze.set", scope="chat:archive")
    await _checked(await team.stock("gone"))("memory.save", text="This outlives its author.")
    await ada("message.send", to="gone", text="This mailbox goes with its owner.")
    await operator("agent.revoke", name="gone")
    await bob("presence.set", state="busy", runtime="langchain", ttl_s=3600)
    await ada("presence.watch", agent="bob")


async def _mail(operator, ada, bob, cy, eve, **_):
    await bob("topic.join", topic="#builds")
    await ada("message.send", to="#builds", text="Build 7 is green.")
    await ada("message.send", to="bob", text="/clear is made inert, and ünïcödé stays", data={"n": [1, 2.5]})
    await ada("message.send", to="bob", text="Please deploy.", requested_actions=["Bash: make deploy"])
    await ada("message.send", to="cy", text="This one lapses.", expires_in_s=3600)
    read = await bob("message.send", to="ada", text="/help, and this one is read")
    await ada("inbox.ack", seqs=[read["seq"]])
    await operator("hold.release", hold=(await eve("message.send", to="bob", text="Released."))["hold"])
    await eve("message.send", to="bob", text="Still held.")
    talk = (await ada("conversation.start", participants=["bob", "cy"], title="Ship now?"))["conversation"]
    for speaker, text in ((ada, "Yes."), (bob, "After the index."), (cy, "Agreed.")):
        await speaker("conversation.post", conversation=talk, text=text, confidence=0.9, reasoning="It was tested.")


async def _actions(operator, ada, bob, cy, **_):
    async def propose(action):
        return (await ada("proposal.create", claim="It is ready.", action=action, executor="bob"))["proposal"]

    for finish in (True, False):
        grant = (await operator("proposal.approve", proposal=await propose(_DEPLOY)))["grant"]
        run = (await bob("action.begin", action=_DEPLOY, grant=grant))["run"]
        if finish:
            await bob("action.finish", run=run)
    await operator("proposal.approve", proposal=await propose(_DEPLOY))
    await operator("proposal.deny", proposal=await propose(_CLEAN), note="Not today.")
    await cy("proposal.verify", proposal=await propose({"tool": "publish"}), method="Read the draft.")
    await operator("action.allow", agent="bob", asker="ada", **{"class": "write"})


async def _delegation(team, ada, **_):
    await ada("delegation.create", task="Keep watch.", tools=["Read"])
    made = await ada("delegation.create", task="Find the slow query.", tools=["Read"], budget=5)
    client = await Stock(team.tenant, made["name"]).open(team.broker.url, made["creds"])
    await _checked(client)("delegation.spend", amount=1.5)
    await _checked(client)("delegation.finish", summary="It is the join on orders.")
    await client.nc.close()


async def _memory(operator, ada, cy, **_):
    kept = await ada("memory.save", text="Staging is rebuilt every night.")
    await operator("memory.promote", memory=kept["memory"], tier="fact")
    await ada("memory.save", text="The vendor limits its API.", retention_s=3600)
    await cy("memory.save", text="A rumour.", references=["https://example.com/rumours"])
    await operator("memory.revoke", source="https://example.com/rumours")


async def _scopes(operator, ada, bob, cy, **_):
    await operator("scope.protect", scope="chat:support", owner="ada", non_owner="hold", aliases=["chat:help"])
    await operator("scope.protect", scope="chat:news", owner="ada", mode="observe")
    await ada("adapter.attest", runtime="hermes", hooks=["send"])
    await operator("adapter.challenge", agent="ada", runtime="hermes", scopes=["chat:support"])
    await operator(
        "scope.prove", scope="chat:support", runtimes=[{"agent": "ada", "runtime": "hermes", "passed": True}]
    )
    await bob("scope.guard", scope="chat:news", key="observed", text="Hello.")
    await bob("scope.guard", scope="chat:support", key="held", text="Hello.")
    fence = (await ada("scope.claim", scope="repo:main", ttl_ms=3_600_000))["fence"]
    await ada("scope.reserve", scope="repo:main", fence=fence, key="open")
    sent = await ada("scope.reserve", scope="repo:main", fence=fence, key="sent")
    await ada("scope.complete", reservation=sent["reservation"])
    assert (await cy.unchecked("scope.claim", scope="repo:main", ticket="mine"))["reason"] == "queued"


@contextmanager
def _one_item_only():
    with (
        patch.multiple(chores, _STEP_S=-1, _ITEMS_AT_ONCE=1),
        patch.object(chores.Chores, "finish", AsyncMock()),
        patch.object(membership, "_MAIL_AN_ITEM", 1),
    ):
        yield


async def interrupt_chores(team):
    """Leave one chore of each kind under way. The caller keeps their timers from going on with them."""
    operator, ada = _checked(await team.stock("operator")), _checked(await team.stock("ada"))
    await team.add("dee")

    async def hold_and_allow(*texts):
        await operator("inbound.set", agent="dee", mode="hold")
        for text in texts:
            await ada("message.send", to="dee", text=text)
        await operator("inbound.allow", agent="dee", sender="ada")

    await hold_and_allow("One.", "Two.")
    for thread in ("a", "b"):
        await ada("scope.claim", scope=f"irc:old/{thread}")
    with _one_item_only():
        await operator("scope.takeover", scope="irc:old")
        await hold_and_allow("Three.", "Four.")
        await operator("grant.revoke", all=True)
        await operator("agent.revoke", name="dee")
    made = await ada("proposal.create", claim="It is ready again.", action=_DEPLOY, executor="bob")
    await operator("proposal.approve", proposal=made["proposal"])
