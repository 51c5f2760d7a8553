"""Reading a NATS credentials file."""

import base64
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import nkeys
from msgspec import DecodeError, Struct, json

from peergate.wire.errors import PeergateError

_JWT = re.compile(r"BEGIN NATS USER JWT-+\s+([\w-]+\.([\w-]+)\.[\w-]+)")
_SEED = re.compile(r"BEGIN USER NKEY SEED-+\s+(SU[A-Z2-7]{56})")


class BadCredentials(PeergateError):
    """A credentials file cannot be read or used."""

    code = "bad_credentials"


class _Claims(Struct):
    name: str


@dataclass(frozen=True, kw_only=True)
class Credentials:
    tenant: str
    name: str
    role: str
    jwt: str = field(repr=False)
    seed: str = field(repr=False)
    ca_file: Path | None = None
    """The authority that signed the broker's certificate: a `ca.pem` beside the file, or in the home that holds it."""

    @classmethod
    def parse(cls, text: str, source: str = "the credential") -> Self:
        jwt, seed = _JWT.search(text), _SEED.search(text)
        hint = "`peergate agent add` and `peergate agent rotate` write credentials files."
        if not jwt or not seed:
            raise BadCredentials(f"{source} has no NATS user {'seed' if jwt else 'JWT'}", hint=hint)
        try:
            tenant, name, role = json.decode(base64.urlsafe_b64decode(jwt[2] + "=="), type=_Claims).name.split(".")
        except DecodeError, ValueError:
            raise BadCredentials(f"{source} was not issued by peergate", hint=hint) from None
        return cls(tenant=tenant, name=name, role=role, jwt=jwt[1], seed=seed[1])

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            credentials = cls.parse(path.read_text(encoding="utf-8-sig"), str(path))
        except OSError as error:
            raise BadCredentials(f"cannot read {path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise BadCredentials(f"cannot read {path}: it is not UTF-8 text") from None
        folders = path.absolute().parents
        near = [folders[0], *(folders[2:3] if folders[0].parent.name == "creds" else ())]
        return replace(credentials, ca_file=next(filter(Path.is_file, (each / "ca.pem" for each in near)), None))

    def text(self) -> str:
        return (
            f"-----BEGIN NATS USER JWT-----\n{self.jwt}\n------END NATS USER JWT------\n\n"
            f"Whoever has this file is the {self.role} {self.name} of the tenant {self.tenant}. Keep it private.\n\n"
            f"-----BEGIN USER NKEY SEED-----\n{self.seed}\n------END USER NKEY SEED------\n"
        )

    def sign(self, nonce: str) -> bytes:
        return base64.b64encode(nkeys.from_seed(self.seed.encode()).sign(nonce.encode()))
