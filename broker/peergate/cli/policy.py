"""`peergate policy`."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from peergate.cli import output
from peergate.cli.action_arguments import ARGS, cwd_option
from peergate.cli.session import as_either, as_operator, json_option
from peergate.wire.errors import NotFound
from peergate.wire.operation import Query
from peergate.wire.ops import actions
from peergate.wire.ops import policy as ops
from peergate.wire.ops.policy import Policy

if TYPE_CHECKING:
    from peergate.client.base import Client

_FILE = click.Path(path_type=Path)
_file_argument = click.argument("file", type=_FILE, required=False)


@click.group()
def policy() -> None:
    """Check, apply and question the policy: the [policy] table of a peergate.toml.

    Without a FILE, the nearest peergate.toml in this folder or above it is read.
    """


def _load(file: Path | None) -> tuple[Path, Policy]:
    from peergate.client import policy_file, project

    file = file or project.find(Path())
    if file is None:
        raise NotFound("there is no peergate.toml in this folder or above it", hint="Name the file.")
    return file, policy_file.load(file)


def _lines(settings: Policy) -> str:
    from peergate.rules.policy import lines

    return "".join(f"\n  {output.visible(line)}" for line in lines(settings))


@policy.command()
@_file_argument
@json_option
def check(file: Path | None) -> None:
    """Validate a policy and say how it reads. This needs no broker."""
    file, settings = _load(file)
    output.show(settings, f"{file} is valid.{_lines(settings)}")


@policy.command()
@_file_argument
@click.option("--dry-run", is_flag=True, help="Only show how it differs from the live policy.")
@as_operator
async def apply(operator: Client, file: Path | None, dry_run: bool) -> None:
    """Replace the live policy at once, and show what changed."""
    file, settings = _load(file)
    applied = await operator.call(ops.APPLY_POLICY, ops.ApplyPolicy(policy=settings, dry_run=dry_run))
    for warning in applied.warnings:
        output.say(f"warning: {warning}", colour="yellow", err=True)
    if output.wants_json():
        return output.print_json(applied)
    for change in applied.changes:
        output.say(output.visible(change), colour="green" if change[0] == "+" else "red")
    if not applied.changes:
        output.say(f"{file} is the same as the live policy, version {applied.version}.")
    else:
        output.say("Nothing was applied." if dry_run else f"{file} is live as version {applied.version}.")


@policy.command()
@as_operator
async def show(operator: Client) -> None:
    """Show the live policy."""
    live = await operator.call(ops.GET_POLICY, Query())
    applied = f"Version {live.version}, applied by {live.applied_by} {output.relative(live.applied_at)}."
    output.show(live, (applied if live.version else "The default policy, with no rules.") + _lines(live.policy))


@policy.command()
@click.argument("agent")
@click.argument("tool")
@click.argument("args", type=ARGS, default="{}")
@click.option("--asker", "askers", metavar="NAME", multiple=True, help="Suppose that this agent asked for it.")
@click.option("--own", is_flag=True, help="Suppose that no peer caused it.")
@click.option("--file", type=_FILE, help="Try this file's policy in place of the live one.")
@cwd_option
@as_operator
async def explain(
    operator: Client,
    agent: str,
    tool: str,
    args: dict[str, Any],
    askers: tuple[str, ...],
    own: bool,
    file: Path | None,
    cwd: str | None,
) -> int:
    """Say what would happen if a peer had AGENT run TOOL with ARGS, a JSON object."""
    if own and askers:
        raise click.UsageError("--own and --asker contradict each other")
    draft = _load(file)[1] if file else None
    question = ops.WhatIf(
        agent=agent, action=actions.Action(tool, args, cwd), askers=askers, peer_caused=not own, policy=draft
    )
    answer = await operator.call(ops.EXPLAIN_POLICY, question)
    code = output.decided(answer)
    if not output.wants_json():
        output.say(f"class     {', '.join(answer.classes)} ({answer.risk} risk)")
        for label, items in (("resource", answer.resources), ("matches", answer.matched)):
            for item in items:
                output.say(f"{label:<10}{output.visible(item)}")
    return code


@policy.command()
@as_operator
async def review(operator: Client) -> None:
    """Answer ten questions about where authority could leak, from the live settings."""
    found = await operator.call(ops.REVIEW_POLICY, Query())
    if output.wants_json():
        return output.print_json(found)
    for number, each in enumerate(found.answers, 1):
        heading = f"{number:>2}. {each.question}{'  (look at this)' if each.attention else ''}"
        output.say(heading, colour="yellow" if each.attention else None)
        output.say(textwrap.fill(each.answer, 100, initial_indent="    ", subsequent_indent="    "))


@policy.command()
@click.argument("agent", required=False)
@click.option("--give", type=click.Choice(actions.CAPABILITIES), multiple=True)
@click.option("--take", type=click.Choice([*actions.CAPABILITIES, "gate"]), multiple=True)
@click.option("--gate", metavar="CLASS", multiple=True, help="Let it approve others' proposals of these classes only.")
@as_either
async def capabilities(
    client: Client, agent: str | None, give: tuple[str, ...], take: tuple[str, ...], gate: tuple[str, ...]
) -> None:
    """Show who has other than the default capabilities, or change AGENT's."""
    changes: dict[str, Any] = dict.fromkeys(give, True) | ({"gate": gate} if gate else {})
    if both := changes.keys() & set(take):
        raise click.UsageError(f"{min(both)} is both given and taken")
    changes |= {name: () if name == "gate" else False for name in take}
    if agent:
        found = [await client.call(actions.SET_CAPABILITIES, actions.SetCapabilities(agent=agent, **changes))]
    elif changes:
        raise click.UsageError("name the agent")
    else:
        found = (await client.call(actions.LIST_CAPABILITIES, Query())).agents
    rows = (
        [
            each.agent,
            *("yes" if getattr(each, name) else "no" for name in actions.CAPABILITIES),
            ",".join(each.gate) or "no",
        ]
        for each in found
    )
    output.table(found, ["agent", *actions.CAPABILITIES, "gate"], rows, empty="Every agent has all but gate.")
