"""The jobs that `wide.py` times. Each family builds a store of the given size through the public operations."""

import asyncio
import itertools
import json

import contenders
import peergate
from measuring import each
from peergate.client import proof
from texts import corpus_of

FAMILIES = {}
_numbers = itertools.count()


def family(size, unit):
    def register(function):
        FAMILIES[function.__name__] = function, size, unit
        return function

    return register


def text():
    number = next(_numbers)
    return f"{number}. {corpus_of(500)[number % 999]}"


async def expect(outcome, request):
    reply = await request
    assert (reply.get("outcome") if isinstance(reply, dict) else reply.outcome) == outcome, reply
    return reply


async def answered(client, op, /, **fields):
    reply = await client.call(op, **fields)
    assert "error" not in reply and reply.get("outcome", "accepted") == "accepted", reply
    return reply


async def paged(client, op, listed, key, **fields):
    """Everything that a listing has, a page at a time."""
    page = await answered(client, op, **fields)
    found = page[listed]
    while page["more"]:
        page = await answered(client, op, after=found[-1][key], **fields)
        found += page[listed]
    return found


async def send_many(sender, to, count, outcome="accepted"):
    async def send(_):
        await expect(outcome, sender.send(to, text()))

    await each(send, range(count))


async def both(bench, name):
    """One agent's SDK client and stock client."""
    return await bench.team.agent(name), await bench.team.stock(name)


async def time_sends(bench, job, to, *, grows):
    (ada, stock), tool = await both(bench, "ada"), await bench.mcp("ada")
    await bench.repeat(
        job,
        grows=grows,
        stock=lambda: expect("accepted", stock.send(to, text())),
        SDK=lambda: expect("accepted", ada.send(to, text())),
        CLI=lambda: bench.cli("send", "--as", "ada", to, text()),
        MCP=lambda: tool("send", to=to, text=text()),
    )


@family(1000, "subscribers")
async def topics(bench, size):
    async def acknowledge(message):
        await message.ack()

    clients = []
    for name, creds in await contenders.new_agents(bench.team.broker, size):
        clients.append(client := await contenders.stock_client(bench.team.broker, name, creds))
        await client.subscribe(f"peergate.inbox.main.{name}.>", cb=acknowledge)
        joined = await client.request(f"peergate.call.main.{name}.topic.join", b'{"topic": "#news"}', timeout=60)
        assert "error" not in json.loads(joined.data), joined.data
    await time_sends(bench, "send to them all", "#news", grows=10)
    await bench.once("send to them all, 20 at once", "SDK", send_many(await bench.team.agent("ada"), "#news", 20))
    await time_sends(bench, "send to one", name, grows=1)
    operator = await bench.team.stock("operator")
    await bench.repeat("list", stock=lambda: answered(operator, "topic.list"), CLI=lambda: bench.cli("topic", "list"))
    await asyncio.gather(*(client.close() for client in clients))


@family(10_000, "unread")
async def inbox(bench, size):
    ada, stock = await bench.team.agent("ada"), await bench.team.stock("bob")

    def connect():
        return peergate.connect(bench.team.creds_file("bob"), project=None)

    async def by_stock():
        read = 0
        while messages := (await answered(stock, "inbox.read"))["messages"]:
            read += (await answered(stock, "inbox.ack", seqs=[message["seq"] for message in messages]))["acked"]
        assert read == size

    async def by_sdk():
        async with connect() as bob:
            read = itertools.count(1)
            async for message in bob.inbox():
                if next(read) == size:
                    return await message.ack()

    await bench.repeat(
        "catch up",
        before=lambda: send_many(ada, "bob", size),
        stock=by_stock,
        SDK=by_sdk,
        CLI=lambda: bench.cli("listen", "--as", "bob", "--ack", "--count", size),
    )
    await send_many(ada, "bob", size)
    await bench.repeat("read one page", grows=1, stock=lambda: answered(stock, "inbox.read"))
    async with connect() as bob:
        await bench.repeat(
            "triage",
            stock=lambda: answered(stock, "inbox.triage"),
            SDK=bob.triage,
            CLI=lambda: bench.cli("inbox", "--as", "bob"),
        )
    await time_sends(bench, "send one more", "bob", grows=1)
    tool = await bench.mcp("bob")
    await bench.once("read the first page", "MCP", tool("inbox"))
    await bench.once("read the next page", "MCP", tool("inbox"), grows=1)
    await bench.team.add("cy")
    await send_many(ada, "cy", size)
    await bench.once("revoke their reader", "SDK", bench.operator.revoke_agent("cy"))


