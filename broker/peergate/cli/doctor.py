"""`peergate doctor`."""

import os
import sys

import click

from peergate.cli import output, session

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command()
@session.home_option
@session.json_option
def doctor() -> None:
    """Check a deployment: its keys, each NATS and Redis server, and each tenant. Exits with 1 if a check fails."""
    from peergate import deployment
    from peergate.local.checks import Finding, examine

    home = session.home()
    found = deployment.find(home)
    if found.ca_file:
        os.environ["PEERGATE_CA"] = str(found.ca_file)

    async def main() -> list[Finding]:
        findings = []
        async for finding in examine(home, found):
            findings.append(finding)
            if not output.wants_json():
                click.secho(finding.level.ljust(9), fg=_COLOURS[finding.level], nl=False)
                output.say(f"{finding.subject}: {finding.detail}" + (f"\n{'':9}{finding.hint}" if finding.hint else ""))
        return findings

    findings = session.run(main())
    if output.wants_json():
        output.print_json({"findings": findings})
    sys.exit(output.BROKEN if any(finding.level == "failed" for finding in findings) else 0)
