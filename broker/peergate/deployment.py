"""Where an interceptor's servers are: a home's `deployment.toml`, with the environment over it."""

import os
import ssl
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from peergate.home import Home
from peergate.wire.addresses import NatsAddress, RedisAddress, parse_nats, parse_redis, require_tls, tls_context
from peergate.wire.errors import InvalidRequest, PeergateError

FILE = "deployment.toml"


class _Written(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    nats_url: str
    redis_url: str
    ca: str | None = None
    min_replicas: Annotated[int, Meta(ge=0, le=16)] | None = None
    audit_keep: Annotated[int, Meta(ge=10)] = 100_000


@dataclass(frozen=True, kw_only=True)
class Deployment:
    nats: NatsAddress
    redis: RedisAddress
    ca_file: Path | None
    min_replicas: int | None
    """How many Redis replicas must confirm a commit at the least. None leaves that to the shape."""
    audit_folder: Path
    audit_keep: int
    """How many of a tenant's newest audit records stay in Redis."""

    @property
    def nats_url(self) -> str:
        return ",".join(self.nats.urls())

    def nats_tls(self) -> ssl.SSLContext | None:
        return tls_context(self.ca_file) if self.nats.tls else None


def read(home: Path, *, environment: bool = True) -> Deployment:
    """A home that `peergate init` made."""
    try:
        written = tomllib.loads((home / FILE).read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        hint = "`peergate init` writes it. `peergate up` needs none: it runs its own servers."
        raise PeergateError(f"there is no {FILE} in {home}", hint=hint, code="not_initialised") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InvalidRequest(f"{home / FILE} cannot be read: {error}") from None
    return _checked(
        home, written | (_from_environment(*_Written.__struct_fields__) if environment else {}), str(home / FILE)
    )


def local(home: Home, nats_url: str) -> Deployment:
    """The home of a `peergate up`."""
    values = {"nats_url": nats_url, "redis_url": home.local_redis_url} | _from_environment("audit_keep")
    return _checked(home.path, values, "a setting")


def find(home: Home) -> Deployment:
    """Either kind of home."""
    if (home.path / FILE).exists():
        return read(home.path)
    if url := home.url():
        return local(home, url)
    hint = "Pass --home, or make one with `peergate up` or `peergate init`."
    raise PeergateError(f"there is no broker in {home.path}", hint=hint, code="not_initialised")


def _from_environment(*names: str) -> dict[str, str]:
    found = {name: value for name in names if (value := os.environ.get(f"PEERGATE_{name.upper()}", "").strip())}
    return found | ({"ca": str(Path(found["ca"]).absolute())} if "ca" in found else {})


def _checked(home: Path, values: dict[str, Any], source: str) -> Deployment:
    try:
        written = msgspec.convert(values, _Written, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidRequest(f"{source} or its PEERGATE_ variable is wrong: {error}") from None
    nats, redis = parse_nats(written.nats_url), parse_redis(written.redis_url)
    for endpoint in nats.endpoints:
        require_tls("NATS", endpoint, nats.tls)
    for endpoint in redis.endpoints:
        require_tls("Redis", endpoint, redis.tls)
    return Deployment(
        nats=nats,
        redis=redis,
        ca_file=home / written.ca if written.ca else None,
        min_replicas=written.min_replicas,
        audit_folder=home / "audit",
        audit_keep=written.audit_keep,
    )
