"""The environment variables that configure the console, the metrics and the notifications."""

import os
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from peergate.wire.errors import InvalidRequest, quote

_TRACE_URL = "http://127.0.0.1:16686/trace/{trace_id}"
_SHORTEST_TOKEN = 16
_SWITCH = {"": False, "0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}


@dataclass(frozen=True, kw_only=True)
class Settings:
    public_url: str | None
    trace_url: str
    metrics_token: str | None = field(repr=False)
    notify: tuple[str, ...] = field(repr=False)
    notify_every_s: float
    notify_text: bool

    @classmethod
    def from_environment(cls) -> Self:
        token = _read("PEERGATE_METRICS_TOKEN")
        if token and len(token) < _SHORTEST_TOKEN:
            raise InvalidRequest(f"PEERGATE_METRICS_TOKEN needs at least {_SHORTEST_TOKEN} characters")
        trace_url = _web_address("PEERGATE_TRACE_URL") or _TRACE_URL
        if "{trace_id}" not in trace_url:
            raise InvalidRequest("PEERGATE_TRACE_URL lacks {trace_id}", hint=f"The default is {_TRACE_URL}")
        public_url = _web_address("PEERGATE_CONSOLE_URL").rstrip("/")
        if any(urlsplit(public_url)[2:]):
            raise InvalidRequest("PEERGATE_CONSOLE_URL has a path: the console needs a host or a port of its own")
        return cls(
            public_url=public_url or None,
            trace_url=trace_url,
            metrics_token=token or None,
            notify=tuple(_read("PEERGATE_NOTIFY").split()),
            notify_every_s=_seconds("PEERGATE_NOTIFY_EVERY_S", 60),
            notify_text=_switch("PEERGATE_NOTIFY_TEXT"),
        )


def _read(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _web_address(variable: str) -> str:
    value = _read(variable)
    try:
        parts = urlsplit(value)
        if not value or (parts.scheme in ("http", "https") and parts.hostname and parts.port != 0):
            return value
    except ValueError:
        pass
    raise InvalidRequest(f"{variable} is {quote(value)}: give an address that starts with http:// or https://")


def _seconds(variable: str, default: float) -> float:
    value = _read(variable)
    try:
        if 1 <= (seconds := float(value or default)) <= 86400:
            return seconds
    except ValueError:
        pass
    raise InvalidRequest(f"{variable} is {quote(value)}: give a number of seconds from 1 to 86400")


def _switch(variable: str) -> bool:
    value = _read(variable).lower()
    if value not in _SWITCH:
        raise InvalidRequest(f"{variable} is {quote(value)}: use 1 or 0")
    return _SWITCH[value]
