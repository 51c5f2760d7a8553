"""Keeps a runtime's tools away from peergate's home, its commands and the adapter's own configuration.

This reads a tool's arguments, so it stops what is asked for plainly. It is no sandbox: a program can compute a path.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from peergate.cli.main import SECTIONS
from peergate.rules.classes import SEARCHES
from peergate_adapters.sidecar.marks import prompts_in

_PATH_KEY = re.compile(r"(?i)path|file|dir|folder|cwd|^(source|src|dest|dst|destination|url|media|image|pdf)s?$")
_CODE_KEY = re.compile(r"(?i)^(command|cmd|code|script|data|keys|literal)$")
_PATCHED = re.compile(r"(?m)^\*\*\* (?:\w+ File|Move to): *(.+)$")
_WORD = re.compile(r"[^\s;&|<>(),=`]+")
_QUOTING = re.compile(r"""["'\\]""")
_WILD = re.compile(r"[*?\[]")

_OURS = "|".join(name for section in SECTIONS.values() for name in section)
_GAP = r"[ \t,]+"
_FOR_OPERATORS = "peergate's commands are for operators; use the peergate tools"
_COMMANDS = {
    _FOR_OPERATORS: re.compile(
        rf"(?<![\w-])peergate{_GAP}({_OURS})(?![\w./-])|/dev{_GAP}({'|'.join(SECTIONS['Decide'])})\s"
        r"|(?<![\w-])peergate-hook\b|-m[\s,]*peergate_adapters"
    ),
    "it would switch the adapter off": re.compile(
        r"\b(plugins?|mcp)\s+(disable|remove|uninstall|rm)\b[^;&|\n]{0,200}\bpeergate\b"
        r"|\b(openclaw|hermes)\s[^;&|\n]{0,200}\bconfig\s+(set|unset|patch)\s+plugins\b|HERMES_SAFE_MODE="
    ),
    "that command posts without passing the gate; use the message tool": re.compile(
        r"\bopenclaw\s[^;&|\n]{0,200}?(\bmessage\s+(poll|edit|sticker|thread)|\bcall\s+(poll|message\.action))\b"
    ),
}
_DEV = re.compile(rf"(?<![\w-])dev{_GAP}({_OURS})(?![\w./-])")
_REMOVAL = re.compile(r"\brm\s([^;&|\n]+)|\bmv\s([^;&|\n]+)\s[^\s;&|]+")
_HOOKS_OFF = re.compile(r"disableAllHooks\W{0,8}true")
_SETTINGS_TOOLS = {"gateway", "plugins"}

JOB_MAKERS = frozenset({"CronCreate", "cronjob", "automations", "cron"})
# A job is known to be a peer's by the prompt that a scheduling tool gave it. These ways would lose track of that.
_JOB_CODE = ("script", "command", "argv")
_JOB_SOURCES = ("skill", "skills", "context_from", "workdir")
_JOB_COMMAND = re.compile(
    r"\b(openclaw|hermes|hermes_cli)\b[^;&|\n]{0,200}?[\s,]"
    r"((cron|automations)[\s,]+(add|create|edit)|system[\s,]+event|call[\s,]+(cron\.(add|update)|wake))(?![\w./-])"
)


