"""`peergate limits`."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import click
from msgspec import ValidationError, convert
from msgspec.structs import asdict

from peergate.cli.durations import DURATION, written
from peergate.cli.groups import Listing
from peergate.cli.output import table
from peergate.cli.session import as_either, as_operator
from peergate.wire.operation import Query
from peergate.wire.ops.limits import GET_LIMITS, Limits

if TYPE_CHECKING:
    from peergate.client.base import Client
    from peergate.client.operator import Operator

_DEFAULTS = asdict(Limits())
_SIZES = {"GiB": 1 << 30, "MiB": 1 << 20, "KiB": 1 << 10}
_SIZE = re.compile(r"([0-9]{1,15}) *([KMG]iB)", re.IGNORECASE)


def _is_time(name: str) -> bool:
    return name.endswith("_s") and not name.endswith("_per_s")


def _written(name: str, value: float) -> str:
    """In a form that `limits set` reads back."""
    if _is_time(name):
        return written(value)
    for unit, size in _SIZES.items():
        if "bytes" in name and value % size == 0:
            return f"{value // size}{unit}"
    return f"{value:.15g}"


def _known(typed: str) -> str:
    name = typed.strip().lower().replace("-", "_")
    if name not in _DEFAULTS:
        close = get_close_matches(name, _DEFAULTS, n=1)
        advice = f"Did you mean {close[0]}?" if close else "`peergate limits` lists them."
        raise click.UsageError(f"There is no limit {typed!r}. {advice}")
    return name


def _value(name: str, text: str) -> float:
    value: Any = text.strip()
    if "bytes" in name and (size := _SIZE.fullmatch(value)):
        value = int(size[1]) * _SIZES[f"{size[2][0].upper()}iB"]
    elif _is_time(name) and value[-1:].isalpha():
        value = DURATION.convert(value, None, None)
    try:
        return getattr(convert({name: value}, Limits, strict=False), name)  # type: ignore[no-any-return]
    except ValidationError as error:
        problem = str(error).partition(" - at ")[0].replace(", got `str`", "")
        problem = problem.replace("`int`", "a whole number").replace("`float`", "a number")
        example = _written(name, _DEFAULTS[name])
        raise click.UsageError(f"{text!r} is no value for {name}. {problem}, such as {example}.") from None


def _assignments(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, float]:
    values = {}
    for assignment in given:
        typed, equals, text = assignment.partition("=")
        if not equals:
            raise click.UsageError(f"{assignment!r} has no value: write NAME=VALUE, such as inbox_depth=500.")
        values[_known(typed)] = _value(_known(typed), text)
    return values


def _names(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
    return [name for name in _DEFAULTS if name.startswith(typed)]


def _show(now: Limits, names: Iterable[str]) -> None:
    pairs = [(name, _written(name, getattr(now, name)), _written(name, _DEFAULTS[name])) for name in names]
    rows = [(name, value, "" if value == default else default) for name, value, default in pairs]
    table(now, ("limit", "value", "changed from" if any(row[2] for row in rows) else ""), rows, empty="")


@click.group(cls=Listing)
def limits() -> None:
    """Show and change the tenant's limits."""


@limits.command("list")
@as_either
async def list_limits(client: Client) -> None:
    """Show every limit."""
    _show(await client.call(GET_LIMITS, Query()), _DEFAULTS)


@limits.command("set")
@click.argument(
    "values", metavar="NAME=VALUE...", nargs=-1, required=True, callback=_assignments, shell_complete=_names
)
@as_operator
async def set_limits(operator: Operator, values: dict[str, float]) -> None:
    """Change limits, such as inbox_depth=500 hold_ttl_s=2h text_bytes=64KiB."""
    _show(await operator.set_limits(**values), values)


@limits.command()
@click.argument("names", nargs=-1, required=True, shell_complete=_names)
@as_operator
async def reset(operator: Operator, names: tuple[str, ...]) -> None:
    """Put limits back to their defaults."""
    values = {name: _DEFAULTS[name] for name in map(_known, names)}
    _show(await operator.set_limits(**values), values)
