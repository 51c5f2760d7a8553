"""What every request and response passes: the Host and Origin checks, and the security headers."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# Probes and scrapers come by whatever name their network gives. One says only "ready"; the other needs a token.
_ANY_HOST = ("/healthz", "/metrics")


class Guard:
    def __init__(self, app: ASGIApp, url: str) -> None:
        self._app = app
        self._origin = url.lower()
        self._names = {"localhost", "127.0.0.1", "::1", urlsplit(url).hostname}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["Cache-Control"] = "no-cache" if "etag" in headers else "no-store"
            await send(message)

        problem = None if scope["path"] in _ANY_HOST else self._problem(Headers(scope=scope))
        await (PlainTextResponse(problem, 403) if problem else self._app)(scope, receive, send_guarded)

    def _problem(self, headers: Headers) -> str | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        try:
            known = urlsplit(f"//{host}").hostname in self._names
        except ValueError:
            known = False
        if not known:
            return "The console is not served under this name. Set PEERGATE_CONSOLE_URL to the address that you use."
        if origin is not None and origin not in (self._origin, f"http://{host}", f"https://{host}"):
            return "The console takes no requests from other sites."
        return None
