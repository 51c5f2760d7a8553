"""Which runtimes have lately reported live hooks."""

from msgspec.structs import replace

from peergate.service.call import Call
from peergate.service.members import Member
from peergate.store.tables import Table
from peergate.wire.ops.attestation import Attestation

ATTESTATIONS = Table("attestations", Attestation, indexes={"agent": lambda row: row.agent})
"""A runtime that has gone quiet may still hold its token, so its row stays until it is forgotten or revoked."""


def attested(call: Call, agent: Member, hook: str | None = None, runtime: str | None = None) -> bool:
    """Whether the agent has a fresh attestation with this hook live, or with any. A child's is never its parent's."""
    return any(
        _fresh(call, row) and (hook in row.hooks if hook else row.hooks) and runtime in (None, row.runtime)
        for row in call[ATTESTATIONS].where("agent", agent.name).values()
    )


def adapters(call: Call) -> list[Attestation]:
    """Every runtime, by agent, with `fresh` filled in."""
    rows = sorted(call[ATTESTATIONS].values(), key=lambda row: (row.agent, row.runtime))
    return [replace(row, fresh=_fresh(call, row)) for row in rows]


def _fresh(call: Call, row: Attestation) -> bool:
    return row.expires_at is not None and call.now < row.expires_at
