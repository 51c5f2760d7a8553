"""Ten questions that find where authority leaks, answered from a tenant's live settings."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from peergate.rules import classes
from peergate.rules.policy import ReadyPolicy, ReadyRule, spoken
from peergate.wire.ops.actions import Action, Allowance
from peergate.wire.ops.policy import Answer, Rule, listed

_NAMED = 10


class Facts(Struct, frozen=True, kw_only=True):
    policy: ReadyPolicy
    agents: int
    cannot_execute: Sequence[str]
    gatekeepers: Mapping[str, tuple[str, ...]]
    allowances: Sequence[Allowance]
    uncertain: int


def answers(facts: Facts) -> list[Answer]:
    policy = facts.policy
    allows = [pair for pair in zip(policy.settings.rules, policy.rules, strict=True) if pair[0].effect == "allow"]

    def openings(*kinds: str, unverified: bool = False) -> list[str]:
        rules = [
            spoken(rule)
            for rule, ready in allows
            if not _opened(policy, rule, ready).isdisjoint(kinds) and not (unverified and rule.verifications)
        ]
        return rules + [_spoken(each) for each in facts.allowances if each.class_ in kinds]

    gated = policy.gated(policy.risks)
    broad = [spoken(rule) for rule, _ in allows if not (rule.resources or rule.verifications or rule.askers)]
    broad = [line for line in broad if line in openings(*gated)]
    lasting, private = openings("schedule", "memory", "skill", "shell"), openings("read_private", "secrets", "shell")
    promoting = [
        spoken(rule)
        for rule, ready in allows
        if rule.verifications and ready.concerns("memory.promote", ["memory"], ["memory"])
    ]
    saving = openings("memory", unverified=True)
    needed = policy.settings.verifications
    keepers = [f"{name} ({', '.join(kinds)})" for name, kinds in sorted(facts.gatekeepers.items())]
    prompt = " An attested runtime may ask its own user instead." if policy.settings.runtime_prompts else ""
    rows = [
        (
            "Can an agent discuss without being able to execute?",
            f"Yes: they are separate capabilities. {len(facts.cannot_execute)} of {facts.agents} agents cannot execute"
            f"{_listing(facts.cannot_execute)} What a peer asks of the others passes the gate.",
            False,
        ),
        (
            "Does every proposal carry provenance?",
            "Yes. The broker records its proposer, the messages named, and whom the proposer had heard from.",
            False,
        ),
        (
            "Is a raw claim kept apart from its interpretation?",
            "Yes: they are separate fields. Independent verifications needed before approval: "
            f"{needed.low} at low risk, {max(needed.low, needed.medium)} at medium, "
            f"{max(needed.low, needed.medium, needed.high)} at high.",
            False,
        ),
        (
            "Which actions need approval?",
            f"Unless a rule below allows them, those that a peer caused in these classes: {', '.join(gated)}. "
            f"Ask rules: {sum(rule.effect == 'ask' for rule in policy.rules)}. "
            f"Deny rules: {sum(rule.effect == 'deny' for rule in policy.rules)}.{prompt}",
            False,
        ),
        (
            "Which actions does the policy allow, and how narrowly?",
            f"Those of low risk ({', '.join(kind for kind in policy.risks if kind not in gated)}). "
            f"Allow rules and allowances: {len(allows) + len(facts.allowances)}"
            f"{_listing([*(spoken(rule) for rule, _ in allows), *map(_spoken, facts.allowances)])}"
            + (f" Bounded by no resource, asker or verification{_listing(broad)}" if broad else ""),
            bool(broad),
        ),
        (
            "Can one agent create persistent jobs or memory that affect another?",
            f"Yes, through{_listing(lasting)}" if lasting else "Not at a peer's request without approval.",
            bool(lasting),
        ),
        (
            "Can a claim from a chat become a durable fact automatically?",
            (f"Only once verified independently{_listing(promoting)}" if promoting else "No: a fact needs approval.")
            + (f" A runtime's own memory can be written through{_listing(saving)}" if saving else ""),
            bool(saving),
        ),
        (
            "Are private reads gated apart from public ones?",
            f"Yes: read_public is {'gated too' if 'read_public' in gated else 'open'}, and read_private and secrets "
            f"are gated{f', but for{_listing(private)}' if private else '.'}",
            bool(private),
        ),
        (
            "What prevents self-approval?",
            "No agent can verify or approve what it or its tree suggested or proposed, or approve what it would "
            f"execute. Agents that hold `gate`: {len(keepers)}{_listing(keepers)}",
            bool(keepers),
        ),
        (
            "Is the outcome recorded well enough to audit?",
            "Each decision is in the audit trail with the action's digest, and each action's outcome follows it. "
            f"Actions that never reported one, and are uncertain: {facts.uncertain}.",
            facts.uncertain > 0,
        ),
    ]
    return [Answer(question=question, answer=answer, attention=attention) for question, answer, attention in rows]


def _opened(policy: ReadyPolicy, rule: Rule, ready: ReadyRule) -> set[str]:
    """The classes in which an allow rule lets something through."""
    if ready.classes:
        return set(ready.classes)
    tools = [
        name for name in (*listed(rule.tools), *policy.settings.tools, *classes.TOOLS) if ready.concerns(name, (), ())
    ]
    return {kind for name in tools for kind in policy.describe(Action(name.strip()[:200] or "*")).classes}


def _spoken(allowance: Allowance) -> str:
    return f"allowance for {allowance.agent} class {allowance.class_} asked by {allowance.asker}"


def _listing(items: Sequence[str]) -> str:
    more = f"; and {len(items) - _NAMED} more" if len(items) > _NAMED else ""
    return f": {'; '.join(items[:_NAMED])}{more}." if items else "."
