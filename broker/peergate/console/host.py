"""The console's part in the interceptor's process: it holds the port, and starts the web server when first visited.

Pages are served by a process of their own, so they never share the interceptor's event loop, and a broker that nobody
watches pays nothing for them.
"""

import heapq
import logging
import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import partial

import anyio

from peergate.console import channel
from peergate.console.notifications import Notifier
from peergate.console.settings import Settings
from peergate.service import logins
from peergate.service.backlog import BACKLOG
from peergate.service.interceptor import Interceptor
from peergate.service.members import MEMBERS
from peergate.service.meter import LATENCY_BOUNDS_S, METER
from peergate.store.mailboxes import MAILBOXES
from peergate.store.state import State
from peergate.wire.errors import PeergateError

log = logging.getLogger(__name__)

_DEEPEST = 50
_RESTART_S = 1.0


@asynccontextmanager
async def serve_console(
    interceptor: Interceptor, *, nats_url: str, port: int, host: str = "127.0.0.1"
) -> AsyncIterator[str]:
    """Serve the console, `/healthz`, `/metrics` and notifications while the block lasts. Yields the console's URL."""
    settings = Settings.from_environment()
    with _listen(host, port) as listener:
        url = settings.public_url or _own_url(*listener.getsockname()[:2])
        notifier = Notifier(settings, url)
        if settings.notify:
            await notifier.check()
        logins.CONSOLE_URLS[interceptor.broker.replica] = url
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_serve_on_demand, interceptor, listener, url, nats_url)
                tasks.start_soon(notifier.run, interceptor.states)
                yield url
                tasks.cancel_scope.cancel()
        finally:
            del logins.CONSOLE_URLS[interceptor.broker.replica]


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "it is not an address of this machine"
        hint = "Choose another with --console-port; 0 picks a free one."
        raise PeergateError(
            f"the console cannot use port {port} of {host}: {cause}", hint=hint, code="port_taken"
        ) from None


def _own_url(address: str, port: int) -> str:
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


async def _serve_on_demand(interceptor: Interceptor, listener: socket.socket, url: str, nats_url: str) -> None:
    while True:
        await anyio.wait_readable(listener)
        try:
            await _serve(interceptor, listener, url, nats_url)
            log.warning("the console's process ended; the next visit starts another")
        except OSError as error:
            log.error("the console's process cannot start: %s", error)
        await anyio.sleep(_RESTART_S)


async def _serve(interceptor: Interceptor, listener: socket.socket, url: str, nats_url: str) -> None:
    ours, theirs = socket.socketpair()
    with ours, theirs:
        descriptors = (listener.fileno(), theirs.fileno())
        # Its own session keeps Ctrl-C from it. It ends when the socket pair closes, however this process ends.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "peergate.console", *map(str, descriptors), url],
            env=os.environ | {"PEERGATE_URL": nats_url, "OTEL_SDK_DISABLED": "true"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=descriptors,
            start_new_session=True,
        )
        theirs.close()
        try:
            await channel.answer_questions(ours, partial(_answer, interceptor))
        finally:
            process.kill()
            process.wait()


async def _answer(interceptor: Interceptor, question: channel.Question) -> object:
    match question:
        case channel.AskReady():
            return interceptor.ready()
        case channel.AskCredential(tenant, stage, digest):
            return await logins.credential(interceptor.broker, tenant, stage, digest) or ""
        case channel.AskFigures():
            return [_figures(state) for state in interceptor.states()]


def _figures(state: State) -> channel.Figures:
    meter, backlog, mailboxes = state[METER], state[BACKLOG], state[MAILBOXES]
    agents = state[MEMBERS].where("role", "agent").values()
    oldest = backlog.oldest()
    return channel.Figures(
        tenant=state.tenant,
        decisions=[(*labels, count) for labels, count in meter.totals().items()],
        latency_bounds_s=LATENCY_BOUNDS_S,
        latencies=meter.latencies,
        latency_sum_s=meter.latency_sum_s,
        holds={"message": 0, **backlog.by_kind},
        oldest_hold_s=(datetime.now(UTC) - oldest).total_seconds() if oldest else 0,
        agents=len(agents),
        unread=mailboxes.total_unread(),
        deepest=heapq.nlargest(_DEEPEST, ((mailboxes.unread(agent.uid), agent.name) for agent in agents)),
    )
