"""How settings from several sources combine: an operator's most specific one counts, and the rest only tighten."""

from typing import Literal

from peergate.wire.ops.settings import Layer, Mode, Settings

STRICTNESS = {None: 0, Mode.ACCEPT: 0, Mode.HOLD: 1, Mode.REFUSE: 2}


def tighten(current: Layer, asked: Layer) -> Layer:
    """`current` with whatever in `asked` is stricter."""
    return Layer(
        inbound=max(current.inbound, asked.inbound, key=STRICTNESS.__getitem__),
        isolate_hosts=True if asked.isolate_hosts else current.isolate_hosts,
        may_send=False if asked.may_send is False else current.may_send,
        may_list=False if asked.may_list is False else current.may_list,
    )


def switched_off(switch: Literal["may_send", "may_list"], agent: Settings, tenant: Settings) -> str | None:
    """The rule that turns a switch off for an agent, if any does."""
    by_operator = getattr(agent.operator, switch)
    if by_operator is False:
        return f"operator.agent.{switch}"
    if by_operator is None and getattr(tenant.operator, switch) is False:
        return f"operator.tenant.{switch}"
    if getattr(agent.own, switch) is False:
        return f"own.{switch}"
    if getattr(agent.project, switch) is False:
        return f"project.{switch}"
    return None


def isolation(agent: Settings) -> str | None:
    """The rule that asks for host isolation, if any does. No source can cancel another's asking."""
    if agent.operator.isolate_hosts:
        return "operator.isolate_hosts"
    if agent.own.isolate_hosts:
        return "own.isolate_hosts"
    if agent.project.isolate_hosts:
        return "project.isolate_hosts"
    return None
