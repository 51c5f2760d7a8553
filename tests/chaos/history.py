"""What the clients saw. Times are this machine's clock, which the broker shares."""

from dataclasses import dataclass, field

from msgspec import Struct


class Entry(Struct, gc=False):
    """One request and its answer. `about` is the recipient, scope or grant, and `number` the seq, fence or amount."""

    op: str
    id: str
    lane: str
    asked: float
    answered: float
    outcome: str
    reason: str
    about: str | None = None
    number: int | None = None
    key: str | None = None
    until: float | None = None


class Delivery(Struct, gc=False):
    """A message as the SDK handed it to its caller. `intact` is whether its sender and text were the ones sent."""

    id: str
    seq: int
    at: float
    intact: bool


class Audited(Struct, gc=False):
    op: str
    id: str
    to: str | None
    outcome: str
    seq: int | None


@dataclass
class History:
    entries: list[Entry] = field(default_factory=list)
    inboxes: dict[str, list[Delivery]] = field(default_factory=dict)
    budgets: list[tuple[float, int]] = field(default_factory=list)
    """Each budget that the operator set, and when it asked."""
    spent: float = 0
    """The broker's own total at the end."""
    audit: list[Audited] = field(default_factory=list)
    audit_records: int = 0
    broken_chain: str | None = None
    errors: list[str] = field(default_factory=list)
    """Calls that raised, and processes that ended by themselves."""

    def of(self, op, outcome=None):
        return [entry for entry in self.entries if entry.op == op and outcome in (None, entry.outcome)]
