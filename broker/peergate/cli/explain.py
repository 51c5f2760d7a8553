"""`peergate explain`."""

from typing import TYPE_CHECKING, Literal

import click
from msgspec import Struct

from peergate.cli.audit_view import summary
from peergate.cli.hold_view import SHORT
from peergate.cli.inbound import sender_option
from peergate.cli.layout import fields, local_time
from peergate.cli.output import COLOURS, print_json, say, wants_json
from peergate.cli.prefixes import resolve
from peergate.cli.session import as_operator
from peergate.wire.names import parse_name
from peergate.wire.ops.audit import CHECK_UNREAD, AuditRecord, CheckUnread

if TYPE_CHECKING:
    from peergate.client.operator import Operator

_ENOUGH_TO_BE_AMBIGUOUS = 6
_LONGEST_ID = 300
_SENDS = ("message.", "conversation.post")
_ENDINGS = {
    "accepted": "accepted, but not delivered",
    "read": "read: delivered and acknowledged",
    "unread": "unread: delivered, and waiting in the mailbox",
    "revoked": "delivered, but the recipient has since been revoked",
    "expired": "expired before it was read",
    "superseded": "replaced by a later message before it was read",
    "denied": "denied by an operator, and never delivered",
    "refused": "refused, and never delivered",
    "cancelled": "cancelled while held, and never delivered",
}


class Fate(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where a message stands for one recipient."""

    to: str
    state: str
    hold: str | None = None


class Story(Struct, frozen=True, kw_only=True):
    id: str
    sender: str
    steps: list[AuditRecord]
    recipients: list[Fate]


@click.command()
@click.argument("id")
@sender_option("Whose id it is. Two senders may use the same one.")
@as_operator
async def explain(operator: Operator, id: str, sender: str | None) -> None:
    """Tell a message's whole story: each step, the rule behind it, and whether it was read.

    ID is the start of a message's id, of its hold's, or of any other id in the audit trail.
    """
    stories = await find_stories(operator, id, None if sender is None else parse_name(sender))
    if wants_json():
        return print_json({"stories": stories})
    if len(stories) > 1:
        say(f"{len(stories)} senders used this id. --from chooses one.\n", colour="yellow")
    for number, story in enumerate(stories):
        click.echo("\n" * bool(number), nl=False)
        tell(story)


async def find_stories(operator: Operator, typed: str, sender: str | None) -> list[Story]:
    field, name, records = await _search(operator, typed, sender)
    held = next((record for record in records if record.op.startswith(_SENDS) and record.id), None)
    if field == "ref" and held and held.id and held.outcome == "held":
        field, name, records = await _search(operator, held.id, _author(held), only="id")
    by_author: dict[str, list[AuditRecord]] = {}
    for record in records:
        by_author.setdefault(_author(record if field == "id" else records[0]), []).append(record)
    return [
        Story(id=name, sender=author, steps=steps, recipients=await _fates(operator, steps))
        for author, steps in by_author.items()
    ]


def _author(record: AuditRecord) -> str:
    return record.sender or record.actor


async def _search(
    operator: Operator, typed: str, sender: str | None, only: Literal["id"] | None = None
) -> tuple[str, str, list[AuditRecord]]:
    """Whether `typed` is an `id` or a `ref`, all of it, and its records."""
    found: dict[str, list[AuditRecord]] = {}
    if typed.strip() and len(typed) <= _LONGEST_ID:
        async for record in operator.audit(about=typed, agent=sender):
            if sender in (None, _author(record)):
                for name in {record.id, None if only else record.ref}:
                    kept = name == typed or name in found or len(found) < _ENOUGH_TO_BE_AMBIGUOUS
                    if name and name.startswith(typed) and kept:
                        found.setdefault(name, []).append(record)
    name = resolve(typed, found, what="message", hint="`peergate audit tail` shows recent ids.")
    # A sender may copy a hold's id for a message of its own, so the broker's use of a name comes first.
    if not only and (referring := [record for record in found[name] if record.ref == name]):
        return "ref", name, referring
    return "id", name, found[name]


async def _fates(operator: Operator, steps: list[AuditRecord]) -> list[Fate]:
    last: dict[str, AuditRecord] = {}
    for step in steps:
        # A release that delivered has a record of its own, and a refusal to settle twice changes nothing.
        moved = step.op.startswith(_SENDS) or (step.op.startswith("hold.") and step.to in last)
        if step.to and moved and (step.facts or {}).get("state") != "released":
            earlier = last.get(step.to)
            if not (earlier and step.op.startswith(_SENDS) and step.outcome == "refused"):
                last[step.to] = step
    delivered = any(step.inbox_seq for step in last.values())
    added = {agent.name: agent.added_at for agent in await operator.agents()} if delivered else {}
    fates = []
    for to, step in last.items():
        state = str((step.facts or {}).get("state", step.outcome))
        if step.inbox_seq and state == "accepted":
            if to not in added or added[to] > step.at:
                state = "revoked"
            else:
                waiting = await operator.call(CHECK_UNREAD, CheckUnread(agent=to, seqs=[step.inbox_seq]))
                state = "unread" if waiting.unread else "read"
        fates.append(Fate(to=to, state=state, hold=step.ref if state == "held" else None))
    return fates


def tell(story: Story) -> None:
    click.secho(f"{'Message' if story.recipients else 'Request'} ", bold=True, nl=False)
    say(f"{story.id} from {story.sender}")
    fields(
        [
            ("sha-256", next((step.digest for step in story.steps if step.digest), None)),
            ("trace", next((step.trace_id for step in story.steps if step.trace_id), None)),
        ]
    )
    delivered = {step.ref for step in story.steps if step.op == "message.deliver"}
    for step in story.steps:
        if step.op == "hold.release" and step.outcome == "accepted" and step.ref in delivered:
            continue  # The delivery's record says the same, and more.
        click.echo(f"\n{click.style(local_time(step.at), dim=True)}  ", nl=False)
        click.secho(step.outcome, fg=COLOURS.get(step.outcome), bold=True, nl=False)
        say(f"  {step.op} by {step.actor}" + (f", for {step.to}" if step.to else ""))
        rule = f"rule {step.rule}, reason {step.reason}" if step.rule else step.reason
        for line in filter(None, (step.detail, rule, summary(step.facts))):
            say(f"    {line}")
    if story.recipients:
        click.secho("\nNow", bold=True)
        fields((f"  {fate.to}", _ending(fate)) for fate in story.recipients)


def _ending(fate: Fate) -> str:
    if fate.hold:
        return f"held: `peergate hold release {fate.hold[:SHORT]}` lets it through"
    return _ENDINGS.get(fate.state, fate.state)
