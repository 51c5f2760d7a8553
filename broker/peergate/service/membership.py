"""Admitting and removing members."""

import secrets
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from peergate.service.call import Call
from peergate.service.members import MEMBERS, TENANTS, VOID, Founding, Kind, Member, Void, issued, new_serial
from peergate.service.registry import Hook
from peergate.store.mailboxes import MAILBOXES
from peergate.wire.errors import Conflict
from peergate.wire.names import FIRST_OPERATOR, MAIN_TENANT

ON_REMOVED: Hook[Callable[[Call, Member], None]] = Hook()
"""Run when a member has just been removed, for each feature to clear up after it."""


def admit(call: Call, name: str, role: Kind, *, serial: str | None = None, **fields: Any) -> Member:
    if existing := call[MEMBERS].get(name):
        raise Conflict(f"{name} is already an {existing.role}", hint="Rotate its credential, or revoke it first.")
    if not call[VOID].where("name", name).keys() <= (call.broker.revocations.pushed or {}).keys():
        raise Conflict(f"{name} is still being revoked", hint="Try again in a moment.", code="name_busy")
    uid = f"{name}~{secrets.token_hex(4)}"
    member = Member(name=name, uid=uid, role=role, serial=serial or new_serial(call.now), added_at=call.now, **fields)
    call[MEMBERS].put(name, member)
    return member


def rotate(call: Call, member: Member) -> Member:
    _void(call, member)
    member = replace(member, serial=new_serial(call.now))
    call[MEMBERS].put(member.name, member)
    return member


def remove(call: Call, member: Member) -> int:
    """Return how many unread messages went with it. Await `revocations.push()` before saying that it is done."""
    _void(call, member)
    call[MEMBERS].delete(member.name)
    for clear_up in ON_REMOVED:
        clear_up(call, member)
    return call[MAILBOXES].drop(member.uid)


def found_tenant(founding: Founding | None, call: Call) -> None:
    """Give an empty tenant its first operator. Only `main` has no record to go by: it writes its own."""
    operator = admit(call, FIRST_OPERATOR, "operator", serial=founding.serial if founding else None)
    if call.tenant == MAIN_TENANT:
        call[TENANTS].put(MAIN_TENANT, Founding(name=MAIN_TENANT, serial=operator.serial))
    call.audit(to=operator.name)


def _void(call: Call, member: Member) -> None:
    key = call.broker.authority.public_key(call.tenant, member.name, member.serial)
    call[VOID].put(key, Void(name=member.name, issued=issued(member.serial), expires_at=_void_until(member)))
    call.after_commit(call.broker.revocations.push_soon)


def _void_until(member: Member) -> datetime | None:
    # The margin covers a NATS server whose clock is behind.
    return member.expires_at and member.expires_at + timedelta(minutes=5)
