"""`peergate delegation`."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec import to_builtins
from msgspec.structs import replace

from peergate.cli import output
from peergate.cli.durations import DURATION
from peergate.cli.mail import TakesText, read_text
from peergate.cli.prefixes import resolve
from peergate.cli.session import as_agent, as_either, target
from peergate.home import write_private
from peergate.wire.ops.delegation import DelegationInfo, Unsettled

if TYPE_CHECKING:
    from peergate.client.delegation import Delegation, DelegationOversight

_COLUMNS = ("agent", "delegation", "state", "tools", "spent", "left", "deadline", "unsettled")


@click.group()
def delegation() -> None:
    """Give a child agent part of an agent's authority."""


@delegation.command(cls=TakesText)
@click.argument("task", required=False)
@click.option("--tool", "tools", multiple=True, help="A tool that it may use. [default: none]")
@click.option("--object", "objects", multiple=True, help="A pattern for what its tools may touch.")
@click.option("--peer", "peers", multiple=True, help="An agent or #topic that it may talk with.")
@click.option("--no-peers", is_flag=True, help="Let it talk only with those above and below it.")
@click.option("--memory", multiple=True, help="A record to hand over. It then sees no other shared record.")
@click.option("--source", "sources", multiple=True, help="The id of a source for the task.")
@click.option("--purpose", help="The one purpose for which it may recall memory.")
@click.option("--budget", type=click.FloatRange(0, 2**53, max_open=True), help="The most that it may spend.")
@click.option("--for", "ttl_s", type=DURATION, default="1h", show_default=True, help="The time until its deadline.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="[default: beside the parent's file]")
@as_agent
async def create(parent: Delegation, task: str | None, no_peers: bool, out: Path | None, **rights: Any) -> int:
    """Make a child for TASK, or for standard input, and write its credentials file."""
    if no_peers and rights["peers"]:
        raise click.UsageError("give --peer or --no-peers, not both")
    if out and out.exists():
        raise click.UsageError(f"{out} already exists")
    rights |= {name: rights[name] or None for name in ("objects", "peers", "memory")}
    if no_peers:
        rights["peers"] = ()
    child = await parent.delegate(read_text(task), **rights)
    if not child.accepted:
        return output.decided(child)
    out = out or target("agent")[0].with_name(f"{child.name}.creds")
    try:
        write_private(out, child.creds)
    except OSError:
        await parent.cancel_delegation(child.delegation)
        raise
    lines = [
        f"{child.name} is delegation {child.delegation}, due {output.relative(child.deadline)}.",
        f"tools: {', '.join(child.tools or ()) or 'none'}",
        *(f"withheld {name}: {', '.join(items)}" for name, items in (child.withheld or {}).items()),
        f"credential: {out}",
    ]
    output.show(to_builtins(replace(child, creds="")) | {"creds_file": str(out)}, "\n".join(lines))
    return 0


@delegation.command()
@click.argument("root", required=False)
@click.option("--active", is_flag=True, help="Only those that are active or have unsettled actions.")
@as_either
async def tree(client: DelegationOversight, root: str | None, active: bool) -> None:
    """Show who delegated what to whom, in every tree or in ROOT's."""
    found = await client.delegations(root=root, active=active)
    shown = {each.delegation for each in found}
    below: dict[str, list[DelegationInfo]] = defaultdict(list)
    tops: dict[str, list[DelegationInfo]] = defaultdict(list)
    for each in found:
        (below[each.under] if each.under and each.under in shown else tops[each.parent]).append(each)

    def branches(children: list[DelegationInfo], indent: str) -> Iterator[tuple[object, ...]]:
        for each in children:
            last = each is children[-1]
            yield (
                f"{indent}{'└─' if last else '├─'} {each.name}",
                each.delegation[:8],
                each.state,
                ",".join(each.tools) or "none",
                _amount(each.spent),
                _amount(each.remaining),
                "" if each.ended_at else output.relative(each.deadline),
                ", ".join(f"{run.tool} {run.state}" for run in each.unsettled),
            )
            yield from branches(below[each.delegation], indent + ("   " if last else "│  "))

    blank = ("",) * (len(_COLUMNS) - 1)
    rows = (row for parent, children in tops.items() for row in ((parent, *blank), *branches(children, "")))
    output.table(found, _COLUMNS, rows, empty="Nothing is delegated.")


@delegation.command()
@click.argument("id")
@as_either
async def show(client: DelegationOversight, id: str) -> None:
    """Show a delegation's rights, task and result. ID may be its child's name."""
    detail = await client.delegation(await _resolved(client, id))
    info = detail.delegation
    facts = {
        "tools": ", ".join(info.tools) or "none",
        "objects": None if info.objects is None else ", ".join(info.objects) or "none",
        "peers": None if info.peers is None else ", ".join(info.peers) or "none",
        "purpose": info.purpose,
        "spent": _amount(info.spent),
        "left": _amount(info.remaining),
        "deadline": output.relative(info.deadline),
        "trace": info.trace_id,
        "task": detail.task and detail.task.instructions.replace("\n", "\n  "),
        "sources": detail.task and ", ".join(detail.task.sources),
    }
    lines = [f"{info.delegation}: {info.parent} to {info.name}, {info.state}", *map(_unsettled, info.unsettled)]
    lines += (f"{name}: {value}" for name, value in facts.items() if value)
    output.show(detail, "\n".join([*lines, *(["", detail.result.prompt] if detail.result else [])]))


@delegation.command()
@click.argument("id")
@as_either
async def cancel(client: DelegationOversight, id: str) -> int:
    """Cut off a child, and every agent below it. ID may be the child's name."""
    cancelled = await client.cancel_delegation(await _resolved(client, id))
    ended = f"Cut off: {', '.join(cancelled.ended)}." if cancelled.ended else ""
    return output.decided(cancelled, "\n".join([ended, *map(_unsettled, cancelled.unsettled)]))


@delegation.command()
@click.argument("amount", type=click.FloatRange(0, 2**53, max_open=True))
@as_agent
async def spend(agent: Delegation, amount: float) -> int:
    """Draw AMOUNT from the tree's budget."""
    spent = await agent.spend(amount)
    return output.decided(spent, "" if spent.remaining is None else f"{_amount(spent.remaining)} left")


@delegation.command()
@as_agent
async def bundle(child: Delegation) -> None:
    """As a child, print your task, tools and memory, framed for a model."""
    handed = await child.bundle()
    output.show(handed, handed.prompt)


@delegation.command(cls=TakesText)
@click.argument("summary", required=False)
@click.option("--failed", is_flag=True, help="Say that the task could not be done.")
@click.option("--source", "sources", multiple=True, help="The id of a source that the result rests on.")
@click.option("--claim", "claims", nargs=2, metavar="TOOL RUN", multiple=True, help="A tool that succeeded.")
@as_agent
async def finish(child: Delegation, summary: str | None, failed: bool, **fields: Any) -> int:
    """As a child, hand back SUMMARY, or standard input. Your credential then ends."""
    status = "failed" if failed else "completed"
    return output.decided(await child.hand_back(read_text(summary), status=status, **fields))


async def _resolved(client: DelegationOversight, typed: str) -> str:
    if typed == client.name:
        return typed
    found = await client.delegations(prefix=typed) if typed else []
    if any(typed == each.name for each in found):
        return typed
    hint = "`peergate delegation tree` shows them."
    return resolve(typed, (each.delegation for each in found), what="delegation", hint=hint)


def _amount(amount: float | None) -> str:
    return "" if amount is None else f"{amount:.15g}"


def _unsettled(run: Unsettled) -> str:
    return f"{run.agent}'s {run.tool} is {run.state}: settle it with `peergate action settle {run.run}`."
