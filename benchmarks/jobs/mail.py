"""Topics, inboxes, conversations and the hook."""

import asyncio
import itertools
import json
import socket

import contenders
import peergate
from jobs import answered, both, expect, family, numbers, paged, send_many, text, time_sends
from measuring import each
from support.seats import Scratch
from texts import corpus_of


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


@family(1000, "conversations, and turns in one")
async def conversations(bench, size):
    (ada, stock), _ = await both(bench, "ada"), await bench.team.add("bob")
    await bench.once("start them", "SDK", each(lambda n: ada.start_conversation("bob", f"Plan {n}"), range(size)))
    long = (await ada.start_conversation("bob", "Which queue?", max_turns=2 * size + 100)).conversation

    def post(_=None):
        return expect("accepted", ada.post(long, text(), confidence=0.9, reasoning="Measured."))

    await bench.once("post the turns", "SDK", each(post, range(size)))
    tool, said = await bench.mcp("ada"), {"conversation": long, "confidence": 0.9, "reasoning": "Measured."}
    await bench.repeat(
        "post one more",
        grows=1,
        stock=lambda: answered(stock, "conversation.post", text=text(), **said),
        SDK=post,
        CLI=lambda: bench.cli(
            "conversation", "post", "--as", "ada", "--confidence", 0.9, "--reasoning", "So.", long, text()
        ),
        MCP=lambda: tool("conversation_post", text=text(), **said),
    )
    await bench.repeat(
        "read the transcript",
        SDK=lambda: ada.transcript(long),
        CLI=lambda: bench.cli("conversation", "show", "--as", "ada", long),
        MCP=lambda: tool("conversation_show", conversation=long),
    )
    await bench.repeat(
        "list",
        stock=lambda: paged(stock, "conversation.list", "conversations", "conversation"),
        SDK=ada.conversations,
        CLI=lambda: bench.cli("conversation", "list", "--as", "ada"),
        console=lambda: bench.console("conversation.list"),
    )
    await bench.once("revoke a participant", "SDK", bench.operator.revoke_agent("bob"))


@family(10_000, "unread, and tens of bytes in a tool's input")
async def hook(bench, size):
    ada, user = (
        await bench.team.agent("ada", host=socket.gethostname()),
        Scratch(bench.team.broker.home.with_name("user")),
    )
    await asyncio.to_thread(user.connect, bench.team.broker, "claude-code", "bob")

    async def fire(event, **fields):
        done = await asyncio.to_thread(user.hook, event, **fields)
        assert done.returncode == 0 and '"deny"' not in done.stdout, done

    def write(content):
        arguments = {"file_path": str(user.work / "notes.md"), "content": content}
        return fire("PreToolUse", tool_name="Write", tool_input=arguments, tool_use_id=str(next(numbers)))

    try:
        await fire("UserPromptSubmit", prompt="Write the notes.")
        await bench.repeat("before a large write", hook=lambda: write(corpus_of(10 * size)[0]))
        await send_many(ada, "bob", size)
        await bench.repeat("before a small write", grows=1, hook=lambda: write(text()))
        await bench.repeat("at a prompt", grows=1, hook=lambda: fire("UserPromptSubmit", prompt="Go on."))
        await bench.repeat("at the end of a turn", grows=1, hook=lambda: fire("Stop"))
    finally:
        await asyncio.to_thread(user.close)
