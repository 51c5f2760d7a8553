"""A seat: one runtime joined as one agent. `peergate connect` writes it, and the shims and the sidecar read it."""

import hashlib
import os
import sys
from pathlib import Path
from typing import Self

from msgspec import DecodeError, Struct, json

from peergate.home import Home
from peergate.wire.errors import PeergateError

# A socket's path holds 104 bytes on macOS.
_SOCKET_BYTES = 100


class Seat(Struct, frozen=True, kw_only=True):
    """`folder` has the sidecar's state. `guarded` are the paths that the runtime's tools may not touch."""

    runtime: str
    tenant: str
    name: str
    home: str
    creds: str
    folder: str
    socket: str
    command: list[str]
    url: str | None = None
    config: str = ""
    project: str | None = None
    guarded: list[str] = []

    @classmethod
    def new(cls, home: Home, runtime: str, tenant: str, name: str, url: str | None = None) -> Self:
        folder = folder_of(home, tenant, name)
        socket = folder / "socket"
        if len(bytes(socket)) > _SOCKET_BYTES:
            short = hashlib.sha256(bytes(folder)).hexdigest()[:16]
            # TMPDIR may itself be too long.
            socket = Path("/tmp", f"peergate-{os.getuid()}-{short}", "socket")
        return cls(
            runtime=runtime,
            tenant=tenant,
            name=name,
            home=str(home.path),
            creds=str(home.creds(tenant, name)),
            folder=str(folder),
            socket=str(socket),
            # Neither the runtime's working folder nor its PYTHONPATH may choose what the sidecar imports.
            command=[sys.executable, "-E", "-P", "-m", "peergate_adapters.sidecar"],
            url=url,
            guarded=[str(home.path), str(socket.parent)],
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return json.decode(path.read_bytes(), type=cls)
        except (OSError, DecodeError) as error:
            raise PeergateError(
                f"cannot read the seat {path}: {error}", hint="`peergate connect` writes it.", code="bad_seat"
            ) from None

    @property
    def path(self) -> Path:
        return Path(self.folder, "seat.json")

    def text(self) -> str:
        return json.format(json.encode(self)).decode() + "\n"


def folder_of(home: Home, tenant: str, name: str) -> Path:
    return home.path / "seats" / tenant / name
