"""An action as the rules see it: its digest, its classes and its resources."""

import re
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Any

from msgspec import Struct, json

from peergate.rules import classes as built_in
from peergate.rules.resources import Kind, Resource, glob, is_public, paths, pattern, resource, unknown, urls
from peergate.wire.ops.actions import Action
from peergate.wire.ops.policy import Tool, listed

# Matching holds up the whole tenant, so what one action can ask of it is bounded. Work is counted in path segments.
_MOST, _MOST_HINTS = 200, 4000
_WORK = 20_000
_TEXT_LENGTH = 64 * 1024
_PLAIN_NAME = re.compile(r"\w[\w.:/@-]{0,199}", re.ASCII)
_PATCHED = re.compile(r"^[ \t]*\*\*\* ?(?:(?:Add|Update|Delete|Move) File|Move to): ?(.*)$", re.MULTILINE)
_WORD = re.compile(r"""[^\s;&|<>()`='"]+""")
_STEP = re.compile(r"[^;&|()`\n]+")

_canonical = json.Encoder(order="deterministic").encode


class Deed(Struct, frozen=True, kw_only=True):
    tool: str
    digest: str
    classes: tuple[str, ...]
    resources: tuple[Resource, ...]
    hints: tuple[Resource, ...] = ()
    """The steps of a shell command and the files that it seems to name. These can deny, and never allow."""

    hinted: str = ""
    """The hints' folded texts in one, to rule a pattern out quickly."""

    @property
    def label(self) -> str:
        """The tool's name, if it is plain enough for the audit trail, which keeps no peer's prose."""
        return self.tool if _PLAIN_NAME.fullmatch(self.tool) else "(other)"

    @property
    def marks(self) -> tuple[str, ...]:
        """What a person's denial is filed under, so that the same thing done with another tool is recognised."""
        kinds = [kind for kind in self.classes if kind != "unknown"] or [self.tool]
        known = [found.folded for found in self.resources if found.kind in (Kind.PATH, Kind.URL, Kind.COMMAND)]
        return (self.digest, *(sha256(f"{kind} {text}".encode()).hexdigest()[:32] for kind in kinds for text in known))


def digest(action: Action) -> str:
    """The same for the same JSON value, whatever its key order, spacing or way of writing a number."""
    return sha256(_canonical([action.tool, _whole_numbers(action.args)])).hexdigest()


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def describe(action: Action, tool: Tool, resolved: Sequence[str] = ()) -> Deed:
    kinds = list(listed(tool.classes))
    found = _bounded(_resources(action, tool, "write" in kinds))
    commands = [each.text for each in found if each.kind is Kind.COMMAND]
    hints = _bounded((hint for command in commands for hint in _hints(command, action.cwd)), _MOST_HINTS)
    really = _bounded(each for path in resolved for each in paths(path, action.cwd))
    # The caller's own account of where its paths lead can add to what is checked, but cannot stand in for it.
    found, hints = (_bounded(found + really), hints) if found else (found, hints + really)
    if "read_public" in kinds and not all(is_public(each) for each in found if each.kind is not Kind.NAME):
        kinds[kinds.index("read_public")] = "read_private"
    for each in found + hints:
        if each.kind is Kind.PATH:
            if built_in.SECRET_FILES.search(each.folded):
                kinds.append("secrets")
            if "write" in kinds:
                kinds += [kind for kind, form in built_in.WRITTEN_FILES.items() if form.search(each.folded)]
        elif each.kind is Kind.COMMAND:
            kinds += [kind for kind, form in built_in.COMMANDS.items() if form.search(each.folded)]
        elif "shell" in kinds and each.kind is Kind.UNKNOWN:
            kinds += built_in.COMMANDS
    if isinstance(action.args, dict) and (action.args.get("run_in_background") or action.args.get("background")):
        kinds.append("schedule")
    return Deed(
        tool=action.tool,
        digest=digest(action),
        classes=tuple(dict.fromkeys(kinds)),
        resources=found,
        hints=hints,
        hinted="\n".join([each.folded for each in hints]),
    )


def within(deed: Deed, patterns: Iterable[str]) -> bool:
    """Whether the action names resources, and each of them is certainly under one of the patterns."""
    compiled = [pattern(text) for text in patterns]
    return bool(deed.resources) and all(any(each.covers(found) for each in compiled) for found in deed.resources)


def has_tool(tools: Sequence[str] | None, tool: str) -> bool:
    """`tools` may hold wildcards. None is no ceiling."""
    return tools is None or tool in tools or any(glob(each)(tool) for each in tools if "*" in each)


def _bounded(found: Iterable[Resource], most: int = _MOST) -> tuple[Resource, ...]:
    distinct: dict[Resource, None] = {}
    work = 0
    for each in found:
        work += 1 + each.text.count("/") + len(each.text) // 64
        if work > _WORK or (len(distinct) == most and each not in distinct):
            return (*distinct, unknown("the action names too many resources"))
        distinct[each] = None
    return tuple(distinct)


def _resources(action: Action, tool: Tool, writes: bool) -> Iterator[Resource]:
    args = action.args
    if not isinstance(args, dict):
        yield unknown("the arguments have no names")
        return
    declared = tool.paths or tool.urls or tool.commands or tool.names
    for kind, usual in built_in.USUAL_ARGUMENTS.items():
        if writes and kind == "paths":
            usual += built_in.MOVE_ARGUMENTS
        for name in listed(getattr(tool, kind)) if declared else usual:
            value = args.get(name)
            if value is not None:
                for item in value if isinstance(value, list) and kind != "commands" else [value]:
                    yield from _read(kind, item, action.cwd)
            elif declared:
                yield unknown(f"the argument `{name}` is missing")
    if action.tool in built_in.SEARCHES:
        if args.get("path") is None:
            yield from paths(".", action.cwd)
        files = args.get("pattern" if action.tool == "Glob" else "glob")
        if isinstance(files, str) and (files.startswith(("/", "~")) or ".." in files):
            yield unknown("a search's pattern leads outside its folder")
    elif action.tool in ("apply_patch", "patch") and isinstance(patch := args.get("input") or args.get("patch"), str):
        for header in _PATCHED.finditer(patch):
            for path in header[1].split("->"):
                yield from paths(path.strip(), action.cwd)


def _read(kind: str, value: object, cwd: str | None) -> Iterator[Resource]:
    if isinstance(value, str) and len(value) > _TEXT_LENGTH:
        yield unknown(f"a command or name is over {_TEXT_LENGTH:,} characters")
    elif kind == "names" and isinstance(value, str | int):
        yield resource(Kind.NAME, str(value).strip())
    elif not isinstance(value, str):
        yield unknown("an argument that should name a resource is not text")
    elif kind == "paths":
        yield from paths(value, cwd)
    elif kind == "urls":
        yield from urls(value)
    else:
        yield resource(Kind.COMMAND, value.strip())


def _hints(command: str, cwd: str | None) -> Iterator[Resource]:
    for step in _STEP.finditer(command):
        if words := step[0].split():
            yield resource(Kind.COMMAND, " ".join(words))
    for word in dict.fromkeys(_WORD.findall(command)):
        if "://" in word:
            yield from (found for found in urls(word) if found.kind is not Kind.UNKNOWN)
        elif ("/" in word or "." in word) and word.strip("./"):
            # Where the folder is not known, the end of the path can still match.
            relative = word[0] != "/" and (not cwd or word[0] in "~$")
            yield from (each for each in paths(f"/?/{word}" if relative else word, cwd) if each.kind is Kind.PATH)
