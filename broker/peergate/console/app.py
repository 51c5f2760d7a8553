"""The console's routes. The pages are static; all that they show comes from operations called as the operator."""

import contextlib
import secrets
from pathlib import Path
from typing import Any

from msgspec import DecodeError, json
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from peergate.console.channel import AskFigures, AskReady, Figures, Host
from peergate.console.guard import Guard
from peergate.console.review import present
from peergate.console.sessions import Sessions
from peergate.console.settings import Settings
from peergate.wire.catalog import CATALOG
from peergate.wire.errors import Forbidden, InvalidRequest, PeergateError, Unavailable, quote
from peergate.wire.operation import Change, Operation

# A session can decide and stop things. It cannot issue a credential or another link, which would outlast it.
CHANGES = frozenset(
    {
        "hold.release",
        "hold.deny",
        "inbound.allow",
        "inbound.set",
        "inbound.clear",
        "proposal.approve",
        "freeze.set",
        "freeze.clear",
        "delegation.cancel",
        "memory.revoke",
    }
)

_LARGEST_REQUEST = 128 * 1024
_STATUS = {"not_logged_in": 401, "forbidden": 403, "not_found": 404, "conflict": 409, "unavailable": 503}


class _Routes:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._sessions = Sessions(host)
        self._settings = Settings.from_environment()

    async def health(self, _: Request) -> Response:
        with contextlib.suppress(Unavailable):
            if await self._host.ask(AskReady(), bool):
                return PlainTextResponse("ready\n")
        return PlainTextResponse("not ready\n", 503)

    async def metrics(self, request: Request) -> Response:
        from peergate.console import metrics

        expected = self._settings.metrics_token
        if not expected or not secrets.compare_digest(_token(request).encode(), expected.encode()):
            advice = "Set PEERGATE_METRICS_TOKEN for the broker, and send it as a bearer token.\n"
            return PlainTextResponse(advice, 401, {"WWW-Authenticate": "Bearer"})
        tenants, ready = await self._host.ask(AskFigures(), list[Figures]), await self._host.ask(AskReady(), bool)
        return Response(metrics.exposition(tenants, ready=ready), media_type=metrics.CONTENT_TYPE)

    async def log_in(self, request: Request) -> Response:
        return _json({"token": await self._sessions.log_in(_token(request))})

    async def log_out(self, request: Request) -> Response:
        await self._sessions.log_out(_token(request))
        return _json({})

    async def session(self, request: Request) -> Response:
        async with self._sessions.acting(_token(request)) as operator:
            return _json({"name": operator.name, "tenant": operator.tenant, "trace_url": self._settings.trace_url})

    async def call(self, request: Request) -> Response:
        async with self._sessions.acting(_token(request)) as operator:
            operation = _offered(request.path_params["operation"])
            try:
                body = json.decode(await _body(request), type=operation.request)
            except (DecodeError, UnicodeError, RecursionError) as error:
                raise InvalidRequest(f"{operation.name}: {error}") from None
            return _json(present(operation.name, await operator.call(operation, body)))


def make_app(host: Host, url: str) -> ASGIApp:
    routes = _Routes(host)
    app = Starlette(
        routes=[
            Route("/healthz", routes.health),
            Route("/metrics", routes.metrics),
            Route("/api/login", routes.log_in, methods=["POST"]),
            Route("/api/logout", routes.log_out, methods=["POST"]),
            Route("/api/session", routes.session, methods=["POST"]),
            Route("/api/call/{operation}", routes.call, methods=["POST"]),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
        ],
        exception_handlers={PeergateError: _failed},
    )
    return Guard(app, url)


def _token(request: Request) -> str:
    """A header and never a cookie, which browsers also hand to every other port of the same host."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else ""


def offers(operation: Operation[Any, Any]) -> bool:
    return not issubclass(operation.request, Change) or operation.name in CHANGES


def _offered(name: str) -> Operation[Any, Any]:
    operation = CATALOG.get(name)
    if operation is None or not offers(operation):
        raise Forbidden(f"the console does not offer {quote(name)}")
    return operation


async def _body(request: Request) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > _LARGEST_REQUEST:
                raise InvalidRequest(f"the request is over {_LARGEST_REQUEST:,} bytes", code="too_large")
    except ClientDisconnect:
        raise InvalidRequest("the request was cut short") from None
    return bytes(body)


def _json(value: object, status: int = 200) -> Response:
    return Response(json.encode(value), status, media_type="application/json")


async def _failed(_: Request, error: Exception) -> Response:
    assert isinstance(error, PeergateError)
    return _json(error.reply(), _STATUS.get(error.code, 400))
