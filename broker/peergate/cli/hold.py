"""`peergate hold`."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import click

from peergate.cli.groups import Listing, known_names
from peergate.cli.hold_view import SHORT, proposal_advice, show_hold, show_queue
from peergate.cli.inbound import allow_pair, for_option, sender_option
from peergate.cli.keyboard import ask
from peergate.cli.layout import progress
from peergate.cli.output import COLOURS, EXIT_CODES, print_json, say, show, wants_json
from peergate.cli.prefixes import resolve
from peergate.cli.session import as_operator
from peergate.wire.decision import strictness
from peergate.wire.errors import InvalidRequest, NotFound, quote
from peergate.wire.operation import Query
from peergate.wire.ops import holds as ops
from peergate.wire.ops.holds import Hold, HoldState, Settled
from peergate.wire.ops.limits import GET_LIMITS

if TYPE_CHECKING:
    from peergate.client.operator import Operator

# The tenant waits while one request is decided, so a long job is asked for in parts.
_A_REQUEST = 100
_LISTED_SINGLY = 20
_HOUR_S = 3600

_ids = click.argument("ids", metavar="[ID]...", nargs=-1)
_all = click.option("--all", "everything", is_flag=True, help="Everything that is waiting.")


def _recipient(_: click.Context, __: click.Parameter, typed: str | None) -> str | None:
    return typed if typed is None else typed.strip().lower()


def _filters(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--message", metavar="ID", help="Only the message with this id, for each of its recipients."),
        click.option("--kind", metavar="KIND", help="Only this kind: message, send or proposal."),
        click.option(
            "--to",
            metavar="NAME",
            callback=_recipient,
            shell_complete=known_names,
            help="Only for this agent or scope.",
        ),
        sender_option("Only from this agent."),
    ):
        command = option(command)
    return command


async def _find(operator: Operator, typed: str) -> Hold:
    """By the start of the hold's id or of the message's. A sender chooses the latter, so it never wins a tie."""
    found = await operator.holds(prefix=typed, state=None) if typed.strip() else []
    by_hold = [held for held in found if held.hold.startswith(typed)]
    by_message = [held for held in found if held.id == typed] or found
    matches = {held.hold: held for held in by_hold + by_message}
    if len(matches) == 1:
        return matches.popitem()[1]
    if matches and typed not in matches:
        some = ", ".join(f"{held.hold} ({held.sender} to {held.to})" for held in list(matches.values())[:5])
        hint = "Type more of the hold's id, or choose by message with --message."
        raise InvalidRequest(f"{quote(typed)} matches {len(matches):,} holds: {some}", hint=hint, code="ambiguous")
    return resolve(typed, by_hold, what="hold", key=lambda held: held.hold, hint="`peergate hold list` shows them.")


async def _chosen(operator: Operator, ids: tuple[str, ...], everything: bool, filters: dict[str, Any]) -> list[Hold]:
    filtered = any(value is not None for value in filters.values())
    if bool(ids) == (everything or filtered):
        raise click.UsageError("Give either the holds' ids, or a filter such as --from, or --all.")
    if ids:
        return list({held.hold: held for held in [await _find(operator, typed) for typed in ids]}.values())
    return await operator.holds(**filters)


@click.group(cls=Listing)
def hold() -> None:
    """List, release and deny what waits for an operator.

    An ID is the start of a hold's id, or of its message's. A release lets a message be read, and approves nothing.
    """


@hold.command("list")
@_filters
@click.option(
    "--state",
    type=click.Choice([*(state.value for state in HoldState), "any"]),
    default="held",
    show_default=True,
    help="Settled holds are kept for a day.",
)
@as_operator
async def list_holds(operator: Operator, state: str, **filters: Any) -> None:
    """List what is waiting, oldest first."""
    found = await operator.holds(state=None if state == "any" else HoldState(state), **filters)
    narrowed = state != "held" or any(filters.values())
    show_queue(found, empty="No hold matches." if narrowed else "Nothing is held.")
    if not wants_json() and any(held.kind == "proposal" and not held.settled_at for held in found):
        say(f"\nSome are proposals. {proposal_advice()}")


@hold.command("show")
@click.argument("id")
@as_operator
async def show_one(operator: Operator, id: str) -> None:
    """Read one hold in full."""
    detail = await operator.call(ops.SHOW_HOLD, ops.ShowHold(hold=(await _find(operator, id)).hold))
    if wants_json():
        print_json(detail)
    else:
        show_hold(detail)


@hold.command()
@_ids
@_filters
@_all
@as_operator
async def release(operator: Operator, ids: tuple[str, ...], everything: bool, **filters: Any) -> int:
    """Let held messages through, if today's rules do.

    Exits 3 if one stays held, and 4 if one was refused or already settled.
    """
    chosen = await _chosen(operator, ids, everything, filters)
    results: list[Settled] = []
    with progress("Releasing", len(chosen)) as reached:
        for batch in _batches(chosen, (await operator.call(GET_LIMITS, Query())).fanout_bytes):
            results += (await operator.call(ops.RELEASE, ops.Release(holds=batch))).results or []
            reached(len(results))
    return _report(chosen, results)


@hold.command()
@_ids
@_filters
@_all
@click.option("--note", help="Why, for the sender.")
@as_operator
async def deny(operator: Operator, ids: tuple[str, ...], everything: bool, note: str | None, **filters: Any) -> int:
    """Drop what is held, and tell the senders.

    Exits 4 if one was already settled.
    """
    chosen = await _chosen(operator, ids, everything, filters)
    results: list[Settled] = []
    with progress("Denying", len(chosen)) as reached:
        for batch in _batches(chosen, float("inf")):
            results += (await operator.call(ops.DENY, ops.Deny(holds=batch, note=note))).results or []
            reached(len(results))
    return _report(chosen, results)


def _batches(chosen: list[Hold], most_bytes: float) -> Iterator[tuple[str, ...]]:
    batch: list[str] = []
    size = 0
    for held in chosen:
        if batch and (len(batch) == _A_REQUEST or size + held.size > most_bytes):
            yield tuple(batch)
            batch, size = [], 0
        batch.append(held.hold)
        size += held.size
    if batch:
        yield tuple(batch)


def _report(chosen: list[Hold], results: list[Settled]) -> int:
    if not results:
        show({"outcome": "accepted", "results": []}, "No hold matches, so nothing was done.")
        return 0
    worst = max(results, key=strictness).outcome
    if wants_json():
        print_json({"outcome": worst, "results": results})
        return EXIT_CODES[worst]
    for held, result in zip(chosen, results, strict=True):
        if len(results) <= _LISTED_SINGLY or not result.accepted:
            _say_result(held, result)
    if len(results) > 1:
        say(", ".join(f"{count:,} {word}" for word, count in Counter(map(_word, results)).items()) + ".")
    return EXIT_CODES[worst]


def _word(result: Settled) -> str:
    return str(result.state) if result.accepted else "still held" if result.held else "refused"


def _say_result(held: Hold, result: Settled) -> None:
    click.secho(_word(result), fg=COLOURS[result.outcome], bold=True, nl=False)
    why = "" if result.accepted else f": {result.detail} ({result.rule})"
    say(f"  {held.hold[:SHORT]}  {held.kind} from {held.sender} to {held.to}{why}")


@hold.command()
@click.argument("id")
@for_option
@as_operator
async def allow(operator: Operator, id: str, seconds: float) -> int:
    """Allow a held message's pair for a time.

    This releases everything from its sender to its recipient, and holds no more between them.
    """
    held = await _find(operator, id)
    if held.kind != "message":
        raise InvalidRequest(f"{held.hold} is a {held.kind}, and only a message's pair can be allowed")
    return await allow_pair(operator, held.to, held.sender, seconds)


@hold.command()
@_filters
@as_operator
async def review(operator: Operator, **filters: Any) -> None:
    """Walk through the queue, and decide each hold in turn."""
    if wants_json():
        raise click.UsageError("A review is for a person. Use `hold list --json` with `hold release` and `hold deny`.")
    queue = await operator.holds(**filters)
    for number, held in enumerate(queue, 1):
        try:
            detail = await operator.call(ops.SHOW_HOLD, ops.ShowHold(hold=held.hold))
        except NotFound:
            continue
        if detail.hold.state is HoldState.HELD:
            click.secho(f"\n── {number:,} of {len(queue):,} ".ljust(60, "─"), dim=True)
            if not await _review_one(operator, detail):
                break
    left = (await operator.call(ops.LIST_HOLDS, ops.ListHolds(limit=1))).total
    say("\n" * bool(queue) + (f"{left:,} still held." if left else "Nothing is held."))


async def _review_one(operator: Operator, detail: ops.HoldDetail) -> bool:
    """Whether to go on to the next."""
    held = detail.hold
    cut = show_hold(detail, brief=True)
    offered = {
        "release": "[r]elease" if held.kind != "proposal" else "",
        "deny": "[d]eny",
        "allow": "[a]llow the pair for 1h" if held.kind == "message" else "",
        "view": "[v]iew all" if cut else "",
        "skip": "[s]kip",
        "quit": "[q]uit",
    }
    choices = {typed: word for word, label in offered.items() if label for typed in (word, word[0])} | {"": "skip"}
    while (answer := await ask(f"\n{', '.join(filter(None, offered.values()))}: ")) is not None:
        match choices.get(answer.lower()):
            case "release":
                _say_result(held, await operator.release(held.hold))
            case "deny":
                if (note := await ask("A note for the sender, or Enter for none: ")) is None:
                    return False
                _say_result(held, await operator.deny(held.hold, note=note or None))
            case "allow":
                await allow_pair(operator, held.to, held.sender, _HOUR_S)
            case "quit":
                return False
            case "view":
                show_hold(detail)
                continue
            case None:
                say("Type one of the letters in brackets.")
                continue
        return True
    return False
