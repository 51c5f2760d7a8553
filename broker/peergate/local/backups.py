"""A backup is one zip: the home's keys and configuration, a snapshot of each Redis primary, and the audit files."""

import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, aclosing, asynccontextmanager, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from msgspec import DecodeError, Struct, json

from peergate import deployment
from peergate.deployment import Deployment
from peergate.home import Home, make_private, write_private
from peergate.local import keys, servers
from peergate.service import preflight, recovery
from peergate.service.members import creds_text
from peergate.service.recovery import Recovered
from peergate.store import safety, snapshots
from peergate.store.lease import FORMAT, check_format, read_head
from peergate.store.node import Node
from peergate.store.topology import Store
from peergate.wire.addresses import parse_redis
from peergate.wire.errors import Conflict, InvalidRequest, PeergateError, Unavailable
from peergate.wire.names import FIRST_OPERATOR, MAIN_TENANT

type Say = Callable[[str], None]

_MANIFEST = "manifest.json"
_SECRET = "keys/root.secret"
_SETUP = re.compile(
    r"keys/(root\.secret|ca\.key)|deployment\.toml|ca\.pem|url|servers/[\w-]+/((nats|redis|sentinel)\.conf|\w+\.pem)"
)
_AUDIT = re.compile(r"audit/[\w-]+/(lost-\w+/)?([\d-]+\.jsonl|checkpoints)")


class _Format(Struct):
    format: int


class Manifest(Struct, frozen=True, kw_only=True):
    format: int
    taken_at: datetime
    tenants: list[str]
    snapshots: int
    database: int


async def back_up(home: Home, file: Path, say: Say) -> Manifest:
    if file.exists():
        raise Conflict(f"{file} already exists", hint="Give each backup its own name.")
    found = deployment.find(home)
    keys.load(home)
    async with _store(home, found, say, share=True) as store:
        await preflight.check_data(store, found)
        tenants, main = await preflight.tenants(store), await store.primary(MAIN_TENANT)
        # Main's goes last, so that it lists every tenant that the others hold.
        nodes = sorted(await store.primaries(), key=lambda node: node is main)
        database = int(found.redis.name or 0) if found.redis.shape == "single" else 0
        manifest = Manifest(
            format=FORMAT, taken_at=datetime.now(UTC), tenants=tenants, snapshots=len(nodes), database=database
        )
        with _written_whole(file) as backup:
            backup.writestr(_MANIFEST, json.encode(manifest))
            for number, node in enumerate(nodes):
                with backup.open(f"redis/{number}.rdb", "w", force_zip64=True) as entry:
                    await snapshots.snapshot(node, entry.write)
            # After the snapshots, so that the files hold every record that had left Redis by then.
            for path in sorted(
                path for top in ("*", "keys/*", "servers/*/*", "audit/*/**/*") for path in home.path.glob(top)
            ):
                if _SETUP.fullmatch(name := path.relative_to(home.path).as_posix()) or _AUDIT.fullmatch(name):
                    backup.write(path, name)
    return manifest


async def restore(home: Home, file: Path, say: Say, *, reissue: bool) -> tuple[Manifest, list[Recovered]]:
    with _opened(file) as (backup, manifest):
        if home.secret_file.exists() and home.secret_file.read_bytes().strip() != backup.read(_SECRET).strip():
            raise Conflict(f"{home.path} has another broker's keys", hint="Restore into a new --home.")
        home.make()
        _unpack(backup, _SETUP, home)
        found = deployment.find(home)
        async with _store(home, found, say, share=False) as store:
            await _begin(store, home)
            _unpack(backup, _AUDIT, home)
            for number in range(manifest.snapshots):
                async with _loaded(backup, f"redis/{number}.rdb", manifest.database, home, say) as source:
                    await snapshots.copy(source, store)
            cause = f"Restored from a backup taken at {manifest.taken_at:%Y-%m-%d %H:%M:%S} UTC."
            return manifest, await _finish(home, found, store, cause, reissue)


async def accept_loss(home: Home, say: Say, *, reissue: bool) -> list[Recovered]:
    """Go on from whatever the home's Redis holds now."""
    found = deployment.find(home)
    async with _store(home, found, say, share=False) as store:
        await read_head(store, MAIN_TENANT)
        await preflight.check_not_restoring(store)
        await recovery.require_idle(store)
        return await _finish(home, found, store, "An operator accepted that Redis had lost data.", reissue)


