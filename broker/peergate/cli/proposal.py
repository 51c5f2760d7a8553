"""`peergate proposal`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click
from msgspec import json

from peergate.cli import output
from peergate.cli.action_arguments import ARGS, cwd_option
from peergate.cli.durations import DURATION
from peergate.cli.prefixes import resolve
from peergate.cli.session import as_agent, as_either
from peergate.wire.ops import proposals as ops
from peergate.wire.ops.proposals import ProposalDetail, ProposalState

if TYPE_CHECKING:
    from peergate.client.agent import Agent
    from peergate.client.base import Client

_ID_LENGTH = 16
_EXIT_CODES = {ProposalState.APPROVED: 0, ProposalState.PENDING: 3}


@click.group()
def proposal() -> None:
    """Propose, verify and approve actions. The start of an id is enough."""


async def _whole_id(client: Client, typed: str) -> str:
    if len(typed) == _ID_LENGTH:
        return typed
    page = await client.call(ops.LIST_PROPOSALS, ops.ListProposals(state=None, prefix=typed or None))
    ids = [each.proposal for each in page.proposals]
    return resolve(typed, ids, what="proposal", hint="`peergate proposal list --all` shows them.")


@proposal.command("list")
@click.option("--all", "everything", is_flag=True, help="Include those settled in the last week.")
@as_either
async def list_(client: Client, everything: bool) -> None:
    """List the proposals that wait for approval."""
    from peergate.client.oversight import list_proposals

    found = await list_proposals(client, state=None if everything else ProposalState.PENDING)
    columns = ["proposal", "state", "proposer", "executor", "tool", "class", "verified", "asked by", "age", "note"]
    rows = (
        [
            *(each.proposal, each.state, each.proposer, each.executor, each.tool, ",".join(each.classes)),
            f"{each.verified}/{each.verifications_needed}",
            ",".join(each.askers),
            output.relative(each.created_at),
            "DENIED BEFORE" if each.denials else "REFUTED" if each.refuted else "",
        ]
        for each in found
    )
    output.table(found, columns, rows, empty="There are no proposals." if everything else "No proposal is waiting.")


@proposal.command()
@click.argument("id")
@as_either
async def show(client: Client, id: str) -> None:
    """Show exactly what will run, who asked for it, and what became of it."""
    detail = await client.call(ops.SHOW_PROPOSAL, ops.ShowProposal(proposal=await _whole_id(client, id)))
    if output.wants_json():
        return output.print_json(detail)
    for label, value in _described(detail):
        # Every line of a peer's text is indented, so none can pass for a label.
        for number, line in enumerate(value.split("\n") if value else ()):
            output.say(f"{'' if number else label:<16}{line}", colour="red" if label == "Denied before" else None)


def _described(detail: ProposalDetail) -> Iterator[tuple[str, str | None]]:
    from peergate.rules.gate import told

    row, text = detail.proposal, detail.text
    yield "Proposal", f"{row.proposal}, {row.state}{f' by {row.settled_by}' if row.settled_by else ''}"
    yield "Proposer", f"{row.proposer}, {output.relative(row.created_at)}"
    yield "Asked by", ", ".join(row.askers)
    yield "Also heard from", ", ".join(row.influences)
    yield "Executor", row.executor
    yield "Authority", f"{', '.join(row.classes)} ({row.risk} risk, {row.durability})"
    for denial in row.denials:
        yield "Denied before", f"{told(denial)} {output.relative(denial.at)}".strip()
    if text:
        yield "Tool", text.action.tool
        yield "Arguments", json.format(json.encode(text.action.args)).decode()
        yield "Folder", output.visible(text.action.cwd)
        yield "Real paths", "\n".join(map(output.visible, text.resolved))
        yield "Claim", text.claim
        yield "Interpretation", text.interpretation
        yield "Evidence", "\n".join(text.evidence)
        yield "Risks", "\n".join(text.risks)
        yield "From messages", "\n".join(f"{source.sender}: {source.id}" for source in text.sources)
    yield "Verified", f"{row.verified} independent, {row.verifications_needed} needed"
    for check in detail.verifications:
        said = "\n".join(filter(None, [f"{check.verifier}: {check.method}", *check.sources, check.note]))
        yield "Supported by" if check.supports else "Refuted by", said
    yield "Note", row.note
    if grant := detail.grant:
        yield "Grant", f"{grant.grant}, {grant.state}, from {grant.approved_by}"
    if run := detail.run:
        yield "Outcome", f"{run.state} ({run.run}) {run.note or ''}".strip()


@proposal.command()
@click.argument("claim")
@click.argument("tool")
@click.argument("args", type=ARGS, default="{}")
@click.option("--executor", metavar="NAME", help="Who will run it. [default: you]")
@click.option("--caused-by", metavar="ID", multiple=True, help="A received message that led to it.")
@click.option("--interpretation", help="What you conclude from the claim.")
@click.option("--evidence", multiple=True, help="What supports it.")
@click.option("--risk", "risks", multiple=True, help="What could go wrong.")
@click.option("--durability", type=click.Choice(["temporary", "operational", "durable"]), default="operational")
@cwd_option
@as_agent
async def create(agent: Agent, claim: str, tool: str, args: dict[str, Any], **fields: Any) -> int:
    """Propose that TOOL be run with ARGS, a JSON object."""
    proposed = await agent.propose(claim, tool, args, **fields)
    return output.decided(proposed, proposed.proposal or "")


@proposal.command()
@click.argument("message")
@click.argument("tool", required=False)
@click.argument("args", type=ARGS, default="{}")
@click.option("--executor", metavar="NAME", help="Who will run it. [default: you]")
@click.option("--sender", metavar="NAME", help="Needed only if two senders used that id.")
@click.option("--interpretation", help="What you conclude from the message.")
@as_agent
async def adopt(agent: Agent, message: str, tool: str | None, args: dict[str, Any], **fields: Any) -> int:
    """Make a proposal of a received MESSAGE that requires the gate."""
    proposed = await agent.adopt(message, tool, args, **fields)
    return output.decided(proposed, proposed.proposal or "")


@proposal.command()
@click.argument("id")
@click.argument("method")
@click.option("--source", "sources", multiple=True, help="A file, URL or run that you drew on.")
@click.option("--refutes", is_flag=True, help="The check went against the claim.")
@click.option("--note")
@as_either
async def verify(client: Client, id: str, refutes: bool, **fields: Any) -> int:
    """Record that you checked a proposal, and by what METHOD."""
    request = ops.Verify(proposal=await _whole_id(client, id), supports=not refutes, **fields)
    return output.decided(await client.call(ops.VERIFY, request))


@proposal.command()
@click.argument("id")
@click.option("--ttl", "ttl_s", type=DURATION, help="How long the grant lasts. [default: the policy's, 1h]")
@click.option("--allow-for", "allow_for_s", type=DURATION, help="Also allow this class for this pair for a time.")
@click.option("--despite-denial", is_flag=True, help="Approve although a deny rule binds an agent that asked.")
@as_either
async def approve(client: Client, id: str, **fields: Any) -> int:
    """Approve a proposal. Its grant lets one executor run exactly that action once."""
    approved = await client.call(ops.APPROVE, ops.Approve(proposal=await _whole_id(client, id), **fields))
    return output.decided(
        approved, "To overrule it, add --despite-denial." if approved.reason == "asker_denied" else ""
    )


@proposal.command()
@click.argument("id")
@click.option("--note", help="Why, for the proposer.")
@as_either
async def deny(client: Client, id: str, note: str | None) -> int:
    """Deny a proposal. Other agents cannot then be asked to run its action instead."""
    request = ops.DenyProposal(proposal=await _whole_id(client, id), note=note)
    return output.decided(await client.call(ops.DENY_PROPOSAL, request))


@proposal.command()
@click.argument("id")
@as_agent
async def withdraw(agent: Agent, id: str) -> int:
    """Take back your own proposal."""
    return output.decided(await agent.call(ops.WITHDRAW, ops.OneProposal(proposal=await _whole_id(agent, id))))


@proposal.command()
@click.argument("id")
@click.option("--timeout", type=DURATION, help="Give up after this long, with exit code 3.")
@as_agent
async def wait(agent: Agent, id: str, timeout: float | None) -> int:
    """Wait for a proposal's verdict, and print its grant."""
    found = await agent.verdict(await _whole_id(agent, id), timeout=timeout)
    output.show(found, found.grant or f"It is {found.state}. {found.note or ''}".strip())
    return _EXIT_CODES.get(found.state, 4)
