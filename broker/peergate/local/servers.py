"""A home's own NATS and Redis, and the right to run them."""

import errno
import fcntl
import os
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import anyio

from peergate.bus.authority import Authority
from peergate.home import Home, make_private, write_private
from peergate.local import binaries, configs
from peergate.local.supervisor import Supervised
from peergate.wire.addresses import Endpoint, parse_redis
from peergate.wire.errors import PeergateError, Unavailable

_LOOPBACK = "127.0.0.1"
_PREDECESSOR_S = 15


@dataclass(frozen=True)
class Claim:
    """A home that no other process is running."""

    home: Home
    lock: int
    """Inherited by each server, so it is free again only when the last of them has gone."""


@asynccontextmanager
async def claim(home: Home) -> AsyncIterator[Claim]:
    home.make()
    run = home.path / "run"
    make_private(run)
    with _opened(run / "up.lock") as own, _opened(run / "servers.lock") as shared:
        if not _take(own):
            pid = os.pread(own, 20, 0).decode()
            raise PeergateError(
                f"a broker is already running in {home.path} (process {pid})",
                hint="Use that one, stop it, or give this one another --home.",
                code="already_running",
            )
        os.ftruncate(own, 0)
        os.write(own, str(os.getpid()).encode())
        with anyio.move_on_after(_PREDECESSOR_S) as waited:
            while not _take(shared):
                await anyio.sleep(0.01)
        if waited.cancelled_caught:
            hint = f"Their process ids are in {run}/nats.pid and redis.pid."
            raise PeergateError("the last run's servers have not ended", hint=hint, code="already_running")
        yield Claim(home, shared)


@asynccontextmanager
async def redis(claimed: Claim, say: Callable[[str], None], *, durable: bool = True) -> AsyncIterator[None]:
    """Redis alone, ready for commands."""
    server = _start_redis(claimed, binaries.obtain(binaries.REDIS, say), durable=durable)
    try:
        await _redis_ready(server, claimed.home)
        yield
    finally:
        server.stop()


@asynccontextmanager
async def both(claimed: Claim, authority: Authority, port: int, say: Callable[[str], None]) -> AsyncIterator[str]:
    """Both servers, ready and supervised. Yields NATS's URL."""
    home = claimed.home
    port = await _free_port(port, home)
    nats_binary, redis_binary = binaries.obtain(binaries.NATS, say), binaries.obtain(binaries.REDIS, say)
    config = home.path / "run" / "nats.conf"
    write_private(config, configs.nats(authority, Endpoint(_LOOPBACK, port)))
    make_private(home.path / "nats")

    async def nats_answers() -> bool:
        with suppress(OSError):
            await (await anyio.connect_tcp(_LOOPBACK, port)).aclose()
            return True
        return False

    with ExitStack() as stack:
        store = _start_redis(claimed, redis_binary)
        stack.callback(store.stop)
        bus = Supervised("nats", nats_binary, ["-c", str(config)], home=home.path, lock=claimed.lock)
        stack.callback(bus.stop)
        await _redis_ready(store, home)
        await bus.ready(nats_answers)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(store.keep)
            tasks.start_soon(bus.keep)
            yield f"nats://{_LOOPBACK}:{port}"
            tasks.cancel_scope.cancel()


def _start_redis(claimed: Claim, binary: binaries.Binary, *, durable: bool = True) -> Supervised:
    folder = claimed.home.path
    make_private(folder / "redis")
    return Supervised("redis", binary, configs.local_redis(durable=durable), home=folder, lock=claimed.lock)


async def _redis_ready(server: Supervised, home: Home) -> None:
    from peergate.store.node import Node

    database = Node(parse_redis(home.local_redis_url))

    async def answers() -> bool:
        # Unlike PING, this is refused until the data has been loaded.
        with suppress(Unavailable):
            await database.read("EXISTS", "pg")
            return True
        return False

    try:
        await server.ready(answers)
    finally:
        await database.aclose()


async def _free_port(port: int, home: Home) -> int:
    """Port 0 is the last run's if that is free, so that its clients find the broker again, and otherwise any."""
    if port == 0:
        with suppress(OSError, ValueError):
            return _bind(urlsplit(home.url() or "").port or 0)
        return _bind(0)
    # A killed server gives up its lock a moment before its port.
    with suppress(OSError):
        return _bind(port)
    await anyio.sleep(0.3)
    try:
        return _bind(port)
    except OSError as error:
        cause = "is taken" if error.errno == errno.EADDRINUSE else f"cannot be used: {os.strerror(error.errno or 0)}"
        hint = "Choose another with --port, or pass --port 0 for any free one."
        raise PeergateError(f"port {port} {cause}", hint=hint, code="port_taken") from None


def _bind(port: int) -> int:
    with socket.create_server((_LOOPBACK, port)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def _opened(path: os.PathLike[str]) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _take(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
