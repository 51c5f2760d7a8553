"""Saving a credential that the broker issues. The broker keeps no copy, so nothing here may lose one."""

import base64
import os
import tempfile
from pathlib import Path

import click
from msgspec import json, to_builtins

from peergate.bus.credentials import BadCredentials, Credentials
from peergate.cli import session
from peergate.cli.output import BROKEN, say, show, wants_json
from peergate.home import Home, make_private, write_private
from peergate.wire.errors import Conflict, PeergateError
from peergate.wire.ops.identity import Issued


def destination(out: str | None, tenant: str, name: str) -> Path | None:
    """Where the credential will go, or None for standard output. This fails, if it will, before one is issued."""
    if out == "-":
        return None
    if out == "":
        raise click.UsageError("--out is empty: give a file, a folder or -.")
    own_path = session.target("operator")[0]
    own = Credentials.read(own_path)
    if out:
        path = Path(os.path.expanduser(out))  # noqa: PTH111 (pathlib's raises for an unknown user)
        if path.is_dir() or out.endswith("/"):
            path /= f"{name}.creds"
    elif (own.tenant, own.name) == (tenant, name) and own_path.is_file():
        path = own_path
    else:
        path = _home_of(own_path).creds(tenant, name)
    path = Path(os.path.realpath(path))
    if path.exists() and not _replaceable(path, (_issuer(own), tenant, name)):
        raise Conflict(
            f"{path} exists, and is not a credential of {name} from this broker",
            hint="Nothing was changed. Move it away, or choose another file with --out.",
        )
    try:
        if not path.parent.exists():
            make_private(path.parent)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        hint = "Nothing was changed. Choose another file with --out."
        raise PeergateError(f"cannot write {path}: {error.strerror}", hint=hint, code="os_error") from None
    return path


def hand_over(issued: Issued, path: Path | None, done: str, advice: str = "") -> int:
    """Save the credential and say so. If it cannot be saved it is printed, since it cannot be had again."""
    code = 0
    if path:
        try:
            write_private(path, issued.creds)
        except OSError as error:
            say(f"error: cannot write {path}: {error.strerror}", colour="red", err=True)
            done, code = f"{done} The credential is on standard output instead: save it, and keep it private.", BROKEN
        else:
            saved = {"name": issued.name, "tenant": issued.tenant, "serial": issued.serial, "creds_file": str(path)}
            show(saved, f"{done}\nThe credential is in {path}\n{advice}".rstrip())
            return code
    if not wants_json() or code:
        say(done, err=True)
    show(to_builtins(issued), issued.creds.rstrip())
    return code


def _home_of(creds: Path) -> Home:
    """Unless a home was named, the one that holds the caller's credential: there the new one finds the same broker."""
    folders = creds.absolute().parents
    named = click.get_current_context().meta.get("home") or os.environ.get("PEERGATE_HOME")
    return Home(folders[2]) if not named and len(folders) > 2 and folders[1].name == "creds" else session.home()


def _replaceable(path: Path, owner: tuple[str, str, str]) -> bool:
    if not path.is_file():
        return False
    try:
        old = Credentials.read(path)
    except BadCredentials:
        return path.stat().st_size == 0
    return (_issuer(old), old.tenant, old.name) == owner


def _issuer(credentials: Credentials) -> str:
    return str(json.decode(base64.urlsafe_b64decode(credentials.jwt.split(".")[1] + "==")).get("iss"))
