"""Decorators that give a command its connection, and the options that choose it.

    @group.command()
    @click.argument("name")
    @as_operator
    async def revoke(operator: Operator, name: str) -> int | None: ...

A command returns its exit code, or None for 0.
"""

import functools
import os
import sys
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import Any

import click

from peergate.home import Home, find_url
from peergate.wire.errors import PeergateError
from peergate.wire.names import FIRST_OPERATOR, MAIN_TENANT, parse_name

type Command = Callable[..., Awaitable[int | None]]

_TIMEOUT_S = 8


def _remember(context: click.Context, option: click.Parameter, value: object) -> None:
    context.meta[str(option.name)] = value


def _option[F: Callable[..., Any]](*names: str, **settings: Any) -> Callable[[F], F]:
    return click.option(*names, expose_value=False, is_eager=True, callback=_remember, **settings)


json_option: Callable[[Any], Any] = _option("--json", is_flag=True, help="Print JSON.")
home_option: Callable[[Any], Any] = _option(
    "--home", metavar="DIR", help="The broker's folder. [default: PEERGATE_HOME, or your data folder]"
)
_CONNECTION: tuple[Callable[[Any], Any], ...] = (
    json_option,
    _option("--url", metavar="URL", help="The NATS URL. [default: the home's, or PEERGATE_URL]"),
    _option("--creds", type=click.Path(path_type=Path), help="A credentials file. [default: PEERGATE_CREDS]"),
    _option("--tenant", metavar="NAME", envvar="PEERGATE_TENANT", help="The tenant of --as. [default: main]"),
    _option("--as", metavar="NAME", help="Act as this name, with its credential from the home."),
    home_option,
)


def home() -> Home:
    return Home.find(click.get_current_context().meta.get("home"))


def target(role: str | None) -> tuple[Path, str]:
    """The credentials file and the URL. `role` is None for a command that agents and operators both may run."""
    given = click.get_current_context().meta
    tenant = parse_name(given.get("tenant") or MAIN_TENANT)
    from_environment = os.environ.get("PEERGATE_CREDS")
    if given.get("creds"):
        creds = given["creds"]
    elif given.get("as"):
        creds = home().creds(tenant, parse_name(given["as"]))
        if not creds.exists():
            hint = "`peergate agent list` shows the names. Pass --creds if the file is elsewhere."
            raise PeergateError(f"there is no credential at {creds}", hint=hint, code="bad_credentials")
    elif from_environment and not _gives_way(Path(from_environment), role):
        creds = Path(from_environment)
    elif role != "agent":
        creds = home().creds(tenant, FIRST_OPERATOR)
        if not creds.exists():
            hint = "Start a broker with `peergate up`, or pass --home or --creds."
            raise PeergateError(f"there is no operator's credential at {creds}", hint=hint, code="bad_credentials")
    else:
        hint = "Pass --as NAME or --creds FILE, or set PEERGATE_CREDS."
        raise PeergateError("this command acts as an agent, and none was named", hint=hint, code="bad_credentials")
    return creds, given.get("url") or (home().url() if given.get("home") else None) or find_url(creds)


def _gives_way(creds: Path, role: str | None) -> bool:
    """Whether the home's operator acts in place of PEERGATE_CREDS, because a home or a tenant was named.

    An agent's credential gives way only when `--home` is typed on a command that no agent may run.
    """
    from peergate.client.session import role_of

    given = click.get_current_context().meta
    if role == "operator" and given.get("home"):
        return True
    return role != "agent" and bool(given.get("home") or given.get("tenant")) and role_of(creds) == "operator"


def run[T](main: Coroutine[Any, Any, T]) -> T:
    import uvloop

    return uvloop.run(main)


def _connected(role: str | None, command: Command) -> Callable[..., None]:
    @functools.wraps(command)
    def invoke(**arguments: Any) -> None:
        from peergate.client.session import connect, operate, role_of

        async def session() -> int | None:
            creds, url = target(role)
            opening = operate if (role or role_of(creds)) == "operator" else connect
            async with opening(creds, url=url, timeout=_TIMEOUT_S) as client:
                return await command(client, **arguments)

        sys.exit(run(session()) or 0)

    for option in _CONNECTION:
        invoke = option(invoke)
    return invoke


as_operator = functools.partial(_connected, "operator")
as_agent = functools.partial(_connected, "agent")
as_either = functools.partial(_connected, None)
"""For a command that both may run. With no credential named it is the operator's, so it is not an agent-side one."""