@family(1000, "holds")
async def holds(bench, size):
    ada, operator = await bench.team.agent("ada"), await bench.team.stock("operator")
    await bench.team.add("bob", permission_mode="bypass")
    waiting = []

    async def fill():
        await send_many(ada, "bob", size - len(await bench.operator.holds()), "held")
        waiting[:] = [held.hold for held in await bench.operator.holds()]

    async def in_bulk(op):
        for start in range(0, size, 500):
            await answered(operator, op, holds=waiting[start : start + 500])

    await fill()
    await bench.repeat(
        "list",
        stock=lambda: paged(operator, "hold.list", "holds", "hold"),
        SDK=bench.operator.holds,
        CLI=lambda: bench.cli("hold", "list"),
    )
    await bench.repeat(
        "release them all",
        before=fill,
        stock=lambda: in_bulk("hold.release"),
        SDK=lambda: each(lambda hold: expect("accepted", bench.operator.release(hold)), waiting),
        CLI=lambda: bench.cli("hold", "release", "--all"),
    )
    await bench.repeat("deny them all", before=fill, stock=lambda: in_bulk("hold.deny"))
    await fill()
    await bench.once("allow the pair", "SDK", bench.operator.allow("bob", sender="ada"))


@family(1_000_000, "audit records")
async def audit(bench, size):
    ada, operator = await bench.team.agent("ada"), await bench.team.stock("operator")
    await bench.team.add("bob")
    await ada.send("bob", "The first of all.", id="oldest")
    await bench.operator.set_inbound("bob", "refuse")
    await send_many(ada, "bob", size, "refused")
    assert (await bench.once("verify", "SDK", proof.verify(bench.operator))).records > size
    await bench.once("verify", "CLI", bench.cli("audit", "verify"))
    await bench.once("explain the oldest message", "CLI", bench.cli("explain", "oldest"))
    await bench.repeat("read the latest", grows=1, stock=lambda: answered(operator, "audit.read"))


