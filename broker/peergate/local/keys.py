"""The one secret that a home keeps, from which every other key is derived."""

import re
from typing import TYPE_CHECKING

from peergate.bus.authority import Authority, new_secret
from peergate.home import Home, write_private
from peergate.wire.errors import PeergateError
from peergate.wire.names import FIRST_OPERATOR, MAIN_TENANT

if TYPE_CHECKING:
    from peergate.service.interceptor import Interceptor

_RECOVER = "Put it back from a backup. Without it no credential of this broker works."


def load(home: Home) -> Authority:
    try:
        secret = home.secret_file.read_text(encoding="utf-8-sig", errors="replace").strip()
    except FileNotFoundError:
        raise PeergateError(f"{home.secret_file} is missing", hint=_RECOVER, code="bad_keys") from None
    if not re.fullmatch("[0-9a-f]{64}", secret):
        raise PeergateError(f"{home.secret_file} is not 64 hexadecimal digits", hint=_RECOVER, code="bad_keys")
    return Authority(secret)


def load_or_create(home: Home) -> Authority:
    """A home that has served before never gets new keys."""
    if not home.secret_file.exists() and not home.url_file.exists():
        write_private(home.secret_file, new_secret())
    return load(home)


async def keep_access(home: Home, running: Interceptor, url: str) -> None:
    """Leave what commands need to find the broker: its URL, and the first operator's current credential."""
    from peergate.service.interceptor import operator_creds

    if creds := await operator_creds(running.store, running.broker.authority, MAIN_TENANT, FIRST_OPERATOR):
        write_private(home.creds(MAIN_TENANT, FIRST_OPERATOR), creds)
    write_private(home.url_file, url + "\n")
