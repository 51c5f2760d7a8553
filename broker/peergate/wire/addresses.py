"""The URLs of NATS and Redis, and the rule that only loopback goes without TLS."""

import ipaddress
import os
import re
import ssl
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, cast
from urllib.parse import quote as escape
from urllib.parse import unquote, unquote_to_bytes

from peergate.wire.errors import InvalidRequest, PeergateError, quote

Shape = Literal["single", "sentinel", "cluster"]

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_][a-z0-9_.-]*))(?::(\d{1,5}))?", re.ASCII)
_REDIS = re.compile(r"redis(s)?(?:\+(sentinel|cluster))?://(?:([^:@]*):(.*)@)?([^/@]+)(?:/([\w.-]*))?", re.ASCII)
_REDIS_FORMS = "Use redis[s]://HOST, redis[s]+sentinel://HOST,HOST/NAME, redis[s]+cluster://HOST,HOST or unix:///PATH."


class UnsafeServer(PeergateError):
    """A server's version or settings would break a guarantee."""

    code = "unsafe_server"


class Endpoint(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def loopback(self) -> bool:
        return is_loopback(self.host)


@dataclass(frozen=True, kw_only=True)
class NatsAddress:
    endpoints: tuple[Endpoint, ...]
    tls: bool

    def urls(self) -> list[str]:
        return [f"{'tls' if self.tls else 'nats'}://{endpoint}" for endpoint in self.endpoints]


@dataclass(frozen=True, kw_only=True)
class RedisAddress:
    """`endpoints` are the server, the sentinels, or some of the cluster's nodes. A socket has none."""

    shape: Shape = "single"
    endpoints: tuple[Endpoint, ...] = ()
    socket: str | None = None
    tls: bool = False
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    name: str = ""
    """The sentinels' name for the primary, or a single server's database number."""

    def url(self) -> str:
        if self.socket:
            return f"unix://{escape(os.fsencode(self.socket))}"
        scheme = "redis" + "s" * self.tls + ("" if self.shape == "single" else f"+{self.shape}")
        login = f"{escape(self.username or '', safe='')}:{escape(self.password, safe='')}@" if self.password else ""
        return f"{scheme}://{login}{','.join(map(str, self.endpoints))}{'/' * bool(self.name)}{self.name}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def parse_endpoint(text: str, default_port: int) -> Endpoint:
    found = _HOST.fullmatch(text.strip().lower())
    if not found or not 0 < int(found[3] or default_port) < 65536:
        raise InvalidRequest(f"{quote(text)} is not HOST or HOST:PORT")
    return Endpoint(found[1] or found[2], int(found[3] or default_port))


def parse_nats(url: str) -> NatsAddress:
    """One URL, or several with commas between. Any that asks for TLS asks for all."""
    parts = [part.strip().rpartition("://") for part in url.split(",")]
    schemes = {scheme.lower() for scheme, _, _ in parts}
    if not schemes <= {"", "nats", "tls"}:
        raise InvalidRequest(f"{quote(url)} is not a NATS URL", hint="Use tls://HOST:PORT or nats://127.0.0.1:PORT.")
    endpoints = (parse_endpoint(rest.removesuffix("/"), 4222) for _, _, rest in parts)
    return NatsAddress(endpoints=tuple(dict.fromkeys(endpoints)), tls="tls" in schemes)


def parse_redis(url: str) -> RedisAddress:
    """No error quotes the URL, which may hold a password."""
    url = url.strip()
    if url.startswith("unix:///"):
        return RedisAddress(socket=os.fsdecode(unquote_to_bytes(url.removeprefix("unix://"))))
    found = _REDIS.fullmatch(url)
    if not found:
        raise InvalidRequest("the Redis URL cannot be read", hint=f"{_REDIS_FORMS} A password goes as :PASSWORD@HOST.")
    shape, name = cast(Shape, found[2] or "single"), found[6] or ""
    try:
        endpoints = tuple(parse_endpoint(each, 26379 if shape == "sentinel" else 6379) for each in found[5].split(","))
    except InvalidRequest:
        raise InvalidRequest("the Redis URL has a host that is not HOST or HOST:PORT", hint=_REDIS_FORMS) from None
    if shape == "single" and len(endpoints) > 1:
        raise InvalidRequest("the Redis URL names several hosts, but neither Sentinel nor Cluster", hint=_REDIS_FORMS)
    if shape == "sentinel" and not name:
        raise InvalidRequest("the Redis URL must end in the sentinels' name for the primary", hint=_REDIS_FORMS)
    if shape != "sentinel" and name and not (shape == "single" and name.isdigit()):
        raise InvalidRequest("the Redis URL has a path that is not a single server's database", hint=_REDIS_FORMS)
    return RedisAddress(
        shape=shape,
        endpoints=tuple(dict.fromkeys(endpoints)),
        tls=bool(found[1]),
        username=unquote(found[3] or "") or None,
        password=unquote(found[4] or "") or None,
        name=name,
    )


def require_tls(server: str, endpoint: Endpoint, tls: bool) -> None:
    if not tls and not endpoint.loopback:
        scheme = "tls://" if server == "NATS" else "rediss://"
        raise UnsafeServer(f"{server} at {endpoint} is off loopback, and has no TLS", hint=f"Use a {scheme} URL.")


def tls_context(ca_file: str | os.PathLike[str] | None) -> ssl.SSLContext:
    """Trusts that file's authorities alone, or with None the system's."""
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise InvalidRequest(f"cannot use the CA file {ca_file}: {cause}") from None
