"""`peergate backup` and `peergate restore`."""

from functools import partial
from pathlib import Path

import click

from peergate.cli import session
from peergate.cli.output import say, show, table, wants_json

_FILE = click.Path(dir_okay=False, path_type=Path)
_progress = partial(say, err=True)


@click.command()
@click.argument("file", type=_FILE)
@session.home_option
@session.json_option
def backup(file: Path) -> None:
    """Copy a broker into FILE, a zip, while it runs. The file holds the keys and all unread mail: guard it."""
    from peergate.local.backups import back_up

    manifest = session.run(back_up(session.home(), file, _progress))
    show(manifest, f"Wrote {file}: {file.stat().st_size:,} bytes, with the keys. Tenants: {len(manifest.tenants)}.")


@click.command()
@click.argument("file", type=_FILE, required=False)
@session.home_option
@session.json_option
@click.option("--reissue", is_flag=True, help="Write every member a new credential, not just the first operators.")
@click.option("--accept-loss", is_flag=True, help="With no FILE: go on from a Redis that has gone back in time.")
def restore(file: Path | None, reissue: bool, accept_loss: bool) -> None:
    """Bring FILE back into a home whose store is empty.

    A backup cannot know what was revoked or spent after it, so every credential, unspent grant and lease ends.

    If the home has a deployment.toml, the data goes to the Redis that it names, whatever its shape. That is how a
    broker moves from `up` to `serve`: copy keys/root.secret to a new home, run `init` there, and restore into it.
    """
    from peergate.local import backups

    if (file is None) != accept_loss:
        raise click.UsageError("give either FILE or --accept-loss")
    home = session.home()
    if file:
        manifest, recovered = session.run(backups.restore(home, file, _progress, reissue=reissue))
        lost = f"after {manifest.taken_at:%Y-%m-%d %H:%M:%S} UTC"
    else:
        recovered, lost = session.run(backups.accept_loss(home, _progress, reissue=reissue)), "after those records"
    columns = ("tenant", "audit_records", "credentials_voided", "grants_voided", "leases_ended")
    rows = [(it.tenant, it.audit_records, len(it.members), it.grants_voided, it.leases_ended) for it in recovered]
    tenants = [dict(zip(columns, row, strict=True)) for row in rows]
    table({"tenants": tenants}, [name.replace("_", " ") for name in columns], rows, empty="")
    if not wants_json():
        others = (
            "Hand out only those that should still work" if reissue else "`peergate agent rotate` gives an agent one"
        )
        say(
            f"\nWhatever happened {lost} is forgotten. Members revoked since are listed again, and holds,\n"
            "proposals, budgets, freezes and settings are as they were then: look them over.\n"
            f"New credentials are in {home.path / 'creds'}. {others}."
        )
