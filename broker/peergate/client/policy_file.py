"""The `[policy]` table of a `peergate.toml`."""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from msgspec import ValidationError, convert

from peergate.client import project
from peergate.client.project import BadProjectFile
from peergate.rules.policy import BadPolicy, ReadyPolicy
from peergate.wire.ops.policy import Policy, Rule, Tool, Verifications

_PLACE = re.compile(r"(.*?)(?: - at (?:`key` in )?`\$\.?([^`]*)`)?", re.DOTALL)
_UNKNOWN = re.compile(r"unknown field `([^`]*)`")
_RULE_HEADER = re.compile(r"\s*\[\[\s*policy\s*\.\s*rules\s*\]\]")
_FIELDS = {"": Policy, "rules": Rule, "tools": Tool, "verifications": Verifications}


def load(path: Path) -> Policy:
    """The file's policy, fully checked. An error names the line and the key."""
    table = project.read(path).get("policy")
    if table is None:
        hint = "To return to the default policy, give it an empty [policy] table."
        raise BadProjectFile(f"{path} has no [policy] table", hint=hint)
    try:
        _check_tools(table)
        policy = convert(table, Policy)
        ReadyPolicy(policy)
    except (ValidationError, BadPolicy) as error:
        raise _located(path, str(error)) from None
    return policy


def _check_tools(table: Any) -> None:
    """msgspec does not say under which key of a table a bad value is."""
    tools = table.get("tools") if isinstance(table, dict) else None
    for name, entry in tools.items() if isinstance(tools, dict) else ():
        try:
            convert(entry, str if isinstance(entry, str) else Tool)
        except ValidationError as error:
            raise BadPolicy(_split(str(error))[0], f"tools.{name}") from None


def _split(error: str) -> tuple[str, str]:
    parts = _PLACE.fullmatch(error)
    assert parts
    return parts[1], (parts[2] or "").replace("[...]", "")


def _located(path: Path, error: str) -> BadProjectFile:
    message, place = _split(error)
    hint = None
    if unknown := _UNKNOWN.search(message):
        fields = _FIELDS[re.split(r"[.\[]", place)[0]].__struct_fields__
        close = get_close_matches(unknown[1].lower(), fields, 1)
        hint = f"Did you mean `{close[0]}`?" if close else f"The keys here are {', '.join(fields)}."
        place = f"{place}.{unknown[1]}".lstrip(".")
    elif place.endswith(".effect"):
        hint = 'An effect is "allow", "ask" or "deny".'
    line = _line(path.read_text(encoding="utf-8-sig").split("\n"), place)
    where = f"{path}:{line}" if line else str(path)
    return BadProjectFile(f"{where}: policy{'.' if place else ''}{place}: {message}", hint=hint)


def _line(lines: list[str], place: str) -> int | None:
    """Where a key is written. tomllib keeps no positions, so this knows the usual layout only."""
    start, end, key = 0, len(lines), re.sub(r"\[\d+\]$", "", place.rpartition(".")[2])
    if numbered := re.match(r"rules\[(\d+)\]", place):
        headers = [at for at, line in enumerate(lines) if _RULE_HEADER.match(line)]
        number = int(numbered[1])
        if number >= len(headers):
            return None
        start, end = headers[number], [*headers, end][number + 1]
    written = re.compile(rf"""(^|[\[{{,.])\s*["']?{re.escape(key)}["']?\s*[=\].]""")
    found = [at for at in range(start, end) if key and written.search(lines[at].partition("#")[0])]
    if numbered:
        return (found[0] if found else start) + 1
    return found[0] + 1 if len(found) == 1 else None
