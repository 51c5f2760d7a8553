"""An operator's work: holds, the audit trail, agents and proposals."""

from functools import partial

import contenders
from jobs import answered, both, expect, family, paged, send_many, time_sends
from measuring import each
from peergate.client import proof


@family(1000, "holds")
async def holds(bench, size):
    ada, operator = await bench.team.agent("ada"), await bench.team.stock("operator")
    await bench.team.add("bob", permission_mode="bypass")
    waiting = []

    async def fill():
        await send_many(ada, "bob", size - len(await bench.operator.holds()), "held")
        waiting[:] = [held.hold for held in await bench.operator.holds()]

    async def in_bulk(op, ask, at_once):
        for start in range(0, size, at_once):
            await ask(op, holds=waiting[start : start + at_once])

    async def hold_again():
        await bench.operator.set_inbound("bob", "hold")
        await fill()

    await fill()
    await bench.repeat(
        "list",
        stock=lambda: paged(operator, "hold.list", "holds", "hold"),
        SDK=bench.operator.holds,
        CLI=lambda: bench.cli("hold", "list"),
    )

    async def settle_all(verb, settle):
        await bench.repeat(
            f"{verb} them all",
            before=fill,
            stock=lambda: in_bulk(f"hold.{verb}", partial(answered, operator), 500),
            SDK=lambda: each(lambda hold: expect("accepted", settle(hold)), waiting),
            CLI=lambda: bench.cli("hold", verb, "--all"),
            console=lambda: in_bulk(f"hold.{verb}", bench.console, 100),
        )

    await settle_all("release", bench.operator.release)
    await settle_all("deny", bench.operator.deny)
    await bench.repeat(
        "allow the pair",
        before=hold_again,
        stock=lambda: answered(operator, "inbound.allow", agent="bob", sender="ada"),
        SDK=lambda: bench.operator.allow("bob", sender="ada"),
        CLI=lambda: bench.cli("inbound", "allow", "bob", "--from", "ada"),
        console=lambda: bench.console("inbound.allow", agent="bob", sender="ada"),
    )


@family(50_000, "holds")
async def backlog(bench, size):
    (ada, stock), operator = await both(bench, "ada"), await bench.team.stock("operator")
    await bench.team.add("bob", permission_mode="bypass")
    await send_many(ada, "bob", size, "held")
    await bench.repeat("list", stock=lambda: paged(operator, "hold.list", "holds", "hold"), SDK=bench.operator.holds)
    await bench.repeat("list one's own", stock=lambda: paged(stock, "hold.sent", "holds", "hold"))
    await bench.repeat("list one page", grows=1, console=lambda: bench.console("hold.list", limit=100))
    await bench.repeat("status", grows=1, stock=lambda: answered(operator, "broker.status"))
    await bench.once("revoke their recipient", "CLI", bench.cli("agent", "revoke", "bob"))


@family(10_000, "unfinished actions")
async def actions(bench, size):
    ada, operator = await bench.team.agent("ada"), await bench.team.stock("operator")
    await bench.once("begin them", "SDK", each(lambda n: expect("accepted", ada.begin("Read", {"n": n})), range(size)))
    await bench.repeat("list", stock=lambda: answered(operator, "action.list"), CLI=lambda: bench.cli("action", "list"))
    await bench.once("revoke their agent", "stock", answered(operator, "agent.revoke", name="ada"))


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
    exported = bench.team.broker.home.with_name("audit.jsonl")
    await bench.once("export", "CLI", bench.cli("audit", "export", "--out", exported))
    await bench.once("verify the export", "CLI", bench.cli("audit", "verify", exported))
    await bench.repeat(
        "read the latest",
        grows=1,
        stock=lambda: answered(operator, "audit.read"),
        CLI=lambda: bench.cli("audit", "tail"),
        console=lambda: bench.console("audit.read"),
    )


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
    await bench.repeat(
        "one page of the roster",
        grows=1,
        MCP=lambda: tool("roster"),
        console=lambda: bench.console("roster.list", limit=200),
    )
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
