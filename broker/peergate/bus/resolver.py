"""Tells NATS which credentials are void, by pushing the account's JWT to its resolver."""

import asyncio
import secrets
import ssl
from collections.abc import Callable, Mapping

import anyio
from msgspec import json

from peergate.bus import frames
from peergate.bus.authority import CLAIMS_UPDATE, Authority
from peergate.bus.link import Link
from peergate.wire.errors import PeergateError, Revoked, Unavailable


class Resolver:
    def __init__(self, authority: Authority, *, on_change: Callable[[], None] = lambda: None) -> None:
        self._authority = authority
        self._inbox = f"_INBOX.{secrets.token_hex(8)}"
        self._waiting: dict[bytes, asyncio.Future[bytes]] = {}
        self.link = Link(self._receive, on_change=on_change, service=True)

    async def open(self, url: str, tls: ssl.SSLContext | None) -> None:
        try:
            await self.link.open(url, self._authority.system_user(), tls=tls)
        except Revoked:
            hint = "Start it with the nats.conf that `peergate init` wrote for this home."
            raise PeergateError(f"NATS at {url} does not trust this home's keys", hint=hint, code="bad_keys") from None
        except Unavailable as error:
            raise Unavailable(error.message.replace("no broker", "no NATS server", 1)) from None
        self.link.listen(f"{self._inbox}.*")

    async def push(self, revocations: Mapping[str, int], *, issued: int) -> None:
        """Return once a server has stored the list and closed the connections that it names.

        `issued` must rise from push to push: when a cluster's nodes compare their copies, the later one wins.
        """
        jwt = self._authority.account_jwt(revocations, issued).encode()
        if len(jwt) > self.link.max_payload:
            raise Unavailable(f"{len(revocations):,} revocations do not fit in NATS's max_payload")
        reply = f"{self._inbox}.{secrets.token_hex(8)}".encode()
        answer = self._waiting[reply] = asyncio.get_running_loop().create_future()
        try:
            self.link.write([frames.encode(CLAIMS_UPDATE.encode(), jwt, reply)])
            with anyio.fail_after(3):
                payload = await answer
        except TimeoutError:
            raise Unavailable("NATS did not confirm the list of revoked credentials") from None
        finally:
            del self._waiting[reply]
        if not payload:
            raise Unavailable("NATS takes no account updates: it needs `resolver: {type: full}`")
        if problem := json.decode(payload).get("error"):
            raise Unavailable(f"NATS refused the account update: {problem.get('description')}")

    def _receive(self, received: list[frames.Frame]) -> None:
        for subject, _, _, payload in received:
            answer = self._waiting.get(subject)
            if answer and not answer.done():
                answer.set_result(payload)
