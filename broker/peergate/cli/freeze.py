"""`peergate freeze` and `peergate unfreeze`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from peergate.cli import output
from peergate.cli.session import as_operator

if TYPE_CHECKING:
    from peergate.client.operator import Operator
    from peergate.wire.ops.freezes import Freeze


def _targeted(command: Callable[..., Any]) -> Callable[..., Any]:
    command = click.option("--all", "everything", is_flag=True, help="Every agent of the tenant.")(command)
    command = click.option("--agent", metavar="NAME", help="An agent, with all that it delegated to.")(command)
    return click.option("--scope", metavar="SCOPE", help="A scope, with all that lies inside it.")(command)


def _check_one(*given: object) -> None:
    if sum(map(bool, given)) != 1:
        raise click.UsageError("Give one of --scope, --agent and --all.")


def _show(freezes: list[Freeze]) -> None:
    rows = ((each.kind, each.target, output.relative(each.at), each.by, each.note) for each in freezes)
    output.table({"freezes": freezes}, ("frozen", "name", "since", "by", "note"), rows, empty="Nothing is frozen.")


@click.command()
@_targeted
@click.option("--note", help="Why, for other operators.")
@click.option("--list", "only_list", is_flag=True, help="Only show what is frozen.")
@as_operator
async def freeze(
    operator: Operator, scope: str | None, agent: str | None, everything: bool, note: str | None, only_list: bool
) -> None:
    """Stop a scope, an agent or the tenant at once, until `peergate unfreeze`.

    A frozen agent can still read, acknowledge, and report the outcome of what it had begun.
    """
    _check_one(scope, agent, everything, only_list)
    if only_list:
        return _show(await operator.freezes())
    _show(await operator.freeze(scope=scope, agent=agent, tenant=everything, note=note))


@click.command()
@_targeted
@as_operator
async def unfreeze(operator: Operator, scope: str | None, agent: str | None, everything: bool) -> None:
    """Lift one freeze, and show those that remain."""
    _check_one(scope, agent, everything)
    _show(await operator.unfreeze(scope=scope, agent=agent, tenant=everything))
