"""The jobs that `wide.py` times. Each family builds a store of the given size through the public operations."""

import itertools

from measuring import each
from texts import corpus_of

FAMILIES = {}
numbers = itertools.count()


def family(size, unit):
    def register(function):
        FAMILIES[function.__name__] = function, size, unit
        return function

    return register


def text():
    number = next(numbers)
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
