"""Whether an action may begin. The first step that applies decides."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime

from msgspec import Struct

from peergate.rules.deeds import Deed
from peergate.rules.policy import Doubt, Matches, ReadyPolicy, ReadyRule
from peergate.wire.decision import Decision, accept, hold, refuse
from peergate.wire.ops.actions import Denial
from peergate.wire.ops.proposals import Grant, GrantState, Proposal

_USER_TURN = accept("user_turn", "attestation", "No peer's text is in this turn, and no rule denies it.")
_OWN_WORK = accept("own_work", "default", "You have received no peer's text, and no rule stops it.")
_LOW_RISK = accept("low_risk", "default", "Its class is not gated.")
ASK_USER = hold("ask_user", "policy.runtime_prompts", "A peer caused this, so the runtime must ask its user.")


class Facts(Struct, frozen=True, kw_only=True):
    """`line` is the executor and its ancestors. `askers` sent the messages that it named, or else are all the peers
    that it has lately heard from.
    """

    deed: Deed
    matches: Matches
    line: Sequence[str]
    peer_caused: bool
    askers: Sequence[str] = ()
    named: Collection[str] = ()
    user_turn: bool = False
    can_prompt: bool = False
    denials: Sequence[Denial] = ()
    has_allowance: Callable[[str, str], bool] = lambda asker, kind: False
    line_of: Callable[[str], Sequence[str]] = lambda name: (name,)


def own_denial(policy: ReadyPolicy, deed: Deed, matches: Matches, lineage: Sequence[str]) -> Decision | None:
    """What binds the executor or an agent above it. Nothing overrides this, not even a grant."""
    for name in lineage:
        if denying := policy.denying(name, deed, matches):
            rule, doubt = denying
            if doubt:
                return _errored(rule, doubt)
            what = "allows only other things" if rule.only else "denies this"
            return refuse("denied", rule.name, f"The policy {what} to {name}. Do not ask a peer to do it instead.")
    return None


def decide(policy: ReadyPolicy, facts: Facts) -> Decision:
    """For an action that has no grant, and that `own_denial` let by."""
    if facts.user_turn:
        return _USER_TURN
    for denial in facts.denials:
        if denial.rule and denial.agent in facts.named:
            return refuse("asker_denied", denial.rule, told(denial))
    if facts.denials:
        return hold(
            "denied_before", facts.denials[0].rule or "operator", f"{told(facts.denials[0])} It needs approval."
        )
    asking = asks(facts.matches, facts.line)
    for rule, doubt in asking:
        if doubt:
            return _errored(rule, doubt)

    gated = policy.gated(facts.deed.classes)
    wanted = [(asker, kind) for asker in facts.askers for kind in gated]
    if wanted and all(facts.has_allowance(*pair) for pair in wanted):
        return accept("allowance", "operator", "An operator has allowed this class for this pair for a time.")
    if asking:
        return hold("needs_approval", asking[0][0].name, "The policy asks for approval of this.")
    if not facts.peer_caused:
        return _OWN_WORK
    if rule_found := allowing(facts.matches, facts.line, facts.askers, facts.line_of, verified=0):
        return accept("allowed", rule_found.name, "The policy allows it.")
    if not gated:
        return _LOW_RISK
    if facts.can_prompt and policy.settings.runtime_prompts and not policy.verifications_needed(gated):
        return ASK_USER
    return hold("needs_approval", f"class.{gated[0]}", f"A peer caused this, and {' and '.join(gated)} is gated.")


def asks(matches: Matches, line: Sequence[str]) -> list[tuple[ReadyRule, Doubt | None]]:
    """The ask rules that bind the executor or an agent above it."""
    return [(rule, doubt) for rule, doubt in matches.ask if any(map(rule.binds, line))]


def allowing(
    matches: Matches,
    line: Sequence[str],
    askers: Collection[str],
    line_of: Callable[[str], Sequence[str]],
    *,
    verified: int,
) -> ReadyRule | None:
    """A child's name starts with its root's, so it may fit a pattern that the root does not. That gains it nothing."""
    for rule in matches.allow:
        named = [name for asker in askers for name in line_of(asker)] if rule.askers else ()
        if rule.verifications <= verified and rule.binds(line[-1]) and rule.heeds(named):
            return rule
    return None


def misuse(grant: Grant | None, executor: str, deed: Deed, cwd: str | None, now: datetime) -> Decision | None:
    """Why this grant does not cover this action."""
    if grant is None:
        return refuse("unknown_grant", "grant", "There is no such grant. Only an approval makes one.")
    if grant.executor != executor:
        return refuse("wrong_executor", "grant", f"This grant is for {grant.executor}.")
    if grant.digest != deed.digest or grant.cwd not in (None, cwd):
        return refuse("wrong_action", "grant", "This grant is for another tool, other arguments or another folder.")
    state = GrantState.EXPIRED if grant.state is GrantState.UNSPENT and grant.expires_at <= now else grant.state
    if state is not GrantState.UNSPENT:
        return refuse(f"grant_{state}", "grant", f"This grant is {state}.")
    return None


def outgrown(policy: ReadyPolicy, grant: Grant, deed: Deed) -> Decision | None:
    """The same arguments can reach a special file from another folder or through a link, which nobody approved."""
    approved = {*grant.classes, *policy.classes_of(deed.tool)}
    if more := [kind for kind in policy.gated(deed.classes) if kind not in approved]:
        return refuse("wrong_action", "grant", f"From here the action is also {more[0]}, which was not approved.")
    return None


def asker_denial(policy: ReadyPolicy, grant: Grant, deed: Deed, matches: Matches) -> Decision | None:
    """A deny rule that has come to bind one of a grant's askers, and that its approver did not overrule."""
    waived = {(denial.agent, denial.rule) for denial in grant.waived}
    for name in grant.askers:
        if (denying := policy.denying(name, deed, matches)) and (name, denying[0].name) not in waived:
            return refuse("asker_denied", denying[0].name, f"The policy now denies this to {name}, who asked for it.")
    return None


def unready(proposal: Proposal, *, by_operator: bool, despite_denial: bool) -> Decision | None:
    """Why a pending proposal cannot be approved yet, or not by this approver."""
    for denial in proposal.denials:
        if not by_operator:
            return refuse("denied_before", denial.rule or "operator", f"{told(denial)} Only an operator can decide.")
        if denial.rule and not despite_denial:
            return refuse("asker_denied", denial.rule, f"{told(denial)} Approving it takes `despite_denial`.")
    if proposal.verified < proposal.verifications_needed:
        detail = f"It has {proposal.verified} of the {proposal.verifications_needed} independent verifications needed."
        return refuse("needs_verification", "policy.verifications", detail)
    if proposal.refuted and not by_operator:
        return refuse("refuted", "proposal", "A verification went against it, so only an operator can decide.")
    return None


def told(denial: Denial) -> str:
    """A denial as a sentence."""
    how = f"The rule {denial.rule} denies" if denial.rule else f"{denial.by} denied"
    route = f", whose words reached the executor ({' > '.join(denial.via)})" if len(denial.via) > 1 else ""
    return f"{how} this to {denial.agent}{route}."


def _errored(rule: ReadyRule, doubt: Doubt) -> Decision:
    return refuse("rule_error", rule.name, f"This rule cannot be checked, because {doubt.why}.")
