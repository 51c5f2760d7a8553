"""Which runtimes have lately reported live hooks."""

from msgspec.structs import replace

from peergate.service.call import Call
from peergate.service.members import Member
from peergate.store.tables import Table
from peergate.wire.ops.attestation import Attestation

ATTESTATIONS = Table(
    "attestations", Attestation, indexes={"agent": lambda row: row.agent, "surfaces": lambda row: (row.surfaces,)}
)
"""A runtime that has gone quiet may still hold its token, so its row stays until it is forgotten or revoked."""


def attested(call: Call, agent: Member, hook: str | None = None, runtime: str | None = None) -> bool:
    """Whether the agent has a fresh attestation with this hook live, or with any. A child's is never its parent's."""
    return any(
        _fresh(call, row) and (hook in row.hooks if hook else row.hooks) and runtime in (None, row.runtime)
        for row in call[ATTESTATIONS].where("agent", agent.name).values()
    )


def as_it_stands(call: Call, row: Attestation) -> Attestation:
    """With `fresh` filled in."""
    return replace(row, fresh=_fresh(call, row))


def _fresh(call: Call, row: Attestation) -> bool:
    return row.expires_at is not None and call.now < row.expires_at
