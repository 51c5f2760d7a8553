"""The stored settings, and the inbound decision made from them."""

from peergate.rules import inbound
from peergate.rules.settings import switched_off
from peergate.service.call import Call
from peergate.service.members import MEMBERS, Member
from peergate.store.state import Slot, State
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
_PAIRS_REMEMBERED = 50_000


class _Remembered:
    """The rules' answers, kept until any row of a table that they are made from changes."""

    def __init__(self, state: State) -> None:
        self.pairs: dict[tuple[str, str], Decision] = {}
        for rows in (state[MEMBERS], state[SETTINGS], state[PAIRS]):
            rows.watch(self._forget)

    def _forget(self, *_: object) -> None:
        self.pairs.clear()


_REMEMBERED = Slot(_Remembered)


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


def sending_refusal(call: Call, sender: Member) -> Decision | None:
    return inbound.may_send(settings_of(call, sender.name), settings_of(call, EVERYONE))


def inbound_decision(call: Call, sender: Member, recipient: Member) -> Decision:
    """What the settings say about this pair. Limits and other features' checks are added in `mail.judge`."""
    remembered = call[_REMEMBERED].pairs
    if decision := remembered.get((sender.name, recipient.name)):
        return decision
    facts = inbound.Facts(
        sender=sender,
        recipient=recipient,
        sender_settings=settings_of(call, sender.name),
        recipient_settings=settings_of(call, recipient.name),
        tenant_settings=settings_of(call, EVERYONE),
        pair=call[PAIRS].get(pair_key(recipient.name, sender.name)),
    )
    decision = inbound.decide(facts, call.now)
    # An allowance is the one fact that changes with the time alone.
    if not (facts.pair and facts.pair.allowed_until):
        if len(remembered) >= _PAIRS_REMEMBERED:
            remembered.clear()
        remembered[sender.name, recipient.name] = decision
    return decision
