"""`peergate connect`."""

import os
import socket
from pathlib import Path

import click
from msgspec.structs import replace

from peergate.bus.credentials import BadCredentials, Credentials
from peergate.cli.output import say, show, wants_json
from peergate.cli.session import home, home_option, json_option, run, target
from peergate.client.session import connect as open_agent
from peergate.client.session import operate
from peergate.home import find_ca, find_url, write_private
from peergate.wire.errors import Conflict
from peergate.wire.names import MAIN_TENANT, parse_name
from peergate.wire.ops.attestation import ATTEST, DECLARE_ADAPTER, Attest, Declare
from peergate_adapters import joining
from peergate_adapters.edits import Change
from peergate_adapters.seat import Seat

_TIMEOUT_S = 8


@click.command()
@click.argument("runtime", type=click.Choice(joining.RUNTIMES, case_sensitive=False))
@click.option("--name", required=True, metavar="NAME", help="The agent that the runtime will be.")
@click.option(
    "--project",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    help="Claude Code: join only the sessions in this folder.",
)
@click.option(
    "--permission-mode",
    type=click.Choice(["prompting", "bypass"]),
    default="prompting",
    help="`bypass` for a runtime that skips all prompts. It counts when the agent is new.",
)
@click.option("--dry-run", is_flag=True, help="Show the changes, and make none.")
@click.option("--undo", is_flag=True, help="Take the changes back.")
@click.option("--agent-creds", type=Path, metavar="FILE", help="Use this credential, where there is no operator's.")
@click.option("--creds", type=Path, metavar="FILE", help="The operator's credential. [default: the home's]")
@click.option("--url", metavar="URL", envvar="PEERGATE_URL", help="The NATS URL. [default: the home's]")
@click.option("--tenant", metavar="NAME", envvar="PEERGATE_TENANT", default=MAIN_TENANT, help="[default: main]")
@home_option
@json_option
def connect(
    runtime: str,
    name: str,
    project: str | None,
    permission_mode: str,
    dry_run: bool,
    undo: bool,
    agent_creds: Path | None,
    creds: Path | None,
    url: str | None,
    tenant: str,
) -> None:
    """Join a runtime to the broker: make its credential, and add peergate to its settings.

    Your own settings stay. The sidecar starts by itself when the runtime first needs it.
    """
    if project and runtime != "claude-code":
        raise click.UsageError("--project is for claude-code only")
    given = click.get_current_context().meta
    given.update(creds=creds, url=url, tenant=None if tenant == MAIN_TENANT else tenant)
    name, tenant = parse_name(name), parse_name(tenant)
    if agent_creds:
        held = Credentials.read(agent_creds)
        if (held.role, held.name) != ("agent", name):
            raise BadCredentials(f"{agent_creds} is for the {held.role} {held.name}, not the agent {name}")
        tenant, url = held.tenant, url or find_url(agent_creds)
    elif creds or not (undo or dry_run):
        creds, url = target("operator")
        tenant = Credentials.read(creds).tenant
    # A seat follows its own home's broker to whichever port that has next.
    seat = Seat.new(home(), runtime, tenant, name, None if url == home().url() else url)
    secrets = [str(path.absolute()) for path in (creds, agent_creds) if path]
    seat = replace(seat, project=project, guarded=[*seat.guarded, *secrets])

    if undo:
        changes = joining.plan_leave(seat)
        if not dry_run:
            joining.leave(seat, changes)
        stays = f"{name} and its mail stay, and `peergate verify` fails for it, until `peergate agent revoke {name}`."
        return _report(seat, changes, dry_run, f"{runtime} is disconnected. Restart it.\n{stays}")

    joined = joining.plan_join(seat)
    if not dry_run:
        if agent_creds:
            run(_announce(seat, agent_creds, url))
        else:
            run(_enrol(seat, permission_mode))
        _keep_authority(seat, agent_creds or creds)
        joining.join(joined)
    then = f"{joining.installer(runtime).NEXT} Then run `peergate verify`."
    _report(seat, joined.changes, dry_run, f"{runtime} is connected as {name}. {then}")


async def _enrol(seat: Seat, permission_mode: str) -> None:
    creds, url = target("operator")
    async with operate(creds, url=url, timeout=_TIMEOUT_S) as operator:
        if all(agent.name != seat.name for agent in await operator.agents()):
            issued = await operator.add_agent(seat.name, permission_mode=permission_mode, host=socket.gethostname())
            write_private(Path(seat.creds), issued)
        elif not Path(seat.creds).exists():
            raise Conflict(
                f"there is already an agent named {seat.name}, and its credential is not at {seat.creds}",
                hint="Choose another name, or give that credential with --agent-creds.",
            )
        surfaces = joining.installer(seat.runtime).SURFACES
        await operator.call(DECLARE_ADAPTER, Declare(agent=seat.name, runtime=seat.runtime, surfaces=surfaces))


async def _announce(seat: Seat, creds: Path, url: str | None) -> None:
    """With no hooks, this makes `peergate verify` expect the runtime, as an operator's declaration does."""
    async with open_agent(creds, url=url, timeout=_TIMEOUT_S, project=None) as agent:
        await agent.call(ATTEST, Attest(runtime=seat.runtime, surfaces=joining.installer(seat.runtime).SURFACES))
    write_private(Path(seat.creds), creds.read_text(encoding="utf-8"))


def _keep_authority(seat: Seat, given: Path | None) -> None:
    """The sidecar has neither this command's environment nor the folder that the credential came in."""
    used = os.environ.get("PEERGATE_CA") or (given and Credentials.read(given).ca_file) or find_ca(seat.url or "")
    found = Credentials.read(Path(seat.creds)).ca_file
    if used and Path(used).is_file() and not (found and found.samefile(used)):
        write_private(Path(seat.creds).with_name("ca.pem"), Path(used).read_bytes())


def _report(seat: Seat, changes: list[Change], dry_run: bool, done: str) -> None:
    if not wants_json():
        for change in changes:
            say(change.diff() if dry_run else change.diff().partition("\n")[0])
    result = {
        "runtime": seat.runtime,
        "name": seat.name,
        "seat": str(seat.path),
        "dry_run": dry_run,
        "files": [change.path for change in changes],
    }
    show(result, "This was a dry run: nothing was changed." if dry_run else done)
