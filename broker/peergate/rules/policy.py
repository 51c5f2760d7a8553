"""A policy, checked and made ready to match."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple

from msgspec import json, to_builtins

from peergate.rules import classes
from peergate.rules.deeds import Deed, describe
from peergate.rules.resources import Effort, Kind, Resource, TooIntricate, glob, pattern
from peergate.wire.errors import InvalidRequest, quote
from peergate.wire.names import parse_name
from peergate.wire.ops.actions import Action
from peergate.wire.ops.policy import Policy, Risk, Rule, Tool, listed

_ORDER: tuple[Risk, ...] = ("low", "medium", "high")


class BadPolicy(InvalidRequest):
    """The message ends with the place of the fault, in the form that msgspec uses."""

    def __init__(self, message: str, place: str) -> None:
        super().__init__(f"{message} - at `$.{place}`")


class Doubt(NamedTuple):
    """A rule cannot tell whether it applies."""

    why: str


class ReadyRule:
    def __init__(self, rule: Rule, number: int, risks: Collection[str]) -> None:
        def each(field: str, parse: Callable[[str], str]) -> list[str]:
            try:
                return [parse(word) for word in listed(getattr(rule, field))]
            except InvalidRequest as error:
                raise BadPolicy(error.message, f"rules[{number}].{field}") from None

        self.effect, self.only, self.verifications = rule.effect, rule.only, rule.verifications
        self.name = f"policy.{rule.name or f'rules[{number}]'}"
        self.agents, self.askers = each("agents", _agent_pattern), each("askers", _agent_pattern)
        self.classes = frozenset(each("classes", lambda word: known_class(word, risks)))
        self.resources = [pattern(text) for text in each("resources", _resource_pattern)]
        self.excepted = [pattern(text) for text in each("except_resources", _resource_pattern)]
        # A rule that restricts ignores a tool's case, so that `bash` is no silent miss for `Bash`.
        self._fold: Callable[[str], str] = str if rule.effect == "allow" else str.casefold
        self._tools = [glob(self._fold(tool)) for tool in each("tools", _tool_pattern)]
        self._agents, self._askers = [*map(glob, self.agents)], [*map(glob, self.askers)]
        _check_sense(rule, f"rules[{number}]")

    def binds(self, agent: str) -> bool:
        return not self._agents or any(matches(agent) for matches in self._agents)

    def heeds(self, askers: Collection[str]) -> bool:
        """Whether every asker is one that the rule names, if it names any."""
        return not self._askers or (bool(askers) and all(any(m(name) for m in self._askers) for name in askers))

    def concerns(self, tool: str, kinds: Collection[str], gated: Collection[str]) -> bool:
        if self._tools and not any(matches(self._fold(tool)) for matches in self._tools):
            return False
        if self.effect == "allow" and self.classes and not self.classes.issuperset(gated):
            return False
        return not self.classes or not self.classes.isdisjoint(kinds)

    def covers(self, deed: Deed, effort: Effort) -> bool:
        """For an allow rule: whether all that the action touches is certainly within it."""
        if (self.resources or self.excepted) and not deed.resources:
            return False
        for found in deed.resources if self.resources else ():
            for each in self.resources:
                if each.covers(found, effort):
                    break
            else:
                return False
        if not self.excepted:
            return True
        named = deed.resources + deed.hints
        effort.spend(2 * len(self.excepted) * len(named))
        return not (deed.doubt or any(each.touches(found, effort) for each in self.excepted for found in named))

    def catches(self, deed: Deed, effort: Effort) -> bool | Doubt:
        """For a deny or ask rule: whether anything that the action may touch is within it."""
        if not self.resources:
            known = (found for found in deed.resources if found.kind is not Kind.UNKNOWN)
            if not (self.excepted and deed.resources) or any(self._not_excepted(found, effort) for found in known):
                return True
        for each in self.resources:
            for found in deed.resources:
                if each.touches(found, effort) and self._not_excepted(found, effort):
                    return True
            if deed.hints and each.needle in deed.hinted:
                hints = [found for found in deed.hints if each.needle in found.folded]
                effort.spend(len(deed.hints) // 4 + 2 * len(hints))
                # A command that merely mentions a folder, as `cd` does, is not taken to reach all within it.
                if any(each.touches(found, effort, False) and self._not_excepted(found, effort) for found in hints):
                    return True
        return Doubt(deed.doubt) if deed.doubt else False

    def _not_excepted(self, found: Resource, effort: Effort) -> bool:
        return not any(each.covers(found, effort) for each in self.excepted)


class Matches(NamedTuple):
    """The rules that apply to an action, whoever the agent is."""

    allow: list[ReadyRule]
    ask: list[tuple[ReadyRule, Doubt | None]]
    deny: list[tuple[ReadyRule, Doubt | None]]


class ReadyPolicy:
    def __init__(self, policy: Policy) -> None:
        self.settings = policy
        self.risks = classes.RISKS | policy.classes
        for kind, risk in policy.classes.items():
            if risk == "low" and classes.RISKS.get(kind, "low") != "low":
                raise BadPolicy(f"{kind} cannot be made low risk: write an allow rule for it", f"classes.{kind}")
        self._tools = {name: self._tool(name, entry) for name, entry in policy.tools.items()}
        wild = sorted((name for name in self._tools if "*" in name), key=len, reverse=True)
        self._tool_patterns = [(glob(name), self._tools[name]) for name in wild]
        self.rules = [ReadyRule(rule, number, self.risks) for number, rule in enumerate(policy.rules)]
        self.confining = [rule for rule in self.rules if rule.only]
        self.outright = {rule for rule in self.rules if rule.effect == "deny" and not (rule.resources or rule.excepted)}
        names: set[str] = set()
        for number, rule in enumerate(self.rules):
            if rule.name in names:
                raise BadPolicy("an earlier rule has this name", f"rules[{number}].name")
            names.add(rule.name)
        self.concerning = lru_cache(maxsize=1024)(self._concerning)

    def describe(self, action: Action, resolved: tuple[str, ...] = ()) -> Deed:
        return describe(action, self._entry(action.tool), resolved)

    def classes_of(self, tool: str) -> tuple[str, ...]:
        """The classes that a tool has before its arguments are looked at."""
        return listed(self._entry(tool).classes)

    def _entry(self, tool: str) -> Tool:
        entry = self._tools.get(tool) or next((each for fits, each in self._tool_patterns if fits(tool)), None)
        return entry or classes.built_in(tool)

    def gated(self, kinds: Iterable[str]) -> list[str]:
        return [kind for kind in kinds if self.risks.get(kind) != "low"]

    def risk(self, kinds: Iterable[str]) -> Risk:
        return max((self.risks.get(kind, "high") for kind in kinds), key=_ORDER.index)

    def verifications_needed(self, kinds: Iterable[str]) -> int:
        """What is asked of a lower risk is asked of a higher one too."""
        levels = _ORDER[: _ORDER.index(self.risk(kinds)) + 1]
        return max(int(getattr(self.settings.verifications, level)) for level in levels)

    def match(self, deed: Deed) -> Matches:
        found, effort = Matches([], [], []), Effort()
        for rule in self.concerning(deed.tool, deed.classes):
            try:
                applies = rule.covers(deed, effort) if rule.effect == "allow" else rule.catches(deed, effort)
            except TooIntricate as error:
                applies = rule.effect != "allow" and Doubt(error.message)
            if applies and rule.effect == "allow":
                found.allow.append(rule)
            elif applies:
                doubt = applies if isinstance(applies, Doubt) else None
                (found.deny if rule.effect == "deny" else found.ask).append((rule, doubt))
        return found

    def denying(self, agent: str, deed: Deed, matches: Matches) -> tuple[ReadyRule, Doubt | None] | None:
        """The deny rule that stops this agent, or the `only` rule that the action falls outside."""
        caught = [each for each in matches.deny if each[0].binds(agent)]
        if caught:
            return min(caught, key=lambda each: each[1] is not None)
        for rule in self.confining:
            if rule.binds(agent) and self.gated(deed.classes):
                named = (each for each in matches.allow + [ask for ask, _ in matches.ask] if each.binds(agent))
                return None if any(each.agents for each in named) else (rule, None)
        return None

    def _concerning(self, tool: str, kinds: tuple[str, ...]) -> list[ReadyRule]:
        gated = self.gated(kinds)
        return [rule for rule in self.rules if rule.concerns(tool, kinds, gated)]

    def _tool(self, name: str, entry: str | Tool) -> Tool:
        tool = Tool(classes=entry) if isinstance(entry, str) else entry
        try:
            if _tool_pattern(name) != name:
                raise InvalidRequest(f"{quote(name)} has a space at an end")
            for kind in listed(tool.classes):
                known_class(kind, self.risks)
        except InvalidRequest as error:
            raise BadPolicy(error.message, f"tools.{name}") from None
        return tool


def known_class(word: str, known: Collection[str]) -> str:
    if word not in known:
        close = get_close_matches(word.lower(), known, 1, 0.5)
        advice = f"did you mean {close[0]}?" if close else f"the classes are {', '.join(known)}"
        raise InvalidRequest(f"there is no class {quote(word)}: {advice}")
    return word


def _agent_pattern(word: str) -> str:
    try:
        parse_name(word.replace("*", "x"))
    except InvalidRequest:
        raise InvalidRequest(f"{quote(word)} is not an agent's name, or a pattern such as 'worker-*'") from None
    return word.strip().lower()


def _tool_pattern(word: str) -> str:
    if not word.strip() or not word.isprintable() or any(mark in word for mark in ",(|"):
        raise InvalidRequest(f"{quote(word)} is not one tool's name: list each apart, and put arguments in `resources`")
    return word.strip()


def _resource_pattern(word: str) -> str:
    if word.startswith(("/", "**", "http")) and re.search(r"[,;] ?(/|\*\*|https?:)|\{.*,.*\}", word):
        raise InvalidRequest(f"{quote(word)} looks like several patterns: list each apart")
    pattern(word)
    return word


def _check_sense(rule: Rule, place: str) -> None:
    if rule.name and rule.name.splitlines() != [rule.name]:
        raise BadPolicy("a rule's name must be one line", f"{place}.name")
    if rule.effect != "allow":
        for field in ("askers", "verifications", "only"):
            if getattr(rule, field):
                raise BadPolicy(f"`{field}` is for allow rules", f"{place}.{field}")
    elif not (rule.classes or any(tool.strip("* ") for tool in listed(rule.tools))):
        raise BadPolicy("an allow rule must name the `classes` or `tools` that it allows", place)
    elif rule.only and not rule.agents:
        raise BadPolicy("`only` needs `agents`", f"{place}.only")


def difference(old: Policy, new: Policy) -> list[str]:
    """A line for each setting or rule that goes (`-`) or comes (`+`). The order of rules has no meaning."""
    before, after = dict.fromkeys(lines(old)), dict.fromkeys(lines(new))
    return [f"- {line}" for line in before if line not in after] + [f"+ {line}" for line in after if line not in before]


def lines(policy: Policy) -> Iterator[str]:
    for key, value in to_builtins(policy).items():
        if key == "rules":
            yield from map(spoken, policy.rules)
        elif isinstance(value, dict):
            yield from (f"{key}.{name} = {json.encode(item).decode()}" for name, item in value.items())
        else:
            yield f"{key} = {json.encode(value).decode()}"


def spoken(rule: Rule) -> str:
    """A rule as a line of text."""
    parts = [f"{rule.name}: {rule.effect}" if rule.name else rule.effect, ", ".join(listed(rule.agents)) or "everyone"]
    labels = {
        "classes": "class",
        "tools": "tool",
        "resources": "on",
        "except_resources": "except",
        "askers": "asked by",
    }
    parts += [
        f"{label} {', '.join(words)}" for field, label in labels.items() if (words := listed(getattr(rule, field)))
    ]
    if rule.verifications:
        parts.append(f"once verified by {rule.verifications}")
    return " ".join(parts) + (", and nothing else" if rule.only else "")
