"""`peergate memory`."""

from typing import TYPE_CHECKING, Any

import click

from peergate.cli import output
from peergate.cli.durations import DURATION
from peergate.cli.mail import TakesText, read_text
from peergate.cli.session import as_either, as_operator, target
from peergate.wire.ops.memory import Kind, Saved, Tier

if TYPE_CHECKING:
    from peergate.client.memory import Memory, MemoryReview

_TIERS = click.Choice([tier.value for tier in Tier], case_sensitive=False)
_KINDS = click.Choice([kind.value for kind in Kind], case_sensitive=False)
_SHOWN = 70


@click.group()
def memory() -> None:
    """Save, search and promote memory.

    A record's id may be cut short anywhere after its number: 12 for 12-9f3c01ab.
    """


@memory.command(cls=TakesText)
@click.argument("text", required=False)
@click.option("--kind", type=_KINDS, default=Kind.RETRIEVED_FACT.value, show_default=True)
@click.option("--purpose", help="Only a search for this purpose finds it.")
@click.option("--audience", metavar="AGENT", multiple=True, help="Who may recall it. [default: the whole tenant]")
@click.option("--private", is_flag=True, help="Keep it to its author.")
@click.option("--keep", "retention_s", type=DURATION, help="Forget it after this long, such as 30d.")
@click.option("--message", metavar="ID", help="The received message that it came from.")
@click.option("--from", "derived_from", metavar="MEMORY", multiple=True, help="A record that it was drawn from.")
@click.option("--reference", "references", metavar="SOURCE", multiple=True, help="An outside source, such as a URL.")
@as_either
async def save(client: Memory, text: str | None, audience: tuple[str, ...], private: bool, **fields: Any) -> int:
    """Save TEXT, or standard input, as a candidate. Name its author with --as or --creds."""
    target("agent")
    saved = await client.remember(read_text(text), audience=_audience(audience, private), **fields)
    return _report(saved)


@memory.command()
@click.argument("words", nargs=-1)
@click.option("--min-tier", type=_TIERS, default=Tier.CANDIDATE.value, show_default=True)
@click.option("--purpose", help="Also find records saved for this purpose.")
@click.option("--kind", type=_KINDS)
@click.option("--source", help="Only records drawn from this, such as agent:ada.")
@click.option("--limit", type=click.IntRange(1, 100), default=10, show_default=True)
@click.option("--offset", type=click.IntRange(0, 10_000), default=0, help="Skip this many of the best.")
@click.option("--prompt", is_flag=True, help="Print each record whole, framed for a model.")
@as_either
async def search(client: Memory, words: tuple[str, ...], prompt: bool, **filters: Any) -> None:
    """Find the records that best match WORDS, or with none, the newest."""
    records = await client.recall(" ".join(words), **filters)
    if prompt:
        return output.show(records, "\n\n".join(record.prompt for record in records))
    rows = (
        (each.memory, each.tier, each.kind, each.author, output.relative(each.saved_at), _start(each.text))
        for each in records
    )
    output.table(records, ("memory", "tier", "kind", "author", "saved", "text"), rows, empty="Nothing matches.")


@memory.command()
@click.argument("id")
@as_either
async def show(client: Memory, id: str) -> None:
    """Show one record, and where it came from."""
    record = await client.memory(id)
    facts = {
        "version": record.version,
        "purpose": record.purpose,
        "audience": "the whole tenant" if record.audience is None else ", ".join(record.audience) or "its author",
        "expires": output.relative(record.expires_at),
        "promoted by": record.promoted_by,
        "a candidate again": output.relative(record.working_until),
        "lineage": ", ".join(record.lineage),
    }
    output.show(record, "\n".join([record.prompt, "", *(f"{name}: {value}" for name, value in facts.items() if value)]))


@memory.command(cls=TakesText)
@click.argument("id")
@click.option("--text", help="The new text, or - for standard input.")
@click.option("--kind", type=_KINDS)
@click.option("--purpose", help="The new purpose, or '' for none.")
@click.option("--audience", metavar="AGENT", multiple=True, help="Who may recall it.")
@click.option("--private", is_flag=True, help="Keep it to its author.")
@click.option("--everyone", is_flag=True, help="Open it to the whole tenant.")
@as_either
async def edit(
    client: Memory, id: str, audience: tuple[str, ...], private: bool, everyone: bool, **given: str | None
) -> int:
    """Change a record, which makes it a candidate again."""
    changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if "text" in changes:
        changes["text"] = read_text(changes["text"])
    if changes.get("purpose") == "":
        changes["purpose"] = None
    if everyone and (audience or private):
        raise click.UsageError("--everyone cannot go with --audience or --private")
    if everyone or audience or private:
        changes["audience"] = _audience(audience, private)
    return _report(await client.edit_memory(id, **changes))


@memory.command()
@click.argument("id")
@click.argument("tier", type=_TIERS)
@click.option("--evidence", multiple=True, help="What supports it. The broker can check run:ID.")
@click.option("--version", type=click.IntRange(1), help="The version that you read. An edit since is refused.")
@as_either
async def promote(client: Memory, id: str, tier: str, evidence: tuple[str, ...], version: int | None) -> int:
    """Set a record's tier as an operator, or ask for it as an agent."""
    return _report(await client.promote(id, tier, evidence=evidence, version=version))


@memory.command()
@click.argument("id")
@as_either
async def revoke(client: Memory, id: str) -> int:
    """Delete a record, and all that was drawn from it, for good."""
    forgotten = await client.revoke_memory(id)
    return output.decided(forgotten, forgotten.source)


@memory.command("revoke-source")
@click.argument("source")
@as_operator
async def revoke_source(operator: MemoryReview, source: str) -> int:
    """Delete, for good, every record drawn from SOURCE: an agent:NAME, a URL or anything else in a lineage.

    `peergate memory search --source SOURCE` shows what would go.
    """
    found = await operator.recall(source=source, limit=1)
    note = "" if found else "No record had this source: check its spelling."
    return output.decided(await operator.revoke_source(source), note)


@memory.command("restore-source")
@click.argument("source")
@as_operator
async def restore_source(operator: MemoryReview, source: str) -> None:
    """Let new records cite a revoked SOURCE again."""
    await operator.restore_source(source)
    output.show({"source": source}, f"New records may cite {source} again.")


def _audience(named: tuple[str, ...], private: bool) -> tuple[str, ...] | None:
    if named and private:
        raise click.UsageError("give --audience or --private, not both")
    return () if private else named or None


def _start(text: str) -> str:
    line = " ".join(text[: 4 * _SHOWN].split())
    return line if len(line) <= _SHOWN else line[: _SHOWN - 3] + "..."


def _report(saved: Saved) -> int:
    extra = f"{saved.memory} ({saved.tier})" if saved.memory else ""
    if saved.held:
        extra += f". An operator can run: peergate proposal approve {saved.proposal}"
    return output.decided(saved, extra)
