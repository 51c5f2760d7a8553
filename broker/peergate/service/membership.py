"""Admitting and removing members."""

import secrets
from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from msgspec.structs import replace

from peergate.service.call import Call
from peergate.service.chores import Items
from peergate.service.members import MEMBERS, TENANTS, VOID, Founding, Kind, Member, Void, issued, new_serial
from peergate.service.registry import Hook
from peergate.store.mailboxes import MAILBOXES
from peergate.store.tables import Table
from peergate.wire.errors import Conflict
from peergate.wire.names import FIRST_OPERATOR, MAIN_TENANT

ON_LEAVING: Hook[Callable[[Call, Member], Items]] = Hook()
"""Clear up what a member may have many of, yielding after each. It is cut off already, and gets no notices.

Each may be stopped at a `yield` and run again from its start. All reach their ends in the step that removes the member.
"""
ON_REMOVED: Hook[Callable[[Call, Member], None]] = Hook()
"""Run when a member has just been removed, for each feature to clear up the little that is left."""

_DROPPED = Table("unread_dropped", int)
"""How much of a leaving member's unread mail has gone so far, by uid."""
_MAIL_AN_ITEM = 500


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
    """Return how many unread messages went with it. This is the last step of `delegations.dismiss`."""
    _void(call, member)
    call[MEMBERS].delete(member.name)
    for clear_up in ON_REMOVED:
        clear_up(call, member)
    earlier = call[_DROPPED].get(member.uid, 0)
    call[_DROPPED].delete(member.uid)
    return earlier + call[MAILBOXES].drop(member.uid)


def unread(call: Call, member: Member) -> int:
    """How many unread messages go with a member."""
    return call[_DROPPED].get(member.uid, 0) + call[MAILBOXES].unread(member.uid)


@ON_LEAVING.add
def _drop_mail(call: Call, member: Member) -> Items:
    mailboxes = call[MAILBOXES]
    while mailboxes.unread(member.uid) > _MAIL_AN_ITEM:
        box = mailboxes[member.uid]
        gone = mailboxes.remove(box, list(islice(box.messages, _MAIL_AN_ITEM)))
        call[_DROPPED].put(member.uid, call[_DROPPED].get(member.uid, 0) + len(gone))
        yield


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
