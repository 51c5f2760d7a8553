"""`peergate verify`."""

import click

from peergate.cli.output import BROKEN, print_json, say, wants_json
from peergate.cli.session import as_operator
from peergate.client.operator import Operator
from peergate_adapters import verification


@click.command()
@click.argument("scope", required=False)
@as_operator
async def verify(operator: Operator, scope: str | None) -> int:
    """Prove that every runtime that can send is gated, or every one that can send to SCOPE.

    Each live runtime tries its own ways of sending, to a chat that does not exist. Nothing is posted. The exit code is
    1 unless all are proved.
    """
    report = await verification.verify(operator, scope)
    if wants_json():
        print_json(report)
    else:
        for receipt in report.receipts:
            title = " ".join(filter(None, (receipt.runtime, receipt.version)))
            say(
                f"{receipt.agent} ({title}): {'proved' if receipt.passed else 'NOT PROVED'}", colour=_of(receipt.passed)
            )
            for check in receipt.checks:
                say(f"  {'pass' if check.passed else 'FAIL'}  {check.name:<19}{check.detail}")
            if receipt.open_paths:
                say(f"  open  {'side paths':<19}{', '.join(receipt.open_paths)}", colour="yellow")
            say("")
        say(report.summary, colour=_of(report.passed))
    return 0 if report.passed else BROKEN


def _of(passed: bool) -> str:
    return "green" if passed else "red"
