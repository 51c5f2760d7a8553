"""How holds look in a terminal."""

import shutil

import click
from msgspec import json

from peergate.cli.layout import clipped, fields, quotation
from peergate.cli.output import relative, say, table
from peergate.wire.ops.holds import Hold, HoldDetail, HoldState

SHORT = 8
"""How much of a hold's id a table shows."""

_ALREADY_SHOWN = {"id", "sender", "to", "sent_at", "channel", "text"}
_BRIEF_LINES, _BRIEF_CHARACTERS = 25, 2000


def show_queue(holds: list[Hold], *, empty: str) -> None:
    columns = {
        "hold": [held.hold[:SHORT] for held in holds],
        "kind": [held.kind for held in holds],
        "state": [str(held.state) for held in holds],
        "from": [held.sender for held in holds],
        "to": [held.to for held in holds],
        "held": [relative(held.held_at) for held in holds],
        "reason": [held.reason for held in holds],
    }
    for title, usual in (("kind", "message"), ("state", HoldState.HELD)):
        if set(columns[title]) == {usual}:
            del columns[title]
    taken = sum(max(map(len, [title, *cells])) + 2 for title, cells in columns.items())
    room = max(shutil.get_terminal_size((140, 24)).columns - taken - 1, 20)
    columns["text"] = [clipped(held.preview, room) for held in holds]
    table({"holds": holds, "total": len(holds)}, list(columns), zip(*columns.values(), strict=True), empty=empty)


def show_hold(detail: HoldDetail, *, brief: bool = False) -> bool:
    """Print it, and return whether `brief` left some of it out."""
    held = detail.hold
    settled = f"{held.state} by {held.settled_by}, {relative(held.settled_at)}" if held.settled_at else None
    click.secho(f"{held.kind.capitalize()} {held.hold}", bold=True)
    fields(
        [
            ("from", held.sender + (f", a delegate of {held.root}" if held.root else "")),
            ("to", held.to),
            ("id", held.id),
            ("why", f"{held.detail} ({held.rule})"),
            ("held", relative(held.held_at) + ("" if settled else f"; expires {relative(held.expires_at)}")),
            ("state", settled),
            ("note", held.note),
        ]
    )
    cut = False
    for label, text in _parts(detail):
        shown = "\n".join(text[:_BRIEF_CHARACTERS].split("\n")[:_BRIEF_LINES]) if brief else text
        say(f"\n{label}:")
        quotation(shown)
        if shown != text:
            say(f"  and {len(text) - len(shown):,} more characters", colour="yellow")
            cut = True
    if held.kind == "proposal" and not settled:
        say(f"\n{proposal_advice(held.hold[:SHORT])}")
    return cut


def proposal_advice(id: str = "ID") -> str:
    return f"A release approves nothing: use `peergate proposal show {id}`, then `peergate proposal approve {id}`."


def _parts(detail: HoldDetail) -> list[tuple[str, str]]:
    """Whatever the kind of hold, every field of its body that says something."""
    body = detail.body
    if not isinstance(body, dict):
        return [("The start of its text", detail.hold.preview)]
    parts = [("Its text, as sent", body["text"])] if body.get("text") else []
    for field, value in body.items():
        if field not in _ALREADY_SHOWN and value not in (None, [], ""):
            text = value if isinstance(value, str) else json.format(json.encode(value)).decode()
            parts.append((f"Its {field.replace('_', ' ')}", text))
    return parts
