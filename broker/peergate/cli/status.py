"""`peergate status`."""

from typing import TYPE_CHECKING

import click
from msgspec import to_builtins

from peergate.cli import session
from peergate.cli.layout import fields
from peergate.cli.output import print_json, relative, say, wants_json
from peergate.wire.operation import Query
from peergate.wire.ops.audit import STATUS

if TYPE_CHECKING:
    from peergate.client.operator import Operator


@click.command()
@session.as_operator
async def status(operator: Operator) -> None:
    """Show whether the broker runs, and what it holds. Exits 1 if it does not answer."""
    now = await operator.call(STATUS, Query())
    # A URL may carry a password.
    scheme, separator, address = session.target("operator")[1].rpartition("://")
    url = scheme + separator + address.rpartition("@")[2]
    if wants_json():
        return print_json(to_builtins(now) | {"url": url})
    say(f"peergate {now.version} is running at {url}", colour="green")
    oldest = f", the oldest from {relative(now.oldest_hold_at)}: see `peergate hold list`" if now.holds else ""
    fields(
        [
            ("tenant", f"{now.tenant}, as {operator.name}"),
            ("started", relative(now.serving_since)),
            ("agents", f"{now.agents:,}"),
            ("operators", f"{now.operators:,}"),
            ("unread", f"{now.unread:,}"),
            ("held", f"{now.holds:,}{oldest}"),
            ("audit records", f"{now.audit_records:,}"),
        ]
    )
