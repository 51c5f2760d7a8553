"""One interceptor process: its connections, and its share of the tenants."""

import gc
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import anyio
from anyio.abc import TaskGroup
from msgspec import json

from peergate import tracing
from peergate.bus import frames
from peergate.bus.authority import REPLICAS, Authority
from peergate.bus.link import Link
from peergate.bus.resolver import Resolver
from peergate.bus.safety import require_safe
from peergate.deployment import Deployment
from peergate.service import preflight
from peergate.service.call import Broker
from peergate.service.intake import is_own_reply
from peergate.service.members import MEMBERS, TENANTS, creds_text
from peergate.service.peers import BEAT_S, Peers, Word
from peergate.service.revocations import Revocations
from peergate.service.seat import Seat
from peergate.service.writer import Writer
from peergate.store.database import key
from peergate.store.state import State
from peergate.store.topology import Store
from peergate.version import VERSION
from peergate.wire.errors import PeergateError
from peergate.wire.names import MAIN_TENANT

_DISCOVERY_S = 0.25
_OFF_NATS_S = 1.5
_REPLICAS = REPLICAS.encode()


class Interceptor:
    def __init__(
        self, authority: Authority, deployment: Deployment, store: Store, replica: str, tasks: TaskGroup
    ) -> None:
        self.deployment = deployment
        self.store = store
        self.peers = Peers(replica)
        self.resolver = Resolver(authority, on_change=lambda: self.broker.revocations.push_again())
        self.broker: Broker = Broker(
            replica=replica,
            authority=authority,
            database=store,
            link=Link(self._receive, service=True, no_responders=False),
            revocations=Revocations(store, self.resolver, replica),
            tracer=tracing.tracer("peergate"),
            serve=self.serve,
        )
        self._tasks = tasks
        self._seats: dict[bytes, Seat] = {}
        self._leased: set[Seat] = set()
        self._able = True

    def ready(self) -> bool:
        """Whether it can do its job now. A standby is ready."""
        return self.broker.link.connected and self._able and not any(seat.outage for seat in self._seats.values())

    def states(self) -> list[State]:
        """Of the tenants that this replica writes."""
        return [seat.state for seat in self._leased if seat.state]

    async def serve(self, tenant: str) -> None:
        """Return once this replica or another serves the tenant."""
        await self._seat(tenant).served.wait()

    def has_room(self) -> bool:
        return len(self._leased) < self.peers.share(len(self._seats))

    def count(self, seat: Seat, *, leased: bool) -> None:
        (self._leased.add if leased else self._leased.discard)(seat)

    def announce(self, *, leaving: bool = False) -> None:
        word = Word(
            replica=self.broker.replica,
            version=VERSION,
            able=self._able and not leaving,
            terms={seat.tenant: seat.term for seat in self._leased if seat.term},
            loading=frozenset(seat.tenant for seat in self._leased if not seat.writer),
        )
        self.broker.link.write([frames.encode(_REPLICAS, json.encode(word))])

    async def start(self) -> None:
        """Return once every tenant is served."""
        self.broker.link.listen(REPLICAS)
        self._tasks.start_soon(self._beat)
        self._tasks.start_soon(self.broker.revocations.run)
        await self._discover()
        self._tasks.start_soon(self._keep_discovering)
        for seat in list(self._seats.values()):
            await seat.served.wait()

    def _seat(self, tenant: str) -> Seat:
        if (seat := self._seats.get(tenant.encode())) is None:
            seat = self._seats[tenant.encode()] = Seat(self, tenant)
            self._tasks.start_soon(seat.run)
        return seat

    async def _discover(self) -> None:
        self._seat(MAIN_TENANT)
        if await self.store.read("HLEN", key(MAIN_TENANT, TENANTS.name)) > len(self._seats):
            for name in [name async for name, _ in TENANTS.stored(self.store, MAIN_TENANT)]:
                self._seat(name)

    async def _keep_discovering(self) -> None:
        while True:
            await anyio.sleep(_DISCOVERY_S)
            try:
                await self._discover()
                self._able = True
            except PeergateError:
                self._able = False

    async def _beat(self) -> None:
        link, last_connected = self.broker.link, time.monotonic()
        while True:
            self.announce()
            await anyio.sleep(BEAT_S)
            if link.connected:
                last_connected = time.monotonic()
                require_safe(link)
                movable = [seat for seat in self._leased if seat.movable]
                surplus = movable[: max(len(self._leased) - self.peers.share(len(self._seats)), 0)]
            else:
                # Its leases would keep a replica that can still hear the callers from answering them.
                surplus = list(self._leased) if time.monotonic() - last_connected > _OFF_NATS_S else []
            for seat in surplus:
                seat.step_down()

    def _hear(self, payload: bytes) -> None:
        if word := self.peers.hear(payload):
            for seat in self._leased:
                if word.terms.get(seat.tenant, 0) > seat.term > 0:
                    seat.step_down()

    def _receive(self, received: list[frames.Frame]) -> None:
        woken: dict[Writer, None] = {}
        for subject, reply, headers, payload in received:
            if subject == _REPLICAS:
                self._hear(payload)
                continue
            _, _, tenant, name, op = subject.split(b".", 4)
            seat = self._seats[tenant]
            if writer := seat.writer:
                writer.receive(name, op, reply, headers, payload)
                woken[writer] = None
            elif (excuse := seat.excuse()) and is_own_reply(reply, b"peergate.reply.%s.%s" % (tenant, name)):
                self.broker.link.write([frames.encode(reply, excuse)])
        for writer in woken:
            writer.received()


async def operator_creds(store: Store, authority: Authority, tenant: str, name: str) -> str | None:
    """An operator's current credential, for whoever runs the broker and so holds its keys anyway."""
    stored = await store.read("HGET", key(tenant, MEMBERS.name), name)
    if stored and (member := MEMBERS.decode(stored)).role == "operator":
        return creds_text(authority, tenant, name, member.role, member.serial)
    return None


def _first(group: BaseException) -> BaseException:
    return _first(group.exceptions[0]) if isinstance(group, BaseExceptionGroup) else group


@asynccontextmanager
async def intercept(authority: Authority, deployment: Deployment, replica: str) -> AsyncIterator[Interceptor]:
    """Run an interceptor for as long as the block lasts. Every tenant is being served when it is entered.

    `replica` must differ from the name of every other interceptor that is running, and hold no space.
    """
    # Modules live for good, so the collector need not walk them. This must come before any tenant is loaded: a state
    # is full of cycles, and a frozen one would never be freed after a reload.
    gc.freeze()
    tls = deployment.nats_tls()
    try:
        async with AsyncExitStack() as stack:
            store = preflight.open_store(deployment)
            stack.push_async_callback(store.aclose)
            closers = await stack.enter_async_context(AsyncExitStack())
            tasks = await stack.enter_async_context(anyio.create_task_group())
            interceptor = Interceptor(authority, deployment, store, replica, tasks)
            broker = interceptor.broker
            closers.push_async_callback(interceptor.resolver.link.close)
            closers.push_async_callback(broker.link.close)
            closers.callback(interceptor.announce, leaving=True)

            await preflight.check_store(store, deployment)
            await interceptor.resolver.open(deployment.nats_url, tls)
            require_safe(interceptor.resolver.link)
            # NATS learns of the agents' account from this push, so nobody can connect to it sooner.
            await broker.revocations.push()
            await broker.link.open(deployment.nats_url, authority.interceptor(), tls=tls)
            await interceptor.start()
            yield interceptor
            tasks.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        if isinstance(cause := _first(group), PeergateError):
            raise cause from None
        raise
