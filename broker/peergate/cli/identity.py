"""`peergate agent`, `operator` and `tenant`."""

import socket
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click
from msgspec import ValidationError, convert

from peergate.cli.credential_files import destination, hand_over
from peergate.cli.groups import Listing, known_names
from peergate.cli.layout import counted
from peergate.cli.output import relative, show, table
from peergate.cli.session import as_either, as_operator
from peergate.wire.errors import InvalidRequest
from peergate.wire.names import EVERYONE, FIRST_OPERATOR
from peergate.wire.operation import Query
from peergate.wire.ops import identity as ops
from peergate.wire.ops.identity import AgentInfo, Named, PermissionMode
from peergate.wire.ops.settings import SET_SWITCHES, SetSwitches

if TYPE_CHECKING:
    from peergate.client.base import Client
    from peergate.client.operator import Operator

_name = click.argument("name", shell_complete=known_names)
_out = click.option(
    "--out",
    type=click.Path(allow_dash=True, readable=False),
    help="The file or folder for the credential, or - to print it. [default: the home's creds folder]",
)
_SWITCH_NAMES = {"may_send": "Sending", "may_list": "Listing agents", "isolate_hosts": "Host isolation"}


def _profile(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--budget", type=click.FloatRange(min=0), help="The most that it and its children may spend."),
        click.option("--tool", "--tools", "tools", multiple=True, metavar="A,B", help="The only tools it may use."),
        click.option("--host", help="Where it runs, for host isolation. A dot means this machine."),
        click.option(
            "--permission-mode",
            "--mode",
            type=click.Choice([mode.value for mode in PermissionMode], case_sensitive=False),
            help="`bypass` if its runtime skips all prompts. Mail between different modes is held.",
        ),
    ):
        command = option(command)
    return command


def _given(tools: tuple[str, ...], host: str | None, **profile: Any) -> dict[str, Any]:
    profile["host"] = socket.gethostname() if host == "." else host
    if tools:
        profile["tools"] = [tool.strip() for listed in tools for tool in listed.split(",") if tool.strip()]
    return {field: value for field, value in profile.items() if value is not None}


def _request[Q: Query](kind: type[Q], **fields: Any) -> Q:
    try:
        return convert(fields, kind)
    except ValidationError as error:
        raise InvalidRequest(str(error)) from None


@click.group(cls=Listing)
def agent() -> None:
    """Add, list, rotate and revoke agents."""


@agent.command("add")
@click.argument("name")
@_profile
@_out
@as_operator
async def add_agent(operator: Operator, name: str, out: str | None, **profile: Any) -> int:
    """Register an agent and save its credential."""
    request = _request(ops.AddAgent, name=name, **_given(**profile))
    path = destination(out, operator.tenant, request.name)
    issued = await operator.call(ops.ADD_AGENT, request)
    return hand_over(issued, path, f"Added the agent {issued.name}, in {request.permission_mode} mode.")


@agent.command("list")
@as_either
async def list_agents(client: Client) -> None:
    """List the agents. An agent sees only their names."""
    agents: list[AgentInfo] = []
    more = True
    while more:
        page = await client.call(ops.LIST_AGENTS, ops.ListNames(after=agents[-1].name if agents else ""))
        agents, more = agents + page.agents, page.more
    _show_agents({"agents": agents}, agents)


def _show_agents(value: object, agents: list[AgentInfo]) -> None:
    def mode(each: AgentInfo) -> str | None:
        differs = each.reported_mode not in (None, each.permission_mode)
        return f"{each.permission_mode} (reports {each.reported_mode})" if differs else each.permission_mode

    columns: dict[str, list[object]] = {
        "name": [each.name for each in agents],
        "mode": [mode(each) for each in agents],
        "host": [each.host for each in agents],
        "tools": [None if each.tools is None else ",".join(each.tools) or "(none)" for each in agents],
        "budget": [None if each.budget is None else f"{each.budget:,.15g}" for each in agents],
        "parent": [each.parent for each in agents],
        "unread": [each.unread for each in agents],
        "added": [relative(each.added_at) for each in agents],
    }
    used = {title: cells for title, cells in columns.items() if any(cell is not None for cell in cells)}
    table(value, list(used), zip(*used.values(), strict=True), empty="No agents yet. `peergate agent add` adds one.")


