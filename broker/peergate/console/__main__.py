"""The console's own process. `console.host` starts it with the listening socket, the socket pair and the URL."""

import asyncio
import os
import socket
import sys

import uvicorn
import uvloop

from peergate import logs
from peergate.console.app import make_app
from peergate.console.channel import Host

_NICENESS = 5


async def main(listener: socket.socket, channel: socket.socket, url: str) -> None:
    host = await Host.at(channel)
    config = uvicorn.Config(
        make_app(host, url), log_config=None, access_log=False, server_header=False, lifespan="off", ws="none"
    )
    # Where the two compete for a core, the interceptor comes first.
    os.nice(_NICENESS)
    running = [asyncio.create_task(host.listen()), asyncio.create_task(uvicorn.Server(config).serve([listener]))]
    for ended in (await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED))[0]:
        ended.result()
    # Nothing is kept here, and a restarted broker is waiting for the port.
    os._exit(0)


if __name__ == "__main__":
    logs.configure()
    uvloop.run(main(socket.socket(fileno=int(sys.argv[1])), socket.socket(fileno=int(sys.argv[2])), sys.argv[3]))
