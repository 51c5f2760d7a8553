"""`peergate inbound`."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import click
from msgspec import to_builtins

from peergate.cli.durations import DURATION, written
from peergate.cli.groups import Listing, known_names
from peergate.cli.layout import counted
from peergate.cli.output import EXIT_CODES, decided, relative, show, table
from peergate.cli.session import as_either, as_operator
from peergate.wire.decision import Outcome
from peergate.wire.names import EVERYONE
from peergate.wire.operation import Query
from peergate.wire.ops import settings as ops
from peergate.wire.ops.settings import Mode

if TYPE_CHECKING:
    from peergate.client.base import Client
    from peergate.client.operator import Operator

_LONGEST_S = 30 * 86400
_LABELS = {"inbound": "inbound", "may_send": "sending", "may_list": "listing", "isolate_hosts": "host isolation"}

_agent = click.argument("agent", shell_complete=known_names)
for_option = click.option(
    "--for", "seconds", type=DURATION, default="1h", show_default=True, help="How long the pair stays allowed."
)


def sender_option(help: str, *, required: bool = False) -> Callable[[Any], Any]:
    names = ("--from", "--sender", "sender")
    return click.option(*names, metavar="NAME", required=required, shell_complete=known_names, help=help)


@click.group(cls=Listing)
def inbound() -> None:
    """Set whose messages are accepted, held or refused.

    An operator's most specific setting counts: the pair's, the agent's, then the tenant's. With none, mail between
    agents in the same permission mode is accepted and the rest is held.
    """


def _mail(request: ops.ClearInbound) -> str:
    source = f" from {request.sender}" if request.sender else ""
    return f"mail{source} to {'every agent' if request.agent == EVERYONE else request.agent}"


@inbound.command("set")
@_agent
@click.argument("mode", type=click.Choice([mode.value for mode in Mode], case_sensitive=False))
@sender_option("Only for mail from this agent.")
@as_either
async def set_mode(client: Client, agent: str, mode: str, sender: str | None) -> None:
    """Set the mode for mail to AGENT, or to '*' for the whole tenant.

    An agent may only tighten its own.
    """
    request = ops.SetInbound(agent=agent, mode=Mode(mode), sender=sender)
    await client.call(ops.SET_INBOUND, request)
    show(request, f"The setting for {_mail(request)} is now {mode}.")


@inbound.command()
@_agent
@sender_option("The setting for mail from this agent.")
@as_operator
async def clear(operator: Operator, agent: str, sender: str | None) -> None:
    """Remove a setting, whoever made it, and end allowances under it."""
    request = ops.ClearInbound(agent=agent, sender=sender)
    await operator.call(ops.CLEAR_INBOUND, request)
    show(request, f"Cleared the setting for {_mail(request)}.")


@inbound.command()
@_agent
@sender_option("The agent whose mail is let through.", required=True)
@for_option
@as_operator
async def allow(operator: Operator, agent: str, sender: str, seconds: float) -> int:
    """Release a pair's held messages, and hold no more for a time."""
    return await allow_pair(operator, agent, sender, seconds)


async def allow_pair(operator: Operator, agent: str, sender: str, seconds: float) -> int:
    if seconds > _LONGEST_S:
        raise click.BadParameter(f"at most {written(_LONGEST_S)}; `inbound set` is for longer", param_hint="--for")
    for_s = math.ceil(seconds)
    allowed = await operator.allow(agent, sender=sender, for_s=for_s)
    sentence = f"Mail from {sender} to {agent} is not held for the next {written(for_s)}."
    sentence += f" Released {counted(allowed.released, 'message')}."
    show(allowed, sentence + (f" {allowed.still_held:,} could not be released yet." if allowed.still_held else ""))
    return EXIT_CODES[Outcome.HELD if allowed.still_held else Outcome.ACCEPTED]


@inbound.command()
@_agent
@sender_option("The agent that would send.", required=True)
@as_operator
async def check(operator: Operator, agent: str, sender: str) -> int:
    """Say what would happen to a message for AGENT, without sending one.

    Exits 0 if it would be accepted, 3 if held and 4 if refused.
    """
    return decided(await operator.call(ops.CHECK_INBOUND, ops.CheckInbound(agent=agent, sender=sender)))


@inbound.command("list")
@as_either
async def list_settings(client: Client) -> None:
    """List the settings and switches, and who set each."""
    found = await client.call(ops.LIST_SETTINGS, Query())
    empty = "Nothing is set: mail between agents in the same permission mode is accepted, and the rest is held."
    rows = sorted(_rows(found), key=lambda row: row[0])
    table(found, ("agent", "from", "setting", "value", "set by"), rows, empty=empty)


def _rows(found: ops.AllSettings) -> Iterator[tuple[str, ...]]:
    for each in found.settings:
        for source, layer in (("an operator", each.operator), ("itself", each.own), ("its project", each.project)):
            for field, value in to_builtins(layer).items():
                shown = {True: "on", False: "off"}.get(value, value)
                yield each.agent, EVERYONE if field == "inbound" else "", _LABELS[field], shown, source
    for pair in found.pairs:
        for source, mode in (("an operator", pair.operator), ("itself", pair.own)):
            if mode:
                yield pair.agent, pair.sender, "inbound", mode, source
        if pair.allowed_until:
            yield pair.agent, pair.sender, "allowance", f"ends {relative(pair.allowed_until)}", pair.allowed_by or ""
