"""The records of who may call: agents, operators, void credentials and tenants."""

import secrets
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from peergate.bus.authority import Authority
from peergate.store.tables import Table
from peergate.wire.ops.identity import PermissionMode

Kind = Literal["agent", "operator"]


class Member(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An agent or an operator. The two share one set of names."""

    name: str
    uid: str
    """Differs each time a name is added. Key by this whatever a re-added name must not inherit."""
    role: Kind
    serial: str
    added_at: datetime
    permission_mode: PermissionMode = PermissionMode.PROMPTING
    reported_mode: PermissionMode | None = None
    host: str | None = None
    tools: tuple[str, ...] | None = None
    budget: float | None = None
    parent: str | None = None
    root: str | None = None
    """For a delegated agent, the top of its tree. Its messages count against that agent's limits."""
    expires_at: datetime | None = None


class Void(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A revoked or suspended credential, whose public key starts the row's key. It is forgotten at `expires_at`."""

    name: str
    issued: int
    expires_at: datetime | None = None


class Founding(Struct, frozen=True, kw_only=True):
    """How a tenant began: `serial` is that of its first operator's credential."""

    name: str
    serial: str


MEMBERS = Table("members", Member, indexes={"role": lambda member: member.role})
VOID = Table("void", Void, indexes={"name": lambda void: void.name}, due=lambda void: void.expires_at)
TENANTS = Table("tenants", Founding)
"""Used in the tenant `main` only, where it lists every tenant, `main` included."""

BROKER = Member(name="(broker)", uid="(broker)", role="operator", serial="", added_at=datetime.fromtimestamp(0, UTC))
"""The caller of whatever the broker does by itself."""


def new_serial(now: datetime) -> str:
    return f"{int(now.timestamp())}-{secrets.token_hex(8)}"


def issued(serial: str) -> int:
    return int(serial.partition("-")[0])


def creds_text(
    authority: Authority, tenant: str, name: str, role: Kind, serial: str, expires_at: datetime | None = None
) -> str:
    """The same arguments always give the same file."""
    expires = int(expires_at.timestamp()) + 1 if expires_at else None
    return authority.member(tenant, name, role, serial, issued=issued(serial), expires=expires).text()
