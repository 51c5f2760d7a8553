"""The least that a call through NATS and one fsynced commit can cost: a process that decides nothing, on bare sockets.

python benchmarks/relay.py NATS_PORT REDIS_SOCKET
"""

import asyncio
import sys
from contextlib import asynccontextmanager

import uvloop
from hiredis import pack_command

from contenders import server
from peergate.local import binaries
from support.broker import free_port

# About what a claim leaves in Redis's log: its lease, its remembered answer and its audit record.
_WRITE = pack_command(("SET", "bench:relay", "x" * 1000))


class _Socket(asyncio.Protocol):
    def __init__(self, on_data):
        self.data_received = on_data


async def _subscribe(port, subject, on_message):
    """One message is in flight at a time, so each read holds at most one."""

    def on_data(data):
        if b"PING" in data:
            nats.write(b"PONG\r\n")
        if b"MSG " in data:
            on_message()

    nats, _ = await asyncio.get_running_loop().create_connection(lambda: _Socket(on_data), "127.0.0.1", port)
    nats.write(b'CONNECT {"verbose":false}\r\nSUB %s 1\r\n' % subject)
    await asyncio.sleep(0.2)
    return nats


async def _serve(port, redis_socket):
    answer = _Socket(lambda _: nats.write(b"PUB reply 2\r\nok\r\n"))
    redis, _ = await asyncio.get_running_loop().create_unix_connection(lambda: answer, redis_socket)
    nats = await _subscribe(port, b"call", lambda: redis.write(_WRITE))
    print("ready", flush=True)
    await asyncio.Event().wait()


@asynccontextmanager
async def relay(redis_socket):
    """Yields a function that makes one call."""
    port, answers = free_port(), []
    async with server(binaries.NATS, "-a", "127.0.0.1", "-p", str(port), port=port):
        command = (sys.executable, __file__, str(port), redis_socket)
        process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        try:
            assert await process.stdout.readline()
            nats = await _subscribe(port, b"reply", lambda: answers.pop().set_result(None))

            def call():
                answers.append(answer := asyncio.get_running_loop().create_future())
                nats.write(b"PUB call 2\r\nhi\r\n")
                return answer

            yield call
            nats.close()
        finally:
            process.terminate()
            await process.wait()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1]), sys.argv[2]))