async def _begin(store: Store, home: Home) -> None:
    """Until the mark is removed nothing is served, so a restore that is interrupted can only be run again."""
    try:
        for node in await store.primaries():
            await safety.require(node)
    except Unavailable as error:
        error.hint = f"The keys and configuration are now in {home.path}. Start an empty Redis, and run this again."
        raise
    if await store.read("EXISTS", preflight.RESTORING):
        await snapshots.clear(store, but=preflight.RESTORING.encode())
        return
    for node in await store.primaries():
        async for _ in snapshots.keys(node):
            hint = "A restore never overwrites. Use a new --home, or name an empty Redis in its deployment.toml."
            raise Conflict(f"Redis at {node.name} already holds a broker's data", hint=hint)
    await store.read("SET", preflight.RESTORING, 1)


async def _finish(home: Home, found: Deployment, store: Store, cause: str, reissue: bool) -> list[Recovered]:
    authority = keys.load(home)
    recovered = await recovery.recover(authority, found, store, cause)
    for each in recovered:
        operators = [member.name for member in each.members if member.role == "operator"]
        wanted = [FIRST_OPERATOR] if FIRST_OPERATOR in operators else operators
        for member in each.members:
            if member.name in wanted or (reissue and not member.parent):
                text = creds_text(authority, each.tenant, member.name, member.role, member.serial, member.expires_at)
                write_private(home.creds(each.tenant, member.name), text)
    await store.read("DEL", preflight.RESTORING)
    return recovered


@asynccontextmanager
async def _store(home: Home, found: Deployment, say: Say, *, share: bool) -> AsyncIterator[Store]:
    """The home's Redis. That of a `peergate up` is started for the while, unless it runs and may be shared."""
    async with AsyncExitStack() as stack:
        if found.redis == parse_redis(home.local_redis_url):
            try:
                claimed = await stack.enter_async_context(servers.claim(home))
            except PeergateError:
                if not share:
                    raise
            else:
                await stack.enter_async_context(servers.redis(claimed, say))
        yield await stack.enter_async_context(aclosing(preflight.open_store(found)))


@asynccontextmanager
async def _loaded(backup: zipfile.ZipFile, name: str, database: int, home: Home, say: Say) -> AsyncIterator[Node]:
    """A snapshot in a Redis of its own, from which keys can go to a store of any shape."""
    with tempfile.TemporaryDirectory(dir=home.path, prefix=".restore-") as folder:
        scratch = Home(Path(folder))
        make_private(scratch.path / "redis")
        with backup.open(name) as packed, (scratch.path / "redis" / "dump.rdb").open("wb") as unpacked:
            shutil.copyfileobj(packed, unpacked)
        address = replace(parse_redis(scratch.local_redis_url), name=str(database))
        async with (
            servers.claim(scratch) as claimed,
            servers.redis(claimed, say, durable=False),
            aclosing(Node(address)) as node,
        ):
            yield node


def _unpack(backup: zipfile.ZipFile, names: re.Pattern[str], home: Home) -> None:
    """A file that the home already has is at least as new, and stays."""
    for name in filter(names.fullmatch, backup.namelist()):
        if not (home.path / name).exists():
            write_private(home.path / name, backup.read(name))


@contextmanager
def _written_whole(file: Path) -> Iterator[zipfile.ZipFile]:
    if not file.parent.is_dir():
        raise InvalidRequest(f"there is no folder {file.parent}")
    with tempfile.NamedTemporaryFile(dir=file.parent, prefix=".backup-") as partial:
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as backup:
            yield backup
        partial.flush()
        os.fsync(partial.fileno())
        os.link(partial.name, file)


@contextmanager
def _opened(file: Path) -> Iterator[tuple[zipfile.ZipFile, Manifest]]:
    with ExitStack() as stack:
        try:
            backup = stack.enter_context(zipfile.ZipFile(file))
            check_format(str(file), json.decode(backup.read(_MANIFEST), type=_Format).format)
            manifest = json.decode(backup.read(_MANIFEST), type=Manifest)
            for name in (_SECRET, *(f"redis/{number}.rdb" for number in range(manifest.snapshots))):
                backup.getinfo(name)
            if damaged := backup.testzip():
                raise zipfile.BadZipFile(f"{damaged} fails its checksum")
        except (zipfile.BadZipFile, zlib.error, KeyError, DecodeError, EOFError) as error:
            raise InvalidRequest(f"{file} is damaged, or is not a peergate backup: {error}") from None
        yield backup, manifest
