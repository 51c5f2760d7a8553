"""What command groups share."""

import click

from peergate.cli import session
from peergate.wire.names import MAIN_TENANT


class Listing(click.Group):
    """A group that runs its `list` command when none is named."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        unnamed = not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names)
        if unnamed and not ctx.resilient_parsing:
            args = ["list", *args]
        return super().parse_args(ctx, args)


def known_names(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    """Completes a name from the home's credentials, since a key press should not wait for a broker."""
    with ctx.scope(cleanup=False):
        folder = session.home().creds(ctx.meta.get("tenant") or MAIN_TENANT, "any").parent
    return sorted(path.stem for path in folder.glob("*.creds") if path.stem.startswith(typed))
