"""A NATS connection that no message can stop. This is the only module that touches nats-py's private API.

nats-py decodes each message in its read loop, and one subject that is not UTF-8 ends that loop for good. A link
leaves connecting, pings and reconnecting to nats-py, and takes the messages out of the stream itself, as bytes.
"""

import asyncio
import contextlib
import logging
import os
import ssl
from collections.abc import Callable
from itertools import count
from typing import Any, Self

import anyio
from msgspec import json
from nats import errors
from nats.aio.client import Client

from peergate.bus.credentials import Credentials
from peergate.bus.frames import Frame, Splitter
from peergate.wire.addresses import UnsafeServer, parse_nats, tls_context
from peergate.wire.errors import InvalidRequest, PeergateError, Revoked, Unavailable

log = logging.getLogger(__name__)

type Sink = Callable[[list[Frame]], None]

_IN_TRANSIT_S = 60
_CREDENTIAL_REFUSED = ("authorization violation", "authentication revoked", "authentication expired")


class _Client(Client):
    def __init__(self, sink: Sink, on_connect: Callable[[], None], no_responders: bool) -> None:
        super().__init__()
        self.unwanted: set[bytes] = set()
        self._sink = sink
        self._on_connect = on_connect
        self._no_responders = no_responders

    def _connect_command(self) -> bytes:
        # This follows the TLS handshake. nats-py never tells the stream about it, so uvloop would warn at every close.
        if self._transport_encrypted:
            self._transport._io_writer._protocol._over_ssl = True  # type: ignore[union-attr]
        options = json.decode(super()._connect_command().removeprefix(b"CONNECT"))
        return b"CONNECT %s\r\n" % json.encode(options | {"no_responders": self._no_responders})

    async def _process_connect_init(self) -> None:
        """From here on, messages go from the socket to the sink, and nats-py's reader gets only the control lines."""
        await super()._process_connect_init()
        reader = self._transport._io_reader  # type: ignore[union-attr]
        split, sink, pass_on = Splitter(self.unwanted).feed, self._sink, reader.feed_data

        def feed(data: bytes) -> None:
            frames, lines = split(data)
            for line in lines:
                pass_on(line)
            if frames:
                sink(frames)

        reader.feed_data = feed
        early, reader._buffer[:] = bytes(reader._buffer), b""
        feed(early)
        self._on_connect()

    async def _process_err(self, err_msg: str) -> None:
        # nats-py closes for good on most server errors, such as being a slow consumer. Reconnect instead.
        await self._error_cb(errors.Error(err_msg))
        if "permissions violation" not in err_msg:
            await self._process_op_err(errors.Error(err_msg))


