"""`peergate console`."""

import secrets
from typing import TYPE_CHECKING

import click

from peergate.cli import output
from peergate.cli.session import as_operator
from peergate.wire.errors import PeergateError

if TYPE_CHECKING:
    from peergate.client.operator import Operator


@click.command()
@click.option("--open", "launch", is_flag=True, help="Open the link in your browser too.")
@as_operator
async def console(operator: Operator, launch: bool) -> None:
    """Print a link that logs you in to the web console, once, within five minutes."""
    from peergate.wire.ops import console as ops

    secret = secrets.token_urlsafe(32)
    invited = await operator.call(ops.INVITE, ops.Invite(ticket=ops.digest(secret)))
    if invited.url is None:
        hint = "Start it with --console-port."
        raise PeergateError("the interceptor that answered serves no console", hint=hint, code="no_console")
    # A fragment reaches no server's log, and a link preview that fetches the page does not spend it.
    link = f"{invited.url}/#login={operator.tenant}.{secret}"
    output.show({"url": link, "operator": operator.name, "expires_at": invited.expires_at}, link)
    if not output.wants_json():
        output.say(f"This logs in {operator.name} of {operator.tenant}, once, within five minutes.", err=True)
    if launch:
        click.launch(link)