@agent.command("update")
@_name
@_profile
@click.option("--clear", multiple=True, type=click.Choice(["host", "tools", "budget"]), help="Remove this value.")
@as_operator
async def update_agent(operator: Operator, name: str, clear: tuple[str, ...], **profile: Any) -> None:
    """Change an agent's mode, host, tools or budget."""
    changes = _given(**profile)
    if both := changes.keys() & set(clear):
        raise click.UsageError(f"The {both.pop()} cannot be both set and cleared.")
    if not (changes or clear):
        raise click.UsageError("Say what to change, such as --mode bypass.")
    request = _request(ops.UpdateAgent, name=name, **changes, **dict.fromkeys(clear))
    updated = await operator.call(ops.UPDATE_AGENT, request)
    _show_agents(updated, [updated])


@agent.command("switch")
@_name
@click.option("--send/--no-send", "may_send", default=None, help="Whether it may send.")
@click.option("--list/--no-list", "may_list", default=None, help="Whether it may list the other agents.")
@click.option("--isolate/--no-isolate", "isolate_hosts", default=None, help="Whether mail between hosts is held.")
@as_either
async def switch(client: Client, name: str, **switches: Any) -> None:
    """Switch sending, listing or host isolation.

    NAME is an agent, or '*' for the whole tenant. `peergate inbound list` shows what is set.
    """
    changes = {field: on for field, on in switches.items() if on is not None}
    if not changes:
        raise click.UsageError("Say what to switch, such as --no-send.")
    settings = await client.call(SET_SWITCHES, SetSwitches(agent=name, **changes))
    whom = "the whole tenant" if settings.agent == EVERYONE else settings.agent
    lines = (f"{_SWITCH_NAMES[field]} is set {'on' if on else 'off'} for {whom}." for field, on in changes.items())
    show(settings, "\n".join(lines))


@click.group(cls=Listing)
def operator() -> None:
    """Add, list, rotate and revoke operators."""


@operator.command("add")
@click.argument("name")
@_out
@as_operator
async def add_operator(operator: Operator, name: str, out: str | None) -> int:
    """Register an operator and save its credential."""
    request = Named(name=name)
    path = destination(out, operator.tenant, request.name)
    return hand_over(await operator.call(ops.ADD_OPERATOR, request), path, f"Added the operator {request.name}.")


@operator.command("list")
@as_operator
async def list_operators(operator: Operator) -> None:
    """List the operators."""
    found = await operator.call(ops.LIST_OPERATORS, Query())
    rows = [(each.name, relative(each.added_at), "(you)" * (each.name == operator.name)) for each in found.operators]
    table(found, ("name", "added", ""), rows, empty="No operators.")


def _add_rotate_and_revoke(group: click.Group, role: str) -> None:
    rotating = ops.ROTATE_AGENT if role == "agent" else ops.ROTATE_OPERATOR
    revoking = ops.REVOKE_AGENT if role == "agent" else ops.REVOKE_OPERATOR

    @group.command(help=f"Replace an {role}'s credential. The old one stops working.")
    @_name
    @_out
    @as_operator
    async def rotate(operator: Operator, name: str, out: str | None) -> int:
        request = Named(name=name)
        path = destination(out, operator.tenant, request.name)
        done = f"Rotated {request.name}'s credential. The old one no longer works."
        return hand_over(await operator.call(rotating, request), path, done)

    @group.command(help=f"Remove an {role} and close its connections.")
    @_name
    @as_operator
    async def revoke(operator: Operator, name: str) -> None:
        removed = await operator.call(revoking, Named(name=name))
        dropped = f" Dropped {counted(removed.unread_dropped, 'unread message')}." if removed.unread_dropped else ""
        show(removed, f"Revoked the {role} {removed.name}.{dropped}")


_add_rotate_and_revoke(agent, "agent")
_add_rotate_and_revoke(operator, "operator")


@click.group(cls=Listing)
def tenant() -> None:
    """Add and list tenants. Only the main tenant's operators may."""


@tenant.command("add")
@click.argument("name")
@_out
@as_operator
async def add_tenant(operator: Operator, name: str, out: str | None) -> int:
    """Create a tenant and save its first operator's credential."""
    request = Named(name=name)
    path = destination(out, request.name, FIRST_OPERATOR)
    advice = f"Work in it by passing {'--creds and that file' if out else f'--tenant {request.name}'}."
    return hand_over(await operator.call(ops.ADD_TENANT, request), path, f"Added the tenant {request.name}.", advice)


@tenant.command("list")
@as_operator
async def list_tenants(operator: Operator) -> None:
    """List the tenants."""
    found = await operator.call(ops.LIST_TENANTS, Query())
    table(found, ("name",), [(name,) for name in found.tenants], empty="No tenants.")
