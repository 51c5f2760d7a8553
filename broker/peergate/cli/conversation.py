"""`peergate conversation`."""

from typing import TYPE_CHECKING, Any

import click

from peergate.cli.mail import TakesText, marked, parse_json, read_text, show_receipt
from peergate.cli.output import decided, print_json, relative, say, show, table, wants_json
from peergate.cli.prefixes import resolve
from peergate.cli.session import as_agent, as_either

if TYPE_CHECKING:
    from peergate.client.agent import Agent
    from peergate.client.base import Client
    from peergate.client.conversations import ConversationReader
    from peergate.wire.ops.conversations import Summary

_FRACTION = click.FloatRange(0, 1)
_turn_option = click.option(
    "--turn", type=click.IntRange(min=1), help="The post with the outcome. [default: the last to propose a stop]"
)


def _reader(client: Client) -> ConversationReader:
    from peergate.client.conversations import ConversationReader

    return ConversationReader(client.connection)


async def _full_id(client: Client, typed: str) -> str:
    """What matches none of the caller's own is passed on, so that the broker says why."""
    found = await _reader(client).conversations(prefix=typed)
    return (
        resolve(typed, found, what="conversation", key=lambda each: each.conversation).conversation if found else typed
    )


def _state(summary: Summary) -> str:
    return summary.close_reason or ("open, muted" if summary.muted else "open")


@click.group()
def conversation() -> None:
    """Hold a bounded conversation. Any unique start of its id names one."""


@conversation.command()
@click.argument("participants", nargs=-1, required=True)
@click.option("--title", required=True, help="The question or decision that it is about.")
@click.option("--max-turns", type=click.IntRange(min=1), default=3, show_default=True, help="The budget of posts.")
@click.option("--expected-confidence", type=_FRACTION, default=0.85, show_default=True, help="A post below is marked.")
@as_agent
async def start(agent: Agent, participants: tuple[str, ...], title: str, **options: Any) -> None:
    """Start a conversation with the other PARTICIPANTS, and print its id."""
    started = await agent.start_conversation(participants, title, **options)
    show(started, started.conversation)


@conversation.command(cls=TakesText)
@click.argument("id")
@click.argument("text", required=False)
@click.option("--confidence", type=_FRACTION, required=True, help="How sure you are.")
@click.option("--reasoning", required=True, help="One line on why.")
@click.option("--stop-proposed", is_flag=True, help="This makes or accepts a decision.")
@click.option("--id", "post_id", metavar="ID", help="Posting again with the same id is a retry.")
@as_agent
async def post(agent: Agent, id: str, text: str | None, post_id: str | None, **options: Any) -> int:
    """Take a turn, with TEXT or standard input."""
    return show_receipt(await agent.post(await _full_id(agent, id), read_text(text), id=post_id, **options))


@conversation.command("list")
@click.option("--open", "open_only", is_flag=True, help="Leave out the closed ones.")
@as_either
async def list_conversations(client: Client, open_only: bool) -> None:
    """List an agent's conversations, or for an operator all of them."""
    found = await _reader(client).conversations(open_only=open_only)
    rows = [
        (
            each.conversation,
            _state(each),
            f"{each.turns_used}/{each.max_turns}",
            ", ".join(each.participants),
            relative(each.started_at),
            each.title or "(withheld)",
        )
        for each in found
    ]
    columns = ("id", "state", "turns", "participants", "started", "title")
    table({"conversations": found}, columns, rows, empty="There are no conversations.")


@conversation.command("show")
@click.argument("id")
@as_either
async def show_conversation(client: Client, id: str) -> None:
    """Print a conversation and its posts."""
    found = await _reader(client).transcript(await _full_id(client, id))
    if wants_json():
        return print_json(found)
    say(f"{found.conversation}  {_state(found)}  {', '.join(found.participants)}", colour="cyan")
    say(marked(found.title) if found.title else "The title is withheld.")
    for said in found.posts:
        marks = " (low)" * said.low_confidence + "  proposes to stop" * said.stop_proposed
        say(f"{said.turn}. {said.sender}  confidence {said.confidence:g}{marks}", colour="cyan")
        say(f"{marked(said.text)}\n  reasoning:\n{marked(said.reasoning)}")
    if found.withheld:
        say(f"Posts that have not passed your inbound gate, or came before you joined: {found.withheld}.")
    say(found.advice)


@conversation.command()
@click.argument("id")
@click.argument("name")
@as_agent
async def add(agent: Agent, id: str, name: str) -> None:
    """Add a participant, who sees the posts from now on."""
    summary = await agent.add_participant(await _full_id(agent, id), name)
    show(summary, f"The participants are {', '.join(summary.participants)}.")


@conversation.command()
@click.argument("id")
@click.option("--off", is_flag=True, help="Hear it again.")
@as_agent
async def mute(agent: Agent, id: str, off: bool) -> None:
    """Keep its posts out of your inbox, unless they mention you."""
    summary = await agent.mute(await _full_id(agent, id), muted=not off)
    show(summary, "It is no longer muted." if off else "It is muted. A mention still reaches you.")


@conversation.command()
@click.argument("id")
@click.option("--reason", type=click.Choice(["consensus", "decision-made", "manual"]), required=True)
@as_either
async def close(client: Client, id: str, reason: str) -> None:
    """Close it. No reason grants anything."""
    summary = await _reader(client).close_conversation(await _full_id(client, id), reason)
    show(summary, summary.advice)


@conversation.command()
@click.argument("id")
@click.argument("tool")
@click.option("--args", metavar="JSON", default="{}", callback=parse_json, help="The tool's exact arguments.")
@click.option("--executor", metavar="NAME", help="The agent that will run it. [default: you]")
@_turn_option
@as_agent
async def propose(agent: Agent, id: str, tool: str, args: Any, **fields: Any) -> int:
    """Ask for approval to run TOOL, with the outcome as the claim."""
    if not isinstance(args, dict):
        raise click.BadParameter("it must be a JSON object", param_hint="--args")
    proposed = await agent.propose_outcome(await _full_id(agent, id), tool, args, **fields)
    return decided(proposed, f"proposal {proposed.proposal}" if proposed.proposal else "")


@conversation.command()
@click.argument("id")
@click.argument("summary", required=False)
@click.option("--share", is_flag=True, help="Let every agent recall it, not only those who saw the post.")
@_turn_option
@as_agent
async def remember(agent: Agent, id: str, summary: str | None, **options: Any) -> int:
    """Save the outcome, or a SUMMARY of it, as a candidate memory."""
    saved = await agent.remember_outcome(await _full_id(agent, id), summary, **options)
    return decided(saved, f"memory {saved.memory}" if saved.memory else "")
