"""`peergate grant`."""

from typing import TYPE_CHECKING

import click

from peergate.cli import output
from peergate.cli.prefixes import resolve
from peergate.cli.session import as_either, as_operator
from peergate.wire.ops.proposals import LIST_GRANTS, REVOKE_GRANT, GrantState, ListGrants, RevokeGrant

if TYPE_CHECKING:
    from peergate.client.base import Client


@click.group()
def grant() -> None:
    """List and revoke grants. Only `peergate proposal approve` makes one."""


@grant.command("list")
@click.option("--all", "everything", is_flag=True, help="Include the last week's spent, revoked and expired ones.")
@as_either
async def list_(client: Client, everything: bool) -> None:
    """List the grants that can still be used."""
    page = await client.call(LIST_GRANTS, ListGrants(state=None if everything else GrantState.UNSPENT, limit=1000))
    rows = (
        [
            each.grant,
            each.state,
            each.executor,
            each.tool,
            each.proposal,
            each.approved_by,
            output.relative(each.expires_at),
        ]
        for each in page.grants
    )
    columns = ["grant", "state", "executor", "tool", "proposal", "approved by", "expires"]
    output.table(page.grants, columns, rows, empty="There are no grants." if everything else "No grant is unspent.")
    if page.total > len(page.grants):
        output.say(f"These are the newest {len(page.grants):,} of {page.total:,}.", err=True)


@grant.command()
@click.argument("id", required=False)
@click.option("--all", "everything", is_flag=True, help="Revoke every unspent grant.")
@as_operator
async def revoke(operator: Client, id: str | None, everything: bool) -> int:
    """Void a grant before it is used."""
    if (id is None) != everything:
        raise click.UsageError("give either a grant's id or --all")
    if id is not None:
        page = await operator.call(LIST_GRANTS, ListGrants(state=None, prefix=id or None))
        id = resolve(id, [each.grant for each in page.grants], what="grant", hint="`peergate grant list` shows them.")
    return output.decided(await operator.call(REVOKE_GRANT, RevokeGrant(grant=id, all=everything)))
