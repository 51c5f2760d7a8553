"""`peergate action`."""

from typing import TYPE_CHECKING, Any

import click

from peergate.cli import output
from peergate.cli.action_arguments import ARGS, cwd_option
from peergate.cli.durations import DURATION
from peergate.cli.prefixes import resolve
from peergate.cli.session import as_agent, as_either, as_operator
from peergate.wire.operation import Query
from peergate.wire.ops import actions as ops

if TYPE_CHECKING:
    from peergate.client.agent import Agent
    from peergate.client.base import Client

_ID_LENGTH = 16
_outcome = click.argument("outcome", type=click.Choice(["succeeded", "failed"]))


@click.group()
def action() -> None:
    """Begin, list and settle gated actions, and allow a class of them for a time."""


async def _whole_id(client: Client, typed: str) -> str:
    if len(typed) == _ID_LENGTH:
        return typed
    page = await client.call(ops.LIST_RUNS, ops.ListRuns(prefix=typed or None))
    return resolve(
        typed, [run.run for run in page.runs], what="unfinished action", hint="A finished one needs its whole id."
    )


@action.command()
@click.argument("tool")
@click.argument("args", type=ARGS, default="{}")
@click.option("--grant", metavar="ID")
@click.option("--caused-by", metavar="ID", multiple=True, help="A received message that led to it.")
@cwd_option
@as_agent
async def begin(agent: Agent, tool: str, args: dict[str, Any], **fields: Any) -> int:
    """Ask to run TOOL with ARGS, a JSON object. Run it only if this exits with 0."""
    begun = await agent.begin(tool, args, use_approved=True, **fields)
    return output.decided(begun, begun.run or begun.proposal or "")


@action.command()
@click.argument("id")
@_outcome
@click.option("--note")
@as_agent
async def finish(agent: Agent, id: str, **fields: Any) -> int:
    """Record how an action that you began ended."""
    return output.decided(await agent.finish(await _whole_id(agent, id), **fields))


@action.command()
@click.argument("id")
@_outcome
@click.option("--note")
@as_operator
async def settle(operator: Client, id: str, **fields: Any) -> int:
    """Record how an uncertain action really ended."""
    return output.decided(await operator.call(ops.SETTLE, ops.Finish(run=await _whole_id(operator, id), **fields)))


def _table(value: object, runs: list[ops.Run]) -> None:
    rows = (
        [
            run.run,
            run.state,
            run.agent,
            run.tool,
            ",".join(run.classes),
            run.reason,
            output.relative(run.began_at),
            run.note,
        ]
        for run in runs
    )
    columns = ["action", "state", "agent", "tool", "class", "authority", "began", "note"]
    output.table(value, columns, rows, empty="No action is unfinished.")


@action.command("list")
@click.option("--agent", metavar="NAME")
@click.option("--uncertain", is_flag=True, help="Only those whose outcome never came.")
@as_either
async def list_(client: Client, agent: str | None, uncertain: bool) -> None:
    """List the actions that have no outcome yet. Finished ones are in the audit trail."""
    request = ops.ListRuns(agent=agent, state=ops.RunState.UNCERTAIN if uncertain else None, limit=1000)
    page = await client.call(ops.LIST_RUNS, request)
    _table(page.runs, page.runs)
    if page.total > len(page.runs):
        output.say(f"These are the newest {len(page.runs):,} of {page.total:,}.", err=True)


@action.command()
@click.argument("id")
@as_either
async def show(client: Client, id: str) -> None:
    """Show one action's record."""
    run = await client.call(ops.SHOW_RUN, ops.ShowRun(run=await _whole_id(client, id)))
    _table(run, [run])


@action.command()
@click.argument("agent")
@click.argument("kind", metavar="CLASS")
@click.option("--asker", metavar="NAME", required=True, help="The agent whose requests this covers.")
@click.option("--for", "for_s", type=DURATION, default="1h", show_default=True)
@click.option("--end", is_flag=True, help="End the allowance now.")
@as_operator
async def allow(operator: Client, agent: str, kind: str, asker: str, for_s: float, end: bool) -> None:
    """Let AGENT carry out a CLASS of action whenever one other agent asks."""
    made = await operator.call(
        ops.ALLOW_CLASS, ops.AllowClass(agent=agent, asker=asker, class_=kind, for_s=0 if end else for_s)
    )
    ending = "has ended" if end else f"ends {output.relative(made.until)}"
    output.show(made, f"The allowance for {made.agent} to do {kind} actions when {made.asker} asks {ending}.")


@action.command()
@as_operator
async def allowances(operator: Client) -> None:
    """List the allowances in force."""
    found = (await operator.call(ops.LIST_ALLOWANCES, Query())).allowances
    rows = ([each.agent, each.class_, each.asker, output.relative(each.until), each.by] for each in found)
    output.table(found, ["agent", "class", "asker", "ends", "by"], rows, empty="No allowance is in force.")


@action.command()
@click.argument("agent")
@as_operator
async def reset(operator: Client, agent: str) -> None:
    """Declare that AGENT starts afresh, with no peer's text in its context and no denial against it."""
    output.show(await operator.call(ops.RESET, ops.OneAgent(agent=agent)), f"{agent} starts afresh.")
