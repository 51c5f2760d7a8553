"""Delegation, scopes and memory."""

import peergate
from jobs import answered, both, expect, family, numbers, paged, text
from measuring import each


async def time_tree(bench, root):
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
    await time_tree(bench, chain[0])


@family(1000, "delegations in one tree")
async def breadth(bench, size):
    top = await (await bench.team.agent("ada")).delegate("Lead.")
    bench.team.keep(top.name, top.creds)
    async with peergate.connect(bench.team.creds_file(top.name), project=None) as lead:
        await bench.once("delegate", "SDK", each(lambda _: expect("accepted", lead.delegate(text())), range(size)))
    await time_tree(bench, top)


@family(10_000, "leases")
async def scopes(bench, size):
    (ada, stock), operator = await both(bench, "ada"), await bench.team.stock("operator")
    await bench.operator.set_limits(leases_per_agent=10**6)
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
    await bench.repeat("show the channel", stock=lambda: answered(operator, "scope.show", scope="slack:C1"))
    await bench.repeat(
        "list",
        stock=lambda: paged(operator, "scope.list", "scopes", "scope"),
        SDK=bench.operator.scopes,
        CLI=lambda: bench.cli("scope", "list"),
    )
    await bench.once("freeze the channel", "SDK", bench.operator.freeze(scope="slack:C1"))
    await bench.once("revoke the holder", "SDK", bench.operator.revoke_agent("ada"))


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
