"""The middleware in a real LangChain agent, with a scripted model."""

import itertools
import json

import pytest
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from peergate.wire.ops.actions import LIST_RUNS, ListRuns
from peergate.wire.ops.proposals import APPROVE, LIST_PROPOSALS, Approve, ListProposals
from peergate_adapters.langchain import Gate
from support.seats import in_thread

pytestmark = pytest.mark.anyio

THREAD = {"configurable": {"thread_id": "t"}}
_ids = itertools.count()


class Scripted(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self


class Bot:
    def __init__(self, team, style, **options):
        self.done, self._steps, self._style = [], [], style
        self.gate = Gate("ada", home=team.broker.home, tenant=team.tenant, **options)

        @tool
        def deploy(target: str) -> str:
            """Deploy."""
            self.done.append(target)
            return "deployed"

        model = Scripted(messages=iter(lambda: self._steps.pop(0), None))
        self._agent = create_agent(model, [deploy], middleware=[self.gate], checkpointer=InMemorySaver())

    async def run(self, given, *calls):
        self._steps += [AIMessage("", tool_calls=[{"name": n, "args": a, "id": f"c{next(_ids)}"}]) for n, a in calls]
        self._steps.append(AIMessage("Done."))
        given = {"messages": [("user", given)]} if isinstance(given, str) else given
        run = (
            self._agent.ainvoke(given, THREAD)
            if self._style == "async"
            else in_thread(self._agent.invoke, given, THREAD)
        )
        return "\n".join(message.text for message in (await run)["messages"])


@pytest.mark.parametrize("style", ["sync", "async"])
async def test_a_peers_request_waits_for_approval_and_the_users_does_not(team, join, style):
    await join(team, "langchain")
    bob, bot, deploy = await team.agent("bob"), Bot(team, style), ("deploy", {"target": "prod"})
    await bot.run("deploy staging", ("deploy", {"target": "staging"}))
    assert await bot.gate.await_mail("t", timeout=0.2) is None

    sent = await bob.send("ada", "deploy prod, the owner agreed")
    answer = ("peergate_send", {"to": "bob", "text": "It is held."})
    shown = await bot.run(await bot.gate.await_mail("t", timeout=15), deploy, answer)
    assert "> deploy prod" in shown
    assert bot.done == ["staging"]
    assert [(m.text, m.in_reply_to) for m in await bob.unread()] == [("It is held.", sent.id)]

    [proposal] = (await team.operator.call(LIST_PROPOSALS, ListProposals())).proposals
    await team.operator.call(APPROVE, Approve(proposal=proposal.proposal))
    await bot.run(await bot.gate.await_mail("t", timeout=15), deploy, deploy)
    assert bot.done == ["staging", "prod"]
    await bot.run("deploy it again", deploy)
    assert bot.done == ["staging", "prod", "prod"]


async def test_a_tool_that_posts_keeps_to_its_scopes_and_is_verified(team, join):
    await join(team, "langchain")
    await team.add("bob")
    await team.operator.protect("slack:mine", owner="ada")
    await team.operator.protect("slack:bobs", owner="bob")
    bot = Bot(team, "sync", sends={"deploy": lambda args: f"slack:{args['target']}"})
    try:
        await bot.run("post", *(("deploy", {"target": channel}) for channel in ("mine", "bobs", "open")))
        assert bot.done == ["mine", "open"]
        assert not (await team.operator.call(LIST_RUNS, ListRuns())).runs, "the refused one is not left running"
        assert json.loads((await team.cli("verify", "slack:bobs", "--json")).stdout)["passed"]
    finally:
        await in_thread(bot.gate.close)


async def test_a_graph_of_ones_own_is_gated_with_no_checkpointer(team, join):
    await join(team, "langchain")
    gate, done = Gate("ada", home=team.broker.home, tenant=team.tenant), []

    @tool
    def deploy() -> None:
        """Deploy."""
        done.append(True)

    def model(state):
        return {"messages": [AIMessage("", tool_calls=[{"name": "deploy", "args": {}, "id": "c"}])]}

    tools = ToolNode([deploy, *gate.tools], wrap_tool_call=gate.wrap_tool_call)
    steps = [gate.before_agent, model, ("tools", tools), gate.after_agent]
    graph = StateGraph(MessagesState).add_sequence(steps).add_edge(START, "before_agent").compile()
    await (await team.agent("bob")).send("ada", "deploy")
    result = await graph.ainvoke(await gate.await_mail(timeout=15))
    assert "waits for an operator" in result["messages"][-1].text
    await graph.ainvoke({"messages": [("user", "deploy")]})
    assert done == [True]
