"""The console's tickets and sessions. Each belongs to one credential of one operator, and ends with it."""

from typing import Literal

from msgspec import Struct

from peergate.service.call import Broker
from peergate.service.members import MEMBERS, creds_text
from peergate.store.cold import ColdTable
from peergate.store.database import key

Stage = Literal["ticket", "session"]


class Login(Struct, frozen=True, kw_only=True):
    """Keyed by the digest of its secret."""

    stage: Stage
    operator: str
    serial: str


LOGINS = ColdTable("login", Login)

CONSOLE_URLS: dict[str, str] = {}
"""The address of each console that this process serves, by replica."""


async def credential(broker: Broker, tenant: str, stage: Stage, digest: str) -> str | None:
    """The credential behind a live ticket or session. This needs no lease, so a standby's console works too."""
    stored = await broker.database.read("GET", key(tenant, f"{LOGINS.name}:{digest}"))
    if stored is None:
        return None
    login = LOGINS.decode(stored)
    member = await broker.database.read("HGET", key(tenant, MEMBERS.name), login.operator)
    if login.stage != stage or member is None or MEMBERS.decode(member).serial != login.serial:
        return None
    return creds_text(broker.authority, tenant, login.operator, "operator", login.serial)
