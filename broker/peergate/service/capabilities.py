"""The six things that an agent may be allowed to do. By default it has all but `gate`."""

from msgspec import Struct

from peergate.service.call import Call
from peergate.service.mail import SEND_CHECKS
from peergate.service.members import MEMBERS, Member
from peergate.service.membership import ON_REMOVED
from peergate.store.tables import Table
from peergate.wire.decision import Decision, refuse
from peergate.wire.ops.actions import Capability


class Changed(Struct, frozen=True, kw_only=True, omit_defaults=True):
    agent: str
    without: tuple[Capability, ...] = ()
    gate: tuple[str, ...] = ()


CAPABILITIES = Table("capabilities", Changed)


def lineage(call: Call, member: Member) -> list[Member]:
    """An agent, then its parent, and so on to the top of its tree."""
    line = [member]
    while line[-1].parent and (parent := call[MEMBERS].get(line[-1].parent)):
        line.append(parent)
    return line


def ancestors(call: Call, member: Member) -> list[str]:
    return [each.name for each in lineage(call, member)[1:]] if member.parent else []


def lacks(call: Call, member: Member, capability: Capability) -> Decision | None:
    """The refusal, if this agent or one above it is without the capability."""
    table = call[CAPABILITIES]
    if len(table):
        for each in lineage(call, member):
            if (changed := table.get(each.name)) and capability in changed.without:
                detail = f"An operator has taken `{capability}` from {each.name}."
                return refuse("no_capability", f"capability.{capability}", detail)
    return None


def gates(call: Call, member: Member) -> tuple[str, ...]:
    """The classes of action that this agent may approve. A child inherits none."""
    changed = call[CAPABILITIES].get(member.name)
    return changed.gate if changed else ()


@SEND_CHECKS.add
def _may_discuss(call: Call, sender: Member, _: str) -> Decision | None:
    return lacks(call, sender, "discuss")


@ON_REMOVED.add
def _forget(call: Call, member: Member) -> None:
    call[CAPABILITIES].delete(member.name)
