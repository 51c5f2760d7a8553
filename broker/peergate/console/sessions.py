"""From a browser's token to a client that acts as the operator who logged in."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

from peergate.bus.credentials import Credentials
from peergate.client.connection import Connection
from peergate.client.operator import Operator
from peergate.console.channel import AskCredential, Host
from peergate.home import find_url
from peergate.wire.errors import NotFound, PeergateError, Revoked
from peergate.wire.ops import console as ops

_TOKEN = re.compile(r"([a-z0-9][a-z0-9_-]{0,63})\.([\w-]{43})", re.ASCII)
_TIMEOUT_S = 8


class NotLoggedIn(PeergateError):
    code = "not_logged_in"

    def __init__(self, stage: str) -> None:
        message = "this link has been used or has expired" if stage == "ticket" else "you are not logged in"
        super().__init__(message, hint="Run `peergate console` for a new link.")


class Sessions:
    """A token is a tenant's name, a dot and a secret. Each use is checked against the store, so none is cached."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._operators: dict[str, Operator] = {}
        self._connecting = asyncio.Lock()

    async def log_in(self, ticket: str) -> str:
        secret = secrets.token_urlsafe(32)
        async with self.acting(ticket, "ticket") as operator:
            try:
                await operator.call(ops.LOG_IN, ops.LogIn(ticket=_digest(ticket), session=ops.digest(secret)))
            except NotFound:
                raise NotLoggedIn("ticket") from None
            return f"{operator.tenant}.{secret}"

    async def log_out(self, token: str) -> None:
        async with self.acting(token) as operator:
            await operator.call(ops.LOG_OUT, ops.LogOut(session=_digest(token)))

    @asynccontextmanager
    async def acting(self, token: str, stage: Literal["ticket", "session"] = "session") -> AsyncIterator[Operator]:
        parts = _TOKEN.fullmatch(token)
        creds = await self._host.ask(AskCredential(parts[1], stage, _digest(token)), str) if parts else ""
        if not creds:
            raise NotLoggedIn(stage)
        try:
            yield await self._operator(creds)
        except Revoked:
            raise NotLoggedIn(stage) from None

    async def _operator(self, creds: str) -> Operator:
        """An operator's sessions share one connection, which NATS closes when the credential ends."""
        async with self._connecting:
            self._operators = {key: each for key, each in self._operators.items() if not each.connection.failure}
            if creds not in self._operators:
                connection = Connection(Credentials.parse(creds), timeout=_TIMEOUT_S)
                await connection.open(find_url())
                self._operators[creds] = Operator(connection)
            return self._operators[creds]


def _digest(token: str) -> str:
    return ops.digest(token.partition(".")[2])
