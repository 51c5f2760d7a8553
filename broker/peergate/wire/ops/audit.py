"""The audit trail and the broker's status."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct

from peergate.wire.names import Name, normalise, parse_name
from peergate.wire.operation import Operation, Query, Reply, Role
from peergate.wire.ops.messages import Seq


class AuditRecord(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """One decision or change. It holds digests, never bodies. `seq` and `hash` are set as it joins the chain."""

    seq: int
    at: datetime
    actor: str
    op: str
    outcome: str
    reason: str | None = None
    rule: str | None = None
    detail: str | None = None
    id: str | None = None
    sender: str | None = None
    to: str | None = None
    ref: str | None = None
    inbox_seq: int | None = None
    digest: str | None = None
    facts: dict[str, Any] | None = None
    trace_id: str | None = None
    hash: str = ""


class ReadAudit(Query, frozen=True, kw_only=True):
    """With `after`, read forwards from it. Otherwise read the newest records, below `before` if that is given."""

    after: Seq | None = None
    before: Seq | None = None
    limit: Annotated[int, Meta(ge=1, le=5000)] = 100
    about: Annotated[str, Meta(min_length=1, max_length=300, description="The start of an `id` or `ref`.")] | None = (
        None
    )
    agent: Annotated[Name, Meta(description="The actor, sender or recipient.")] | None = None
    op: Annotated[str, Meta(max_length=64, description="The start of an operation's name.")] | None = None
    outcome: Annotated[str, Meta(max_length=16)] | None = None

    def __post_init__(self) -> None:
        normalise(self, "agent", parse_name)


class AuditPage(Reply, frozen=True, kw_only=True):
    """`records` are oldest first. A search may stop early: while `cursor` is set, pass it as `after` or `before`."""

    records: list[AuditRecord]
    head_seq: int
    head_hash: str
    cursor: int | None = None


class Checkpoint(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The broker's word that record `seq` had this `hash`. `key` and `signature` are Ed25519, in hex."""

    tenant: str
    seq: int
    hash: str
    at: datetime
    key: str
    signature: str


class ListCheckpoints(Query, frozen=True, kw_only=True):
    """Without `cursor`, only `head` is given. Start at 0 to list the stored checkpoints too."""

    cursor: Seq | None = None


class Checkpoints(Reply, frozen=True, kw_only=True):
    """`head` is signed for this reply. While `cursor` is set, pass it on for more."""

    head: Checkpoint
    checkpoints: list[Checkpoint]
    cursor: int | None = None


class CheckUnread(Query, frozen=True, kw_only=True):
    agent: Name
    seqs: Annotated[list[Seq], Meta(max_length=10_000)]

    def __post_init__(self) -> None:
        normalise(self, "agent", parse_name)


class Unread(Reply, frozen=True, kw_only=True):
    unread: list[int]


class Status(Reply, frozen=True, kw_only=True):
    tenant: str
    version: str
    serving_since: datetime
    agents: int
    operators: int
    unread: int
    holds: int
    audit_records: int
    oldest_hold_at: datetime | None = None


READ_AUDIT = Operation("audit.read", ReadAudit, AuditPage, Role.OPERATOR, "Read or search the audit trail.")
CHECKPOINTS = Operation(
    "audit.checkpoints", ListCheckpoints, Checkpoints, Role.OPERATOR, "Sign the trail's head, and list its checkpoints."
)
CHECK_UNREAD = Operation(
    "inbox.check", CheckUnread, Unread, Role.OPERATOR, "Say which of an agent's deliveries are still unacknowledged."
)
STATUS = Operation("broker.status", Query, Status, Role.OPERATOR, "Count what the tenant holds.")
