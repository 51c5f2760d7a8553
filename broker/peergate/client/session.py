"""Opening and closing a client."""

import os
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from pathlib import Path

import anyio

from peergate import home
from peergate.bus.credentials import BadCredentials, Credentials
from peergate.client import project as project_file
from peergate.client.agent import Agent
from peergate.client.base import Client, one_of
from peergate.client.connection import Connection
from peergate.client.operator import Operator
from peergate.wire.ops.identity import PermissionMode
from peergate.wire.ops.settings import REPORT, Layer, Report

Creds = str | os.PathLike[str]
"""A credentials file's path, or its text."""


@asynccontextmanager
async def connect(
    creds: Creds | None = None,
    *,
    url: str | None = None,
    timeout: float = 30,
    permission_mode: PermissionMode | str | None = None,
    project: str | os.PathLike[str] | None = ".",
) -> AsyncIterator[Agent]:
    """Connect as an agent. `creds` and `url` default to `PEERGATE_CREDS` and `PEERGATE_URL`.

    A call is repeated for up to `timeout` seconds. `permission_mode` is what the runtime is really running in. Each
    `peergate.toml` at or above the folder `project` is reported too; None looks for none.
    """
    layer = Layer()
    if project is not None:
        if not (folder := Path(project).expanduser()).exists():
            raise project_file.BadProjectFile(f"the project's folder {folder} does not exist")
        layer = project_file.tightening(folder)
    async with _session(Agent, "agent", creds, url, timeout) as agent:
        if permission_mode or layer != Layer():
            mode = one_of(PermissionMode, permission_mode) if permission_mode else None
            await agent.call(REPORT, Report(permission_mode=mode, project=layer))
        yield agent


def operate(
    creds: Creds | None = None, *, url: str | None = None, timeout: float = 30
) -> AbstractAsyncContextManager[Operator]:
    """Connect as an operator. The arguments are those of `connect`."""
    return _session(Operator, "operator", creds, url, timeout)


@asynccontextmanager
async def _session[C: Client](
    kind: type[C], role: str, creds: Creds | None, url: str | None, timeout: float
) -> AsyncIterator[C]:
    creds = creds or os.environ.get("PEERGATE_CREDS")
    if not creds:
        raise BadCredentials("no credential was given", hint="Pass a .creds file, or set PEERGATE_CREDS.")
    path = None if isinstance(creds, str) and "\n" in creds else Path(creds).expanduser()
    credentials = Credentials.read(path) if path else Credentials.parse(str(creds))
    if credentials.role != role:
        raise BadCredentials(f"this needs an {role}'s credential, and {credentials.name} is an {credentials.role}")
    url = url or home.find_url(path)
    credentials = replace(credentials, ca_file=credentials.ca_file or home.find_ca(url))
    connection = Connection(credentials, timeout=timeout)
    client = kind(connection)
    await connection.open(url)
    try:
        yield client
    finally:
        with anyio.CancelScope(shield=True):
            try:
                await client._leave()
            finally:
                await connection.close()


def role_of(creds: Path) -> str:
    """`agent` or `operator`."""
    return Credentials.read(creds).role