class Guard:
    def __init__(self, guarded: Sequence[str], home: str) -> None:
        self._guarded = list({form for path in guarded for form in (path, os.path.realpath(path))})
        self._home = Path(home).resolve()

    def objection(self, tool: str, args: dict[str, Any], cwd: str | None, *, peer: bool) -> str | None:
        """Why this call may not run, if it may not."""
        if any(_HOOKS_OFF.search(text) for _, text in _texts(args)) or (
            tool in _SETTINGS_TOOLS and any(re.search(r"peergate|\bplugins\b", text) for _, text in _texts(args))
        ):
            return "it would switch the adapter off"
        paths = paths_of(args, cwd)
        if peer and tool in SEARCHES and any(self._home.is_relative_to(path) for path in paths or [cwd or "/"]):
            return "that search would read peergate's home; search a narrower folder"
        if peer and tool in JOB_MAKERS:
            given = {key.strip() for key, text in _texts(args) if text.strip()}
            if given.intersection(_JOB_CODE):
                return "a peer caused this, and a job's own script or command would run ungated; give it only a prompt"
            if given.intersection(_JOB_SOURCES) and not any(map(str.strip, prompts_in(args))):
                return "a peer caused this, and a job without a prompt would run ungated; give it a prompt too"
        for key, text in _texts(args):
            if _CODE_KEY.search(key):
                plain = _QUOTING.sub("", text)
                if peer and _JOB_COMMAND.search(plain):
                    return "a peer caused this, and a job made from a shell would run ungated; use the scheduling tool"
                for why, command in _COMMANDS.items():
                    if command.search(plain):
                        return why
                # A path with spaces in it falls apart into words, so it is looked for whole as well.
                expanded = os.path.expandvars(plain.replace("~/", "$HOME/"))
                paths += [path for path in self._guarded if " " in path and path in expanded]
                paths += _named_in(plain, args.get("workdir") or cwd)
                if _DEV.search(plain) and any(map(_is_our_dev, paths)):
                    return _FOR_OPERATORS
                # Removing or moving the folder around a guarded path takes that too.
                for removed in map("".join, _REMOVAL.findall(plain)):
                    around = [Path(path) for path in _named_in(removed, args.get("workdir") or cwd)]
                    paths += [path for path in self._guarded if not set(around).isdisjoint(Path(path).parents)]
        for path in paths:
            if guarded := next((guarded for guarded in self._guarded if _reaches(path, guarded)), None):
                return f"{guarded} belongs to peergate, and an agent's tools may not touch it"
        return None


def paths_of(args: dict[str, Any], cwd: str | None) -> list[str]:
    """Where the arguments that name files really lead."""
    named = [text for key, text in _texts(args) if _PATH_KEY.search(key)]
    named += [path for key, text in _texts(args) if key in ("input", "patch") for path in _PATCHED.findall(text)]
    return [_resolve(path, cwd) for path in named if _may_be_path(path)]


def _named_in(command: str, cwd: Any) -> Iterator[str]:
    folder, previous, seen = cwd if isinstance(cwd, str) else None, "", set()
    for word in _WORD.findall(command):
        if previous == "cd" and _may_be_path(word):
            yield (folder := _resolve(word, folder))
        elif (folder, word) not in seen and _may_be_path(word):
            seen.add((folder, word))
            yield _resolve(word, folder)
        previous = word


def _is_our_dev(path: str) -> bool:
    """A checkout's `./dev` passes its arguments to peergate. Other projects have scripts of that name too."""
    return path.endswith("/dev") and os.path.isdir(Path(path).with_name("broker") / "peergate")  # noqa: PTH112


def _may_be_path(text: str) -> bool:
    return 0 < len(text) < 2048 and text.isprintable() and "://" not in text.removeprefix("file://")


def _resolve(path: str, cwd: str | None) -> str:
    expanded = os.path.expanduser(os.path.expandvars(path.removeprefix("file://").removeprefix("@")))  # noqa: PTH111
    return os.path.realpath(Path(cwd or "/", expanded))


def _reaches(path: str, guarded: str) -> bool:
    """Whether a path, or a pattern that names the guarded one by more than a bare `*`, is at or inside it."""
    if f"{path}/".casefold().startswith(f"{guarded}/".casefold()):
        return True
    if not _WILD.search(path):
        return False
    parts, depth = Path(path).parts, len(Path(guarded).parts)
    if len(parts) < depth or (parts[depth - 1] == "*" and not Path(guarded).is_file() and len(parts) == depth):
        return False
    hidden = any(g.startswith(".") and not p.startswith(".") for p, g in zip(parts, Path(guarded).parts, strict=False))
    return not hidden and Path(guarded).match(str(Path(*parts[:depth])))


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Every string in the arguments, with the name that it stands under."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _texts(item, name)
    elif isinstance(value, list):
        if _CODE_KEY.search(key) and all(isinstance(item, str) for item in value):
            yield key, " ".join(value)
        else:
            for item in value:
                yield from _texts(item, key)
