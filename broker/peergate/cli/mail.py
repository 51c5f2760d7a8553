"""`peergate send`, `ask` and `listen`."""

import re
import sys
from typing import TYPE_CHECKING, Any

import click
from msgspec import DecodeError, json

from peergate.cli.durations import DURATION
from peergate.cli.output import BROKEN, EXIT_CODES, decided, print_json, say, table, wants_json
from peergate.cli.session import as_agent
from peergate.wire.decision import Outcome
from peergate.wire.envelope import Envelope, Notice
from peergate.wire.errors import InvalidRequest

if TYPE_CHECKING:
    from peergate.client.agent import Agent
    from peergate.wire.ops.messages import Receipt


class _Timeout(click.ParamType[float]):
    """A duration, where a bare number is seconds, as it is for timeout(1)."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        return DURATION.convert(f"{value}s" if str(value).replace(".", "", 1).isdigit() else value, param, ctx)


_TIMEOUT = _Timeout()


class TakesText(click.Command):
    """An argument such as "- first point" or "--- a/main.py" is text, since no option's name has a space in it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # No real argument holds a NUL, so one in front can hide the dash from the parser.
        rest = super().parse_args(ctx, [f"\0{arg}" if re.match(r"-[^=\s]*\s", arg) else arg for arg in args])
        ctx.params = {name: _unhidden(value) for name, value in ctx.params.items()}
        return rest


def _unhidden(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_unhidden, value))
    return value.removeprefix("\0") if type(value) is str else value


def read_text(text: str | None) -> str:
    """The argument, or standard input for `-` or no argument."""
    if text is not None and text != "-":
        return text
    stdin = sys.stdin.buffer
    if text is None and stdin.isatty():
        raise click.UsageError("Give the text as an argument, or on standard input.")
    try:
        text = stdin.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidRequest(f"standard input is not UTF-8: {error.reason} at byte {error.start}") from None
    if not text:
        raise InvalidRequest("standard input is empty", hint='To send no text, pass "" as the argument.')
    return text


def parse_json(_: click.Context, __: click.Parameter, value: str | None) -> Any:
    try:
        return None if value is None else json.decode(value)
    except (DecodeError, UnicodeError, RecursionError) as error:
        raise click.BadParameter(str(error)) from None


def show_receipt(receipt: Receipt) -> int:
    """Print it with each recipient's result, and return the exit code."""
    extras = [f"id {receipt.id}" if receipt.id else "", f"hold {receipt.hold}" if receipt.hold else ""]
    if receipt.neutralised:
        extras.append(f"made inert: {', '.join(receipt.neutralised)}")
    code = decided(receipt, "  ".join(filter(None, extras)))
    if receipt.recipients and not wants_json():
        rows = [(each.to, each.outcome, each.reason, each.hold) for each in receipt.recipients]
        table(receipt, ("to", "outcome", "reason", "hold"), rows, empty="")
    return code


def show_mail(item: Envelope | Notice) -> None:
    """A peer's lines are marked, so that none can pass for a heading or a notice."""
    if wants_json():
        return print_json(item)
    at = item.sent_at.astimezone().strftime("%H:%M:%S")
    if isinstance(item, Notice):
        return say(f"{at}  notice: {item.detail}{f'  hold {item.hold}' if item.hold else ''}", colour="yellow")
    heading = [at, f"{item.sender} -> {item.to}", f"id {item.id}"]
    if item.in_reply_to:
        heading.append(f"in reply to {item.in_reply_to}")
    if item.conversation:
        heading.append(f"turn {item.turn}, {item.turns_left} left, confidence {item.confidence}")
    if item.released_by:
        heading.append(f"released by {item.released_by}")
    say("  ".join(heading), colour="cyan")
    say(marked(item.text))
    if item.data is not None:
        say(f"  data: {json.encode(item.data).decode()}")


def marked(text: str) -> str:
    return "\n".join(f"  | {line}" for line in text.splitlines())


@click.command(cls=TakesText)
@click.argument("to")
@click.argument("text", required=False)
@click.option("--data", metavar="JSON", callback=parse_json, help="Structured data to go with the text.")
@click.option("--id", metavar="ID", help="Sending again with the same id is a retry, and delivers nothing twice.")
@click.option("--reply-to", "in_reply_to", metavar="ID", help="The id of the message that this answers.")
@click.option("--expires", "expires_in_s", type=DURATION, help="Withdraw it if it is unread after this long.")
@click.option("--supersedes", metavar="ID", help="Withdraw this earlier message of yours, if it is unread.")
@click.option("--wake/--no-wake", default=True, help="Whether it is worth waking the recipient for.")
@click.option("--fence", type=click.IntRange(min=0), metavar="N", help="Your lease's fence, for a protected topic.")
@as_agent
async def send(agent: Agent, to: str, text: str | None, **options: Any) -> int:
    """Send TEXT, or standard input, to an agent or a '#topic'.

    Exits 0 if it was accepted, 3 if held and 4 if refused. For a topic, that is the best that any member got.
    """
    return show_receipt(await agent.send(to, read_text(text), **options))


@click.command(cls=TakesText)
@click.argument("to")
@click.argument("text", required=False)
@click.option("--data", metavar="JSON", callback=parse_json, help="Structured data to go with the text.")
@click.option("--id", metavar="ID", help="Asking again with the same id goes on waiting, and sends nothing twice.")
@click.option("--reply-to", "in_reply_to", metavar="ID", help="The id of the message that this answers.")
@click.option("--timeout", type=_TIMEOUT, default="60s", show_default=True, help="How long to wait for the reply.")
@as_agent
async def ask(agent: Agent, to: str, text: str | None, timeout: float, **options: Any) -> int:
    """Send TEXT, or standard input, and print the reply. Other mail stays unread.

    With no reply it exits 4 if the question was refused or denied, 3 if it was held, and otherwise 1.
    """
    answer = await agent.ask(to, read_text(text), timeout=timeout, ack=False, **options)
    receipt, reply, notice = answer.receipt, answer.reply, answer.notice
    if wants_json():
        print_json({"receipt": receipt, "reply": reply and reply.envelope, "notice": notice})
    elif reply:
        say(reply.text)
    elif notice:
        say(notice.detail, err=True)
    elif receipt.accepted and receipt.recipients != []:
        say(f"No reply came in {timeout:g} s. To go on waiting, ask again with --id {receipt.id}", err=True)
    else:
        show_receipt(receipt)
    if reply:
        await reply.ack()
        return 0
    return EXIT_CODES[Outcome.REFUSED if notice else receipt.outcome] or BROKEN


@click.command()
@click.option("--ack", is_flag=True, help="Acknowledge what is shown, which removes it from the mailbox.")
@click.option("--count", type=click.IntRange(min=1), metavar="N", help="Stop after N messages. Notices do not count.")
@click.option("--timeout", type=_TIMEOUT, help="Stop after this long, such as 30, 90s or 5m.")
@as_agent
async def listen(agent: Agent, ack: bool, count: int | None, timeout: float | None) -> int | None:
    """Show unread mail and notices, then new ones as they come. Without --ack, all of it stays unread.

    Exits 1 if --timeout passes before --count messages have come.
    """
    import anyio

    seen = 0
    with anyio.move_on_after(timeout):
        async for item in agent.watch():
            show_mail(item)
            if ack:
                agent.ack_soon(item.seq)
            seen += isinstance(item, Envelope)
            if seen == count:
                break
    await agent.ack()
    if count and seen < count:
        say(f"Only {seen} of {count} messages came in {timeout:g} s.", err=True)
        return BROKEN
    return None
