"""The stored settings, and the inbound decision made from them."""

from peergate.rules import inbound
from peergate.rules.settings import switched_off
from peergate.service.call import Call
from peergate.service.members import Member
from peergate.store.tables import Table
from peergate.wire.decision import Decision
from peergate.wire.names import EVERYONE
from peergate.wire.ops.settings import Pair, Settings

SETTINGS = Table("settings", Settings)
PAIRS = Table(
    "pairs",
    Pair,
    indexes={"agent": lambda pair: pair.agent, "sender": lambda pair: pair.sender},
    due=lambda pair: pair.allowed_until,
)

_NOTHING_SET = Settings(agent="")


def pair_key(agent: str, sender: str) -> str:
    return f"{agent} {sender}"


def settings_of(call: Call, agent: str) -> Settings:
    return call[SETTINGS].get(agent) or _NOTHING_SET


def may_list(call: Call, agent: Member) -> bool:
    """Whether an agent may learn who else exists. A delegated agent may only if all those above it may."""
    if switched_off("may_list", settings_of(call, agent.name), settings_of(call, EVERYONE)):
        return False
    parent = call.find_agent(agent.parent) if agent.parent else None
    return may_list(call, parent) if parent else True


def inbound_decision(call: Call, sender: Member, recipient: Member) -> Decision:
    """What the settings say about this pair. Limits and other features' checks are added in `mail.judge`."""
    settings = call[SETTINGS].get
    facts = inbound.Facts(
        sender=sender,
        recipient=recipient,
        sender_settings=settings(sender.name, _NOTHING_SET),
        recipient_settings=settings(recipient.name, _NOTHING_SET),
        tenant_settings=settings(EVERYONE, _NOTHING_SET),
        pair=call[PAIRS].get(pair_key(recipient.name, sender.name)),
    )
    return inbound.decide(facts, call.now)
