"""Durations as people type them: `90s`, `1h`, `1h30m`."""

import re

import click

_UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]{1,9})?"
_PART = re.compile(rf"({_NUMBER}) *(ms|[wdhms]) *")
_WHOLE = re.compile(rf"(?:{_PART.pattern})+")


class Duration(click.ParamType[float]):
    """Converts to seconds, always above zero. A bare number is refused, since its unit would be a guess."""

    name = "duration"

    def convert(self, value: str | float, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if not isinstance(value, str):
            return value
        text = value.strip().lower()
        if not _WHOLE.fullmatch(text):
            self.fail(f"{value!r} is not a duration: give a number and a unit, such as 90s, 15m, 1h30m or 2d", param)
        seconds = sum(float(amount) * _UNITS[unit] for amount, unit in _PART.findall(text))
        if not seconds:
            self.fail(f"{value!r} is no time at all: give a duration above zero", param)
        return seconds


DURATION = Duration()


def written(seconds: float) -> str:
    """The reverse of `DURATION`, to the millisecond."""
    left, parts = round(seconds * 1000), []
    for unit in ("d", "h", "m", "s", "ms"):
        amount, left = divmod(left, round(_UNITS[unit] * 1000))
        if amount:
            parts.append(f"{amount}{unit}")
    return "".join(parts) or "0s"
