"""Delegation, scopes and memory."""

import peergate
from jobs import answered, both, expect, family, numbers, paged, text
from measuring import each


async def time_listing(bench):
    operator = await bench.team.stock("operator")
    await bench.repeat(
        "list",
        stock=lambda: paged(operator, "delegation.list", "delegations", "created_at"),
        SDK=bench.operator.delegations,
        CLI=lambda: bench.cli("delegation", "tree"),
        console=lambda: bench.console("delegation.list", active=True),
    )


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
    await time_listing(bench)
    await bench.once(
        "cancel from the top", "SDK", expect("accepted", bench.operator.cancel_delegation(chain[0].delegation))
    )


@family(1000, "delegations in one tree")
async def breadth(bench, size):
    (ada, stock), tool = await both(bench, "ada"), await bench.mcp("ada")

    async def grow():
        assert not await bench.operator.delegations(active=True)
        top = await ada.delegate("Lead.")
        async with peergate.connect(top.creds, url=bench.team.broker.url, project=None) as lead:
            await bench.once("delegate", "SDK", each(lambda _: expect("accepted", lead.delegate(text())), range(size)))
        return top.delegation

    top = await grow()
    await time_listing(bench)
    ways = {
        "SDK": lambda: expect("accepted", ada.cancel_delegation(top)),
        "stock": lambda: answered(stock, "delegation.cancel", delegation=top),
        "CLI": lambda: bench.cli("delegation", "cancel", top),
        "MCP": lambda: tool("delegation_cancel", delegation=top),
        "console": lambda: bench.console("delegation.cancel", delegation=top),
    }
    for via, way in ways.items():
        await bench.once("cancel from the top", via, way())
        top = await grow()
    await bench.once("revoke the root", "SDK", bench.operator.revoke_agent("ada"))


@family(10_000, "leases")
async def scopes(bench, size):
    (ada, stock), operator = await both(bench, "ada"), await bench.team.stock("operator")
    await bench.operator.protect("slack:C1", owner="ada")

    def scope():
        return f"slack:C1/thread/{next(numbers)}"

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
    await bench.repeat(
        "show the channel",
        stock=lambda: answered(operator, "scope.show", scope="slack:C1"),
        SDK=lambda: bench.operator.show_scope("slack:C1"),
        CLI=lambda: bench.cli("scope", "show", "slack:C1"),
        MCP=lambda: tool("scope_show", scope="slack:C1"),
    )
    await bench.repeat("list one page", grows=1, console=lambda: bench.console("scope.list", limit=200))
    await bench.repeat(
        "list",
        stock=lambda: paged(operator, "scope.list", "scopes", "scope"),
        SDK=bench.operator.scopes,
        CLI=lambda: bench.cli("scope", "list"),
    )
    await bench.repeat(
        "freeze the channel",
        stock=lambda: answered(operator, "freeze.set", scope="slack:C1"),
        SDK=lambda: bench.operator.freeze(scope="slack:C1"),
        CLI=lambda: bench.cli("freeze", "--scope", "slack:C1"),
        console=lambda: bench.console("freeze.set", scope="slack:C1"),
    )
    await bench.operator.unfreeze(scope="slack:C1")
    await bench.team.add("bob")
    await bench.once("change a setting", "SDK", bench.operator.protect("slack:C1", non_owner="hold"))
    endings = {
        "name another owner": lambda: bench.operator.protect("slack:C1", owner="bob"),
        "take the channel over": lambda: bench.operator.take_over("slack:C1"),
    }
    for job, end in endings.items():
        await bench.once(job, "SDK", end())
        await bench.operator.protect("slack:C1", owner="ada")
        await each(claim, range(size))
    await bench.once("revoke the holder", "SDK", bench.operator.revoke_agent("ada"))
    await each(lambda n: bench.operator.protect(f"slack:P{n}", owner="bob"), range(size))
    await bench.once("revoke the owner of as many policies", "SDK", bench.operator.revoke_agent("bob"))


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
        console=lambda: bench.console("memory.search", query="default argument value"),
    )
    await bench.once("revoke their source", "SDK", bench.operator.revoke_source("ada"))
