"""The inbound decision: may this sender's message enter this recipient's inbox?"""

from datetime import datetime
from typing import Protocol

from msgspec import Struct

from peergate.rules.settings import STRICTNESS, isolation, switched_off
from peergate.wire.decision import Decision, Outcome, accept, hold, refuse
from peergate.wire.ops.identity import PermissionMode
from peergate.wire.ops.settings import Mode, Pair, Settings

_OUTCOMES = {Mode.ACCEPT: Outcome.ACCEPTED, Mode.HOLD: Outcome.HELD, Mode.REFUSE: Outcome.REFUSED}
_SAME_MODE = accept("same_mode", "default.permission_mode", "Both agents run in the same permission mode.")


class Party(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def permission_mode(self) -> PermissionMode: ...
    @property
    def reported_mode(self) -> PermissionMode | None: ...
    @property
    def host(self) -> str | None: ...


class Facts(Struct, frozen=True, kw_only=True):
    sender: Party
    recipient: Party
    sender_settings: Settings
    recipient_settings: Settings
    tenant_settings: Settings
    pair: Pair | None


def may_send(sender: Settings, tenant: Settings) -> Decision | None:
    if rule := switched_off("may_send", sender, tenant):
        return refuse("sending_off", rule, "Sending is switched off for this agent.")
    return None


def decide(facts: Facts, now: datetime) -> Decision:
    """The first step that applies decides. Limits are counted apart, in `rules.limits`."""
    if refusal := may_send(facts.sender_settings, facts.tenant_settings):
        return refusal
    if facts.sender.name == facts.recipient.name:
        return refuse("self_send", "recipient", "An agent cannot send to itself.")
    decision = _tightened(_operators_mode(facts) or _by_permission_modes(facts), facts)
    if decision.outcome is Outcome.ACCEPTED:
        decision = _isolated(facts) or decision
    # An allowance is a standing release: it overrides a hold from any source, and never a refusal.
    pair = facts.pair
    if pair and pair.allowed_until and now < pair.allowed_until and decision.held:
        return accept("pair_allowed", "operator.allowance", f"{pair.allowed_by} allowed this pair for a time.")
    return decision


def _set_by(mode: Mode, rule: str, whose: str) -> Decision:
    return Decision(outcome=_OUTCOMES[mode], reason=f"inbound_{mode}", rule=rule, detail=f"{whose} says {mode}.")


def _operators_mode(facts: Facts) -> Decision | None:
    if facts.pair and facts.pair.operator:
        return _set_by(facts.pair.operator, "operator.pair", "An operator's setting for this pair")
    if mode := facts.recipient_settings.operator.inbound:
        return _set_by(mode, "operator.agent", f"An operator's setting for {facts.recipient.name}")
    if mode := facts.tenant_settings.operator.inbound:
        return _set_by(mode, "operator.tenant", "An operator's setting for the tenant")
    return None


def _by_permission_modes(facts: Facts) -> Decision:
    sender, recipient = facts.sender, facts.recipient
    for party in (sender, recipient):
        if party.reported_mode and party.reported_mode is not party.permission_mode:
            detail = f"{party.name} is registered as {party.permission_mode} but reports {party.reported_mode}."
            return hold("mode_misreported", "default.permission_mode", detail)
    if sender.permission_mode is recipient.permission_mode:
        return _SAME_MODE
    detail = f"{sender.name} runs in {sender.permission_mode} mode and {recipient.name} in {recipient.permission_mode}."
    return hold("mode_mismatch", "default.permission_mode", detail)


def _tightened(decision: Decision, facts: Facts) -> Decision:
    settings = facts.recipient_settings
    own_pair = facts.pair.own if facts.pair else None
    if not (own_pair or settings.own.inbound or settings.project.inbound):
        return decision
    level = 2 if decision.refused else 1 if decision.held else 0
    for mode, rule, whose in (
        (own_pair, "own.pair", "own setting for this sender"),
        (settings.own.inbound, "own.agent", "own setting"),
        (settings.project.inbound, "project", "project file"),
    ):
        if mode and STRICTNESS[mode] > level:
            level, decision = STRICTNESS[mode], _set_by(mode, rule, f"{facts.recipient.name}'s {whose}")
    return decision


def _isolated(facts: Facts) -> Decision | None:
    host = facts.sender.host
    if host is not None and host == facts.recipient.host:
        return None
    rule = isolation(facts.tenant_settings) or isolation(facts.recipient_settings) or isolation(facts.sender_settings)
    if rule is None:
        return None
    return hold("host_isolation", rule, "Host isolation is on, and the two agents are not known to share a host.")
