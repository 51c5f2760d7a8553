"""One tenant as one replica sees it: standing by, writing, or unable to reach its store."""

import contextlib
import logging
import time
from functools import partial
from typing import Protocol

import anyio

from peergate.deployment import Deployment
from peergate.service import preflight
from peergate.service.archiver import Archiver
from peergate.service.call import Broker
from peergate.service.hearing import Hearing
from peergate.service.members import MEMBERS, TENANTS, VOID
from peergate.service.membership import found_tenant
from peergate.service.peers import Peers
from peergate.service.writer import Writer, unavailable
from peergate.store import safety
from peergate.store.archive import Archive
from peergate.store.database import key
from peergate.store.lease import Lease
from peergate.store.state import State
from peergate.store.topology import Store
from peergate.wire import subjects
from peergate.wire.errors import PeergateError, Unavailable
from peergate.wire.names import MAIN_TENANT

log = logging.getLogger(__name__)

_RETRY_S = 0.25
# A replica that has its share leaves a free tenant to the others this long. If none takes it, it does, and keeps it.
_GRACE_S = 1.0
_KEPT_S = 60
_CHANGING_HANDS = unavailable("the tenant is between writers")


class Replica(Protocol):
    broker: Broker
    deployment: Deployment
    store: Store
    peers: Peers

    def has_room(self) -> bool: ...

    def count(self, seat: Seat, *, leased: bool) -> None: ...

    def announce(self) -> None: ...


class Seat:
    def __init__(self, replica: Replica, tenant: str) -> None:
        self.tenant = tenant
        self.served = anyio.Event()
        self.term = 0
        self.writer: Writer | None = None
        self.state: State | None = None
        self.outage: bytes | None = None
        self._replica = replica
        self._calls = subjects.tenant_calls(tenant)
        self._writing: anyio.CancelScope | None = None
        self._hearing: Hearing | None = None
        self._free_since: float | None = None
        self._kept_until = 0.0

    @property
    def movable(self) -> bool:
        return self.writer is not None and time.monotonic() > self._kept_until

    def excuse(self) -> bytes | None:
        """What a caller is told while there is no writer here. Nothing, if another replica will answer."""
        return None if self._replica.peers.have(self.tenant) else self.outage or _CHANGING_HANDS

    def step_down(self) -> None:
        if self._writing:
            self.writer = None
            self._writing.cancel()

    async def run(self) -> None:
        replica, link = self._replica, self._replica.broker.link
        while True:
            try:
                if link.connected and await self._is_mine_to_take():
                    await self._take()
                self.outage = None
            except* PeergateError as group:
                self._failed(group)
            if replica.peers.serve(self.tenant):
                self.served.set()
            (link.listen if self.outage and self.excuse() else link.ignore)(self._calls)
            await anyio.sleep(_RETRY_S)

    async def _is_mine_to_take(self) -> bool:
        holder = await Lease.holder(self._replica.store, self.tenant)
        if holder not in (None, self._replica.broker.replica):
            self._free_since = None
            return False
        now = time.monotonic()
        self._free_since = self._free_since or now
        if self._replica.has_room():
            return True
        if now - self._free_since < _GRACE_S:
            return False
        self._kept_until = now + _KEPT_S
        return True

    async def _take(self) -> None:
        replica, lease = self._replica, None
        replica.count(self, leased=True)
        try:
            node = await replica.store.primary(self.tenant)
            await safety.require(node)
            if self.tenant == MAIN_TENANT or not self.served.is_set():
                await preflight.check_not_restoring(replica.store)
            if lease := await Lease.acquire(node, self.tenant, replica.broker.replica):
                self.term = lease.term
                await self._write(lease)
        finally:
            if self._hearing:
                # Until the next writer, one subscription is enough to make excuses.
                replica.broker.link.listen(self._calls)
                self._hearing.close()
            self.writer = self.state = self._writing = self._free_since = self._hearing = None
            self.term = 0
            replica.count(self, leased=False)
            if lease:
                with anyio.move_on_after(0.5, shield=True), contextlib.suppress(Unavailable):
                    await lease.release()
                replica.announce()

    async def _write(self, lease: Lease) -> None:
        replica, broker = self._replica, self._replica.broker
        state = State(lease)
        archive = Archive(replica.deployment.audit_folder / self.tenant)
        archiver = Archiver(broker.authority, state, archive, replica.deployment.audit_keep)
        async with anyio.create_task_group() as tasks:
            self._writing = tasks.cancel_scope
            tasks.start_soon(lease.keep)
            # Said before subscribing, so a predecessor falls silent before this one's first answer.
            replica.announce()
            await state.load()
            writer = Writer(broker, state)
            tasks.start_soon(self._run, writer)
            tasks.start_soon(archiver.run)
            await self._settle_credentials(state, writer)
            # The two kinds of subscription overlap, or a caller would find nobody. A call then comes twice, so the
            # writer starts only once all those have been turned away.
            self._hearing = writer.hearing
            if self.outage:
                self._hearing.open()
            broker.link.ignore(self._calls)
            await broker.link.sync()
            await anyio.lowlevel.checkpoint_if_cancelled()
            self.writer, self.state = writer, state
            self._hearing.open()
            await broker.link.sync()
            replica.announce()
            level = logging.INFO if self.outage or replica.peers.live() or self.served.is_set() else logging.DEBUG
            log.log(level, "the tenant %s is served here", self.tenant)
            self.outage = None
            self.served.set()

    async def _settle_credentials(self, state: State, writer: Writer) -> None:
        revocations = self._replica.broker.revocations
        if not len(state[MEMBERS]):
            founding = await self._replica.store.read("HGET", key(MAIN_TENANT, TENANTS.name), self.tenant)
            await writer.submit("tenant.found", partial(found_tenant, founding and TENANTS.decode(founding)))
            if self.tenant == MAIN_TENANT:
                await revocations.push()
        elif len(state[VOID]):
            # The last writer may have stopped between a revocation and its push. Another shard's outage must not
            # keep this tenant waiting, though.
            revocations.push_soon()
            with anyio.move_on_after(0.5), contextlib.suppress(Unavailable):
                await revocations.push()

    async def _run(self, writer: Writer) -> None:
        try:
            await writer.run()
        finally:
            self.writer = None

    def _failed(self, cause: BaseException) -> None:
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        self._replica.store.doubt()
        if not self.outage:
            hint = getattr(cause, "hint", None)
            log.warning("the tenant %s is unavailable here: %s%s", self.tenant, cause, f". {hint}" if hint else "")
        self.outage = unavailable(str(cause))