class Link:
    """Hands every message to `sink`, which must not raise, and reconnects until closed or the credential is refused.

    A `service` link notices a silent server sooner, and once open never gives up: a server that refuses it has lost
    its accounts, and is about to be given them again. Without `no_responders`, the server does not say when nobody
    heard a publish.
    """

    def __init__(
        self,
        sink: Sink,
        *,
        on_change: Callable[[], None] = lambda: None,
        service: bool = False,
        no_responders: bool = True,
    ) -> None:
        self._service = service
        self._client = _Client(sink, self._greet, no_responders)
        self._on_change = on_change
        self._subscriptions: dict[str, int] = {}
        self._numbers = count(1)
        self._opening: asyncio.Future[None] | None = None
        self._closing: asyncio.Task[None] | None = None
        self.max_payload = self._client.max_payload
        self.failure: PeergateError | None = None
        """Why the link has ended for good."""

    @property
    def connected(self) -> bool:
        return self._client.is_connected

    @property
    def server(self) -> dict[str, Any]:
        """What the server says of itself."""
        return self._client._server_info

    async def open(self, url: str, credentials: Credentials, *, tls: ssl.SSLContext | None = None) -> Self:
        """Connect to one of the comma-separated URLs, or raise at once. Off loopback it is always TLS."""
        self._url, self._who = url, credentials.name
        address = parse_nats(url)
        if not tls and (address.tls or not all(endpoint.loopback for endpoint in address.endpoints)):
            tls = tls_context(os.environ.get("PEERGATE_CA") or credentials.ca_file)
        servers = address.urls()
        self._attempts_left = len(servers)
        self._opening = asyncio.get_running_loop().create_future()
        connecting = asyncio.ensure_future(
            self._client.connect(
                servers[0] if len(servers) == 1 else servers,
                name=f"peergate {credentials.tenant}.{credentials.name}",
                user_jwt_cb=credentials.jwt.encode,
                signature_cb=credentials.sign,
                tls=tls,
                error_cb=self._on_error,
                disconnected_cb=self._changed,
                reconnected_cb=self._changed,
                connect_timeout=2 if self._service else 5,
                max_reconnect_attempts=-1,
                reconnect_time_wait=0.25,  # type: ignore[arg-type]
                # The watchdog: a pong has to come through the read loop, or the link is made anew.
                ping_interval=1 if self._service else 5,
                max_outstanding_pings=3 if self._service else 2,
            )
        )
        try:
            await asyncio.wait([connecting, self._opening], return_when=asyncio.FIRST_COMPLETED)
            if self.failure:
                raise self.failure
            try:
                connecting.result()
            except (errors.Error, ValueError) as error:
                raise InvalidRequest(f"cannot connect to {url}: {error}") from None
        except BaseException:
            connecting.cancel()
            await self.close()
            raise
        self._opening = None
        return self

    def listen(self, *subjects: str) -> None:
        """Subscribe. Anything written after this reaches the server after the subscription."""
        new = {subject: next(self._numbers) for subject in subjects if subject not in self._subscriptions}
        self._subscriptions |= new
        self.write([b"SUB %s %d\r\n" % (subject.encode(), number) for subject, number in new.items()])

    def ignore(self, *subjects: str) -> None:
        numbers = [self._subscriptions.pop(subject, None) for subject in subjects]
        self.write([b"UNSUB %d\r\n" % number for number in numbers if number])

    def cut(self, subject: str) -> None:
        """`ignore`, and skip what the server has already sent."""
        if number := self._subscriptions.get(subject):
            self._client.unwanted.add(sid := b"%d" % number)
            asyncio.get_running_loop().call_later(_IN_TRANSIT_S, self._client.unwanted.discard, sid)
        self.ignore(subject)

    def _greet(self) -> None:
        self.max_payload = self._client.max_payload
        subjects, self._subscriptions = self._subscriptions, {}
        self.listen(*subjects)

    async def sync(self) -> None:
        """Return once the server has read everything written so far."""
        try:
            await self._client.flush(timeout=5)
        except errors.Error, TimeoutError:
            raise Unavailable(f"NATS at {self._url} does not answer") from None

    def write(self, publishes: list[bytes]) -> None:
        """Send encoded publishes in one write. With no connection they are dropped, and retries cover that."""
        if publishes and self._client.is_connected:
            # uvloop raises on a socket that has just closed, before the read loop has noticed.
            try:  # noqa: SIM105
                self._client._transport.write(b"".join(publishes))  # type: ignore[union-attr]
            except RuntimeError, OSError:
                pass

    async def close(self) -> None:
        self.failure = self.failure or Unavailable("the connection is closed", code="closed")
        # Closing a socket that never opened, or that the server dropped, raises inside nats-py.
        with anyio.move_on_after(2, shield=True), contextlib.suppress(Exception):
            await self._client.close()

    async def _changed(self) -> None:
        self._on_change()

    async def _on_error(self, error: Exception) -> None:
        log.debug("NATS: %r", error)
        if self.failure or (self._service and not self._opening):
            return
        if any(phrase in str(error).lower() for phrase in _CREDENTIAL_REFUSED):
            self.failure = Revoked(
                f"NATS at {self._url} refused the credential of {self._who}",
                hint="It was revoked, rotated or suspended for flooding, has expired, or belongs to another broker.",
            )
        elif self._opening:
            self._attempts_left -= 1
            if self._attempts_left:
                return
            self.failure = _unreachable(self._url, error)
        else:
            return
        if self._opening:
            self._opening.set_result(None)
        else:
            self._closing = asyncio.create_task(self.close())
            self._on_change()


def _unreachable(url: str, error: Exception) -> PeergateError:
    if isinstance(error, ssl.SSLCertVerificationError):
        hint = "Use a name that its certificate lists, and put its ca.pem beside the credential or in PEERGATE_CA."
        return PeergateError(f"NATS at {url} is not trusted: {error.verify_message}", hint=hint, code="untrusted")
    if isinstance(error, errors.SecureConnWantedError):
        return UnsafeServer(f"NATS at {url} does not offer TLS", hint="Only a loopback address may go without it.")
    cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error) or "no answer"
    return Unavailable(f"no broker at {url}: {cause}", hint="Start one with `peergate up`, or set PEERGATE_URL.")
