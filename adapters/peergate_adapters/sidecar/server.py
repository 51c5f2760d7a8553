"""The sidecar's process: one for each seat, which stops by itself some time after its runtime does."""

import asyncio
import contextlib
import fcntl
import json as lenient_json
import logging
import os
import signal
import time
from pathlib import Path
from typing import TextIO

import anyio
import msgspec
import uvloop

from peergate.wire.errors import Unavailable
from peergate_adapters.seat import Seat
from peergate_adapters.sidecar.desk import Desk
from peergate_adapters.sidecar.protocol import Call, Reply, Request, Stop, Wait, deny, go

log = logging.getLogger(__name__)

_REQUEST_BYTES = 64 << 20
_LINGER_S = 600


def serve(path: Path) -> None:
    seat = Seat.read(path)
    logging.basicConfig(format="%(asctime)s %(message)s")
    os.umask(0o077)
    with Path(seat.folder, "sidecar.pid").open("a") as lock:
        if not _take(lock, Path(seat.socket)):
            return
        lock.truncate(0)
        print(os.getpid(), file=lock, flush=True)
        folder = Path(seat.socket).parent
        folder.mkdir(exist_ok=True)
        if folder.lstat().st_uid != os.getuid():
            raise PermissionError(f"{folder} belongs to another user")
        uvloop.run(_Server(seat).run())


def _take(lock: TextIO, socket: Path) -> bool:
    """A holder that has no socket is either starting or stopping, so it is worth a short wait."""
    for _ in range(100):
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        if socket.exists():
            break
        time.sleep(0.05)
    return False


def answer_offline(path: Path, asked: bytes) -> bytes:
    """What a sidecar that has lost the broker would say."""

    async def answer() -> Reply:
        request = _decode(asked)
        if isinstance(request, Wait | Call):
            return deny("the sidecar is not running.", failed=True)
        return await _answer(Desk(Seat.read(path)), request)

    return msgspec.json.encode(uvloop.run(answer()))


class _Server:
    def __init__(self, seat: Seat) -> None:
        self._desk, self._socket = Desk(seat), Path(seat.socket)
        self._stopping = asyncio.Event()

    async def run(self) -> None:
        desk = self._desk
        desk.turns.forget_old()
        desk.uplink.on_connect.append(lambda agent: agent.watchers.append(desk.mailroom.stir))
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self._stopping.set)
        async with anyio.create_task_group() as tasks:
            await tasks.start(desk.uplink.run)
            tasks.start_soon(desk.mailroom.run, self._listen)
            self._socket.unlink(missing_ok=True)
            server = await asyncio.start_unix_server(self._serve, self._socket, limit=_REQUEST_BYTES)
            while (
                time.monotonic() - desk.heard_at < _LINGER_S and self._socket.exists() and not self._stopping.is_set()
            ):
                await desk.tick()
                with anyio.move_on_after(1):
                    await self._stopping.wait()
            self._socket.unlink(missing_ok=True)
            server.close()
            tasks.cancel_scope.cancel()

    async def _listen(self) -> None:
        if not (agent := self._desk.uplink.agent):
            raise Unavailable("not connected")
        await agent.connection.listen()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # A stop cancels the requests that still wait. Their shims ask the next sidecar.
        with contextlib.closing(writer), contextlib.suppress(ConnectionError, asyncio.CancelledError):
            try:
                request = _decode(await reader.readline())
            except (ValueError, RecursionError) as error:
                reply = deny(f"the sidecar cannot read the request: {error}", failed=True)
            else:
                reply = await self._reply(request, reader)
            writer.write(msgspec.json.encode(reply) + b"\n")
            await writer.drain()

    async def _reply(self, request: Request, reader: asyncio.StreamReader) -> Reply:
        if isinstance(request, Stop):
            self._stopping.set()
            return go()
        if not isinstance(request, Wait | Call):
            return await _answer(self._desk, request)
        # Nothing must be handed to a shim that has stopped waiting for it.
        answering = asyncio.create_task(_answer(self._desk, request))
        hung_up = asyncio.create_task(reader.read(1))
        await asyncio.wait((answering, hung_up), return_when=asyncio.FIRST_COMPLETED)
        hung_up.cancel()
        if answering.cancel():
            raise ConnectionError
        return answering.result()


def _decode(asked: bytes) -> Request:
    try:
        return msgspec.json.decode(asked, type=Request)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        # JavaScript cuts strings through surrogate pairs, and the halves have no UTF-8.
        whole = lenient_json.dumps(lenient_json.loads(asked), ensure_ascii=False).encode(errors="replace")
        return msgspec.json.decode(whole, type=Request)


async def _answer(desk: Desk, request: Request) -> Reply:
    try:
        return await desk.answer(request)
    except Exception as error:
        log.exception("failed on a %s request", type(request).__name__)
        return deny(f"the sidecar failed: {type(error).__name__}. See sidecar.log in its seat's folder.", failed=True)
