"""One interceptor process: its connections, and a writer for each tenant whose lease it can take."""

import contextlib
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import anyio
from anyio.abc import TaskGroup

from peergate import tracing
from peergate.bus import frames
from peergate.bus.authority import Authority
from peergate.bus.link import Link
from peergate.bus.resolver import Resolver
from peergate.bus.versions import check_server_version
from peergate.service.call import Broker
from peergate.service.intake import is_own_reply
from peergate.service.members import MEMBERS, TENANTS, creds_text
from peergate.service.membership import found_tenant
from peergate.service.revocations import Revocations
from peergate.service.writer import Writer, unavailable
from peergate.store.database import Database
from peergate.store.lease import Lease
from peergate.store.state import State
from peergate.wire import subjects
from peergate.wire.errors import PeergateError, Unavailable
from peergate.wire.names import MAIN_TENANT

log = logging.getLogger(__name__)

_RETRY_S = 0.25
_DISCOVERY_S = 1.0


class Interceptor:
    def __init__(self, authority: Authority, database: Database, replica: str, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._writers: dict[bytes, Writer] = {}
        self._states: dict[bytes, State] = {}
        self._outages: dict[bytes, bytes] = {}
        self._served: dict[str, anyio.Event] = {}
        self.resolver = Resolver(authority)
        self.broker = Broker(
            replica=replica,
            authority=authority,
            database=database,
            link=Link(self._receive),
            revocations=Revocations(database, self.resolver),
            tracer=tracing.tracer("peergate"),
            serve=self.serve,
        )

    def ready(self) -> bool:
        """Whether it can do its job now. A standby is ready."""
        return self.broker.link.connected and not self._outages

    def states(self) -> list[State]:
        """Of the tenants that this replica writes."""
        return list(self._states.values())

    async def serve(self, tenant: str) -> None:
        """Return once this replica or another serves the tenant."""
        if tenant not in self._served:
            self._served[tenant] = anyio.Event()
            self._tasks.start_soon(self._keep_serving, tenant)
        await self._served[tenant].wait()

    async def serve_all(self) -> None:
        await self.serve(MAIN_TENANT)
        names = [name async for name, _ in TENANTS.stored(self.broker.database, MAIN_TENANT)]
        async with anyio.create_task_group() as tasks:
            for name in names:
                tasks.start_soon(self.serve, name)

    async def watch(self) -> None:
        """Pick up tenants that another replica made, and end if NATS will no longer have this one."""
        while True:
            await anyio.sleep(_DISCOVERY_S)
            if failure := self.broker.link.failure or self.resolver.link.failure:
                raise failure
            with contextlib.suppress(Unavailable), anyio.move_on_after(_DISCOVERY_S):
                await self.serve_all()

    async def operator_creds(self, tenant: str, name: str) -> str | None:
        """An operator's current credential, for whoever runs the broker and so holds its keys anyway."""
        async for _, member in MEMBERS.stored(self.broker.database, tenant):
            if member.name == name and member.role == "operator":
                return creds_text(self.broker.authority, tenant, name, member.role, member.serial)
        return None

    async def _keep_serving(self, tenant: str) -> None:
        while True:
            try:
                if lease := await Lease.acquire(self.broker.database, tenant, self.broker.replica):
                    await self._write(lease)
                await self.broker.link.ignore(subjects.tenant_calls(tenant))
                self._served[tenant].set()
            except* Unavailable as group:
                cause = _first(group)
                if tenant.encode() not in self._outages:
                    log.warning("the tenant %s is unavailable: %s", tenant, cause)
                self._outages[tenant.encode()] = unavailable(str(cause))
            await anyio.sleep(_RETRY_S)

    async def _write(self, lease: Lease) -> None:
        tenant, key = lease.tenant, lease.tenant.encode()
        state = State(lease)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(lease.keep)
                await state.load()
                writer = Writer(self.broker, state)
                tasks.start_soon(self._run_writer, key, writer)
                if not len(state[MEMBERS]):
                    founded = {name: row async for name, row in TENANTS.stored(lease.database, MAIN_TENANT)}
                    await writer.submit("tenant.found", partial(found_tenant, founded.get(tenant)))
                await self.broker.revocations.push()
                self._writers[key], self._states[key] = writer, state
                await self.broker.link.listen(subjects.tenant_calls(tenant))
                await self.broker.link.sync()
                if self._outages.pop(key, None):
                    log.info("the tenant %s is served again", tenant)
                self._served[tenant].set()
        finally:
            with anyio.move_on_after(0.5, shield=True), contextlib.suppress(Unavailable):
                await lease.release()

    async def _run_writer(self, key: bytes, writer: Writer) -> None:
        try:
            await writer.run()
        finally:
            self._writers.pop(key, None)
            self._states.pop(key, None)

    def _receive(self, received: list[frames.Frame]) -> None:
        for subject, reply, headers, payload in received:
            parts = subject.split(b".", 4)
            if len(parts) < 5:
                continue
            _, _, tenant, name, op = parts
            if writer := self._writers.get(tenant):
                writer.receive(name, op, reply, headers, payload)
            elif is_own_reply(reply, b"peergate.reply.%s.%s" % (tenant, name)):
                self.broker.link.write(
                    [frames.encode(reply, self._outages.get(tenant) or unavailable("it is loading"))]
                )


def _first(group: BaseException) -> BaseException:
    return _first(group.exceptions[0]) if isinstance(group, BaseExceptionGroup) else group


@asynccontextmanager
async def intercept(*, authority: Authority, nats_url: str, redis_url: str, replica: str) -> AsyncIterator[Interceptor]:
    """Run an interceptor for as long as the block lasts. Every tenant is being served when it is entered.

    `replica` must differ from the name of every other interceptor that is running.
    """
    try:
        async with AsyncExitStack() as stack:
            database = Database(redis_url)
            stack.push_async_callback(database.close)
            closers = await stack.enter_async_context(AsyncExitStack())
            tasks = await stack.enter_async_context(anyio.create_task_group())
            interceptor = Interceptor(authority, database, replica, tasks)
            broker = interceptor.broker
            closers.push_async_callback(interceptor.resolver.link.close)
            closers.push_async_callback(broker.link.close)

            await interceptor.resolver.open(nats_url)
            check_server_version(interceptor.resolver.link.server_version)
            # NATS learns of the agents' account from this push, so nobody can connect to it sooner.
            await broker.revocations.push()
            await broker.link.open(nats_url, authority.interceptor())
            await interceptor.serve_all()
            tasks.start_soon(broker.revocations.run)
            tasks.start_soon(interceptor.watch)
            yield interceptor
            tasks.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        if isinstance(cause := _first(group), PeergateError):
            raise cause from None
        raise
