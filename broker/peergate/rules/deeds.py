"""An action as the rules see it: its digest, its classes and its resources."""

import re
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256

from msgspec import Struct, json

from peergate.rules import classes as built_in
from peergate.rules.resources import (
    Effort,
    Kind,
    Resource,
    TooIntricate,
    glob,
    is_public,
    paths,
    pattern,
    resource,
    unknown,
    urls,
)
from peergate.wire.ops.actions import Action
from peergate.wire.ops.policy import Tool, listed

# Matching holds up the whole tenant, so what one action can ask of it is bounded. Work is counted in path segments.
_MOST, _MOST_HINTS = 200, 4000
_WORK = 20_000
_TEXT_LENGTH = 64 * 1024
_FILE_LIKE = (Kind.PATH, Kind.UNKNOWN)
_CUT_SHORT = unknown("the action names too many resources, or one that is too long")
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
    doubt: str | None = None
    """Why the action may touch more than these."""

    @property
    def label(self) -> str:
        return label(self.tool)

    @property
    def marks(self) -> tuple[str, ...]:
        """What a person's denial is filed under, so that the same thing done with another tool is recognised."""
        kinds = [kind for kind in self.classes if kind != "unknown"] or [self.tool]
        known = [found.folded for found in self.resources if found.kind in (Kind.PATH, Kind.URL, Kind.COMMAND)]
        return (self.digest, *(sha256(f"{kind} {text}".encode()).hexdigest()[:32] for kind in kinds for text in known))


def label(tool: str) -> str:
    """A tool's name if it is plain enough for the audit trail, which keeps no peer's prose, and else a digest of it."""
    return tool if _PLAIN_NAME.fullmatch(tool) else f"(other {sha256(tool.encode()).hexdigest()[:16]})"


def digest(action: Action) -> str:
    """The same for the same JSON value, whatever its key order, spacing or way of writing a number."""
    encoded = _canonical([action.tool, action.args])
    return sha256(_canonical(_with_whole_numbers(encoded)) if b".0" in encoded else encoded).hexdigest()


def _whole_if_it_is(written: str) -> float:
    number = float(written)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


_with_whole_numbers = json.Decoder(float_hook=_whole_if_it_is).decode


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
    writes, runs = "write" in kinds, "shell" in kinds
    files = {"secrets": built_in.SECRET_FILES} | (built_in.WRITTEN_FILES if writes else {})
    doubt = None
    for each in found + hints:
        if each.kind is Kind.UNKNOWN:
            # What was not read may be anything, and what was read only in part may still name a special file.
            doubt = doubt or each.text
            kinds += [*(files if each is _CUT_SHORT else ()), *(built_in.COMMANDS if runs else ())]
        forms = built_in.COMMANDS if each.kind is Kind.COMMAND else files if each.kind in _FILE_LIKE else {}
        kinds += [kind for kind, form in forms.items() if form.search(each.folded)]
    if isinstance(action.args, dict) and (action.args.get("run_in_background") or action.args.get("background")):
        kinds.append("schedule")
    return Deed(
        tool=action.tool,
        digest=digest(action),
        classes=tuple(dict.fromkeys(kinds)),
        resources=found,
        hints=hints,
        hinted="\n".join([each.folded for each in hints]),
        doubt=doubt,
    )


def within(deed: Deed, patterns: Iterable[str]) -> bool:
    """Whether the action names resources, and each of them is certainly under one of the patterns."""
    compiled, effort = [pattern(text) for text in patterns], Effort()
    try:
        covered = all(any(each.covers(found, effort) for each in compiled) for found in deed.resources)
    except TooIntricate:
        return False
    return covered and bool(deed.resources)


def has_tool(tools: Sequence[str] | None, tool: str) -> bool:
    """`tools` may hold wildcards. None is no ceiling."""
    return tools is None or tool in tools or any(glob(each)(tool) for each in tools if "*" in each)


def _bounded(found: Iterable[Resource], most: int = _MOST) -> tuple[Resource, ...]:
    distinct: dict[Resource, None] = {}
    work = 0
    for each in found:
        work += 1 + each.folded.count("/") + len(each.folded) // 16 + each.cost
        if work > _WORK or (len(distinct) == most and each not in distinct):
            return (*distinct, _CUT_SHORT)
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
        yield _CUT_SHORT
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
    for step in dict.fromkeys(_STEP.findall(command)):
        if words := step.split():
            yield resource(Kind.COMMAND, " ".join(words))
    for word in dict.fromkeys(_WORD.findall(command)):
        if "://" in word:
            for found in urls(word):
                yield resource(Kind.NAME, word)._replace(cost=found.cost) if found.kind is Kind.UNKNOWN else found
        elif ("/" in word or "." in word) and word.strip("./"):
            # Where the folder is not known, the end of the path can still match.
            relative = word[0] != "/" and (not cwd or word[0] in "~$")
            yield from (each for each in paths(f"/?/{word}" if relative else word, cwd) if each.kind is Kind.PATH)