@family(10_000, "agents")
async def agents(bench, size):
    added = await bench.once("add them", "SDK", contenders.new_agents(bench.team.broker, size))
    names = [name for name, _ in added]
    (ada, stock), operator = await both(bench, "ada"), await bench.team.stock("operator")
    await bench.repeat(
        "list",
        stock=lambda: paged(operator, "agent.list", "agents", "name"),
        SDK=bench.operator.agents,
        CLI=lambda: bench.cli("agent", "list"),
    )
    tool = await bench.mcp("ada")
    await bench.repeat("one page of the roster", grows=1, MCP=lambda: tool("roster"))
    await bench.repeat(
        "roster",
        stock=lambda: paged(stock, "roster.list", "agents", "name"),
        SDK=ada.roster,
        CLI=lambda: bench.cli("roster"),
    )
    await bench.repeat(
        "status", grows=1, stock=lambda: answered(operator, "broker.status"), CLI=lambda: bench.cli("status")
    )
    await time_sends(bench, "send to one", names[0], grows=1)
    await bench.repeat("misspell a name, 100 at once", SDK=lambda: send_many(ada, names[0] + "x", 100, "refused"))
    await bench.once("revoke a tenth", "SDK", each(bench.operator.revoke_agent, names[: size // 10]))
    await bench.repeat("revoke one more", SDK=lambda: bench.operator.revoke_agent(names.pop()))


async def _time_tree(bench, root):
    operator = await bench.team.stock("operator")
    await bench.repeat(
        "list",
        stock=lambda: paged(operator, "delegation.list", "delegations", "created_at"),
        SDK=bench.operator.delegations,
        CLI=lambda: bench.cli("delegation", "tree"),
    )
    cancelled = await bench.once("cancel from the top", "SDK", bench.operator.cancel_delegation(root.delegation))
    assert cancelled.accepted and not await bench.operator.delegations(active=True), cancelled


@family(100, "levels of delegation")
async def depth(bench, size):
    await bench.team.add("bob")
    await bench.team.add("ada", budget=10**6)
    chain = []

    async def descend():
        name = "ada"
        for _ in range(size):
            async with peergate.connect(bench.team.creds_file(name), project=None) as parent:
                chain.append(child := await expect("accepted", parent.delegate("Go on.", peers=["bob"])))
            bench.team.keep(name := child.name, child.creds)
        return name

    leaf, stock = await both(bench, name := await bench.once("build the chain", "SDK", descend()))
    await bench.repeat(
        "spend at the bottom",
        stock=lambda: answered(stock, "delegation.spend", amount=1),
        SDK=lambda: expect("accepted", leaf.spend(1)),
        CLI=lambda: bench.cli("delegation", "spend", "--as", name, 1),
    )
    await bench.repeat("send from the bottom", SDK=lambda: expect("accepted", leaf.send("bob", text())))
    await stock.nc.close()
    await _time_tree(bench, chain[0])


@family(1000, "delegations in one tree")
async def breadth(bench, size):
    top = await (await bench.team.agent("ada")).delegate("Lead.")
    bench.team.keep(top.name, top.creds)
    async with peergate.connect(bench.team.creds_file(top.name), project=None) as lead:
        await bench.once("delegate", "SDK", each(lambda _: expect("accepted", lead.delegate(text())), range(size)))
    await _time_tree(bench, top)


@family(10_000, "leases")
async def scopes(bench, size):
    (ada, stock), operator = await both(bench, "ada"), await bench.team.stock("operator")
    await bench.operator.set_limits(leases_per_agent=10**6)
    await bench.operator.protect("slack:C1", owner="ada")

    def scope():
        return f"slack:C1/thread/{next(_numbers)}"

    def claim(_=None):
        return expect("accepted", ada.claim(scope(), ttl_s=3600))

    await bench.once("claim them", "SDK", each(claim, range(size)))
    tool = await bench.mcp("ada")
    await bench.repeat(
        "claim one more",
        grows=1,
        stock=lambda: answered(stock, "scope.claim", scope=scope()),
        SDK=claim,
        CLI=lambda: bench.cli("scope", "claim", "--as", "ada", scope()),
        MCP=lambda: tool("scope_claim", scope=scope()),
    )
    await bench.repeat("show the channel", stock=lambda: answered(operator, "scope.show", scope="slack:C1"))
    await bench.repeat(
        "list",
        stock=lambda: paged(operator, "scope.list", "scopes", "scope"),
        SDK=bench.operator.scopes,
        CLI=lambda: bench.cli("scope", "list"),
    )
    await bench.once("freeze the channel", "SDK", bench.operator.freeze(scope="slack:C1"))
    await bench.once("revoke the holder", "SDK", bench.operator.revoke_agent("ada"))


@family(1000, "proposals")
async def proposals(bench, size):
    ada, operator = await bench.team.agent("ada"), await bench.team.stock("operator")
    bob, stock = await both(bench, "bob")

    def propose(number):
        return ada.propose("It is ready.", "Write", {"file_path": f"/srv/{number}.md"}, executor="bob")

    made = await bench.once("propose", "SDK", each(propose, range(size)))
    await bench.repeat(
        "list",
        stock=lambda: paged(operator, "proposal.list", "proposals", "proposal"),
        SDK=bench.operator.proposals,
        CLI=lambda: bench.cli("proposal", "list"),
    )
    await bench.once("approve", "SDK", each(lambda one: expect("accepted", bench.operator.approve(one.proposal)), made))
    left = ({"file_path": f"/srv/{number}.md"} for number in range(size))
    await bench.repeat(
        "begin one action",
        grows=1,
        stock=lambda: answered(stock, "action.begin", action={"tool": "Write", "args": next(left)}, use_approved=True),
        SDK=lambda: expect("accepted", bob.begin("Write", next(left), use_approved=True)),
    )
    await bench.repeat(
        "list the grants", stock=lambda: answered(operator, "grant.list"), CLI=lambda: bench.cli("grant", "list")
    )
    await bench.once("revoke every grant", "stock", answered(operator, "grant.revoke", all=True))


@family(100_000, "memory records")
async def memory(bench, size):
    ada, stock = await both(bench, "ada")
    await bench.once("save", "SDK", each(lambda _: expect("accepted", ada.remember(text())), range(size)))
    assert await bench.once("the first search", "SDK", ada.recall("class"))
    tool = await bench.mcp("ada")
    await bench.repeat(
        "search",
        stock=lambda: answered(stock, "memory.search", query="default argument value"),
        SDK=lambda: ada.recall("default argument value"),
        CLI=lambda: bench.cli("memory", "search", "--as", "ada", "default argument value"),
        MCP=lambda: tool("memory_search", query="default argument value"),
    )
    await bench.once("revoke their source", "SDK", bench.operator.revoke_source("ada"))


@family(1000, "conversations, and turns in one")
async def conversations(bench, size):
    (ada, stock), _ = await both(bench, "ada"), await bench.team.add("bob")
    await bench.once("start them", "SDK", each(lambda n: ada.start_conversation("bob", f"Plan {n}"), range(size)))
    long = (await ada.start_conversation("bob", "Which queue?", max_turns=2 * size)).conversation

    def post(_=None):
        return expect("accepted", ada.post(long, text(), confidence=0.9, reasoning="Measured."))

    await bench.once("post the turns", "SDK", each(post, range(size)))
    await bench.repeat("post one more", grows=1, SDK=post)
    await bench.repeat(
        "read the transcript",
        SDK=lambda: ada.transcript(long),
        CLI=lambda: bench.cli("conversation", "show", "--as", "ada", long),
    )
    await bench.repeat(
        "list",
        stock=lambda: paged(stock, "conversation.list", "conversations", "conversation"),
        SDK=ada.conversations,
        CLI=lambda: bench.cli("conversation", "list", "--as", "ada"),
    )
    await bench.once("revoke a participant", "SDK", bench.operator.revoke_agent("bob"))
