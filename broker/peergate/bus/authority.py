"""The keys that sign every credential, and the JWTs that NATS checks them by."""

import base64
import hashlib
import hmac
import secrets
import time
from collections.abc import Mapping
from typing import Any

import nkeys
from msgspec import json

from peergate.bus.credentials import Credentials
from peergate.wire import subjects

CLAIMS_UPDATE = "$SYS.REQ.CLAIMS.UPDATE"
REPLICAS = "peergate.replicas"

# In the year 2100. Voiding every credential issued before some time must not void the interceptor's own.
_NEVER_VOID = 4_102_444_800

_HEADER = {"typ": "JWT", "alg": "ed25519-nkey"}
# NATS reads an absent limit as zero.
_USER_LIMITS = {"subs": -1, "data": -1, "payload": -1}
_ACCOUNT_LIMITS = _USER_LIMITS | {"imports": -1, "exports": -1, "wildcards": True, "conn": -1, "leaf": 0}


def new_secret() -> str:
    return secrets.token_hex(32)


class Authority:
    """Derives every key from one secret, so that Redis stores none and a lost reply's credential can be made again."""

    def __init__(self, secret: str) -> None:
        self._secret = bytes.fromhex(secret)
        self._operator = self._key(nkeys.PREFIX_BYTE_OPERATOR, "operator")
        self._system = self._key(nkeys.PREFIX_BYTE_ACCOUNT, "system")
        self._agents = self._key(nkeys.PREFIX_BYTE_ACCOUNT, "agents")

    @property
    def system_account(self) -> str:
        return _public(self._system)

    def operator_jwt(self) -> str:
        claims = {"type": "operator", "system_account": self.system_account}
        return _sign(self._operator, self._operator, "peergate", claims)

    def system_jwt(self) -> str:
        return _sign(self._operator, self._system, "system", {"type": "account", "limits": _ACCOUNT_LIMITS})

    def account_jwt(self, revocations: Mapping[str, int], issued: int) -> str:
        """The agents' account. `revocations` maps a public key, or `*`, to the last issue time that is void."""
        claims = {"type": "account", "limits": _ACCOUNT_LIMITS, "revocations": dict(revocations)}
        return _sign(self._operator, self._agents, "agents", claims, issued)

    def public_key(self, tenant: str, name: str, serial: str) -> str:
        return _public(self._member_key(tenant, name, serial))

    def member(
        self, tenant: str, name: str, role: str, serial: str, *, issued: int, expires: int | None = None
    ) -> Credentials:
        """An agent's or operator's credential: it publishes its own calls and reads its own replies and inbox."""
        publish = [subjects.call(tenant, name, ">")]
        subscribe = [f"{subjects.reply_prefix(tenant, name)}.>", subjects.inbox(tenant, name, ">")]
        key = self._member_key(tenant, name, serial)
        return _user(self._agents, key, (tenant, name, role), publish, subscribe, issued, expires)

    def interceptor(self) -> Credentials:
        """It cannot publish a call, so no reply subject can make it speak for anyone."""
        key = self._key(nkeys.PREFIX_BYTE_USER, "interceptor")
        publish = ["peergate.inbox.>", "peergate.reply.>", REPLICAS]
        subscribe = ["peergate.call.>", REPLICAS]
        return _user(self._agents, key, ("_", "interceptor", "service"), publish, subscribe, _NEVER_VOID)

    def audit_seed(self) -> bytes:
        """Of the Ed25519 key that signs checkpoints."""
        return self.derive("audit")

    def derive(self, purpose: str) -> bytes:
        return hmac.digest(self._secret, purpose.encode(), "sha256")

    def system_user(self) -> Credentials:
        key = self._key(nkeys.PREFIX_BYTE_USER, "system")
        return _user(self._system, key, ("_", "system", "service"), [CLAIMS_UPDATE], ["_INBOX.>"])

    def _member_key(self, tenant: str, name: str, serial: str) -> Any:
        return self._key(nkeys.PREFIX_BYTE_USER, f"member {tenant} {name} {serial}")

    def _key(self, prefix: int, purpose: str) -> Any:
        return nkeys.from_seed(nkeys.encode_seed(self.derive(f"{prefix} {purpose}"), prefix))


def _public(key: Any) -> str:
    return str(key.public_key.decode())


def _user(
    account: Any,
    key: Any,
    who: tuple[str, str, str],
    publish: list[str],
    subscribe: list[str],
    issued: int | None = None,
    expires: int | None = None,
) -> Credentials:
    claims = {"type": "user", "pub": {"allow": publish}, "sub": {"allow": subscribe}, **_USER_LIMITS}
    jwt = _sign(account, key, ".".join(who), claims, issued, expires)
    return Credentials(tenant=who[0], name=who[1], role=who[2], jwt=jwt, seed=key.seed.decode())


def _sign(
    issuer: Any, subject: Any, name: str, nats: dict[str, Any], issued: int | None = None, expires: int | None = None
) -> str:
    claims = {
        "iat": issued or int(time.time()),
        "iss": _public(issuer),
        "sub": _public(subject),
        "name": name,
        "nats": nats | {"version": 2},
    }
    if expires:
        claims["exp"] = expires
    claims["jti"] = base64.b32encode(hashlib.sha256(json.encode(claims)).digest()).decode().rstrip("=")
    signed = _base64(json.encode(_HEADER)) + b"." + _base64(json.encode(claims))
    return (signed + b"." + _base64(issuer.sign(signed))).decode()


def _base64(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")
