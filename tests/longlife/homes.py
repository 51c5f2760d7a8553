"""A home's data as plain JSON, which any version of Redis can load. `./dev sample-home` keeps one for this format."""

import json
import os
import tempfile
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import anyio
import redis

from longlife import workload
from peergate.home import Home, write_private
from peergate.local import servers
from peergate.local.up import up
from peergate.service import dispatcher  # noqa: F401 (it loads every feature's tables)
from peergate.service.registry import WHEN_DUE
from peergate.service.sources import SWEEPS
from peergate.store.cold import ColdTable
from peergate.store.lease import FORMAT
from peergate.store.state import Slot
from peergate.store.tables import Table
from support.team import Team, eventually

SAMPLES = Path(__file__).with_name("samples")
PREFIX = "pg:{main}:"
SECRET = "0" * 64
"""No secret at all, so that a sample holds nothing worth keeping private."""

TABLES = dict(Table.by_name)
COLD_TABLES = {slot.name: slot for slot in Slot.declared if isinstance(slot, ColdTable)}


def kinds(keys):
    return {key.partition(":")[0] for key in keys}


@asynccontextmanager
async def serving(home):
    """A broker in this process, as its tenant `main` and its interceptor."""
    async with up(home, port=0, say=print) as (url, interceptor), AsyncExitStack() as stack:
        broker = SimpleNamespace(home=home.path, url=url)
        yield await Team(broker, "main", home.creds("main", "operator").read_text(), stack).open(), interceptor


@asynccontextmanager
async def _store(home):
    async with servers.claim(home) as claimed, servers.redis(claimed, print):
        with redis.Redis(unix_socket_path=str(home.path / "run" / "redis.sock"), decode_responses=True) as client:
            yield client


async def dump(home):
    """Each key's value under its type's name, with `expires` if it has a time to live; and the audit files."""
    keys = {}
    async with _store(home) as client:
        for key in sorted(client.keys()):
            assert key.startswith(PREFIX), f"{key} belongs to no tenant"
            kind = client.type(key)
            value = {"string": client.get, "hash": client.hgetall, "stream": client.xrange}[kind](key)
            keys[key.removeprefix(PREFIX)] = {kind: value} | ({"expires": True} if client.pttl(key) >= 0 else {})
    files = {path.name: path.read_text() for path in sorted((home.path / "audit" / "main").iterdir())}
    return {"keys": keys, "audit_files": files}


async def load(data, folder):
    home = Home(folder)
    write_private(home.secret_file, SECRET)
    for name, text in data["audit_files"].items():
        write_private(folder / "audit" / "main" / name, text)
    async with _store(home) as client:
        batch = client.pipeline()
        for name, entry in data["keys"].items():
            if "string" in entry:
                batch.set(PREFIX + name, entry["string"], ex=3600 if entry.get("expires") else None)
            elif "hash" in entry:
                batch.hset(PREFIX + name, mapping=entry["hash"])
            for id, fields in entry.get("stream", ()):
                batch.xadd(PREFIX + name, fields, id=id)
        batch.execute()
    return home


async def lived_in(folder):
    """The data that the workload leaves."""
    home = Home(folder)
    write_private(home.secret_file, SECRET)
    # A sweep or a chore is over in a moment, so it is stopped where it begins.
    stopped = dict.fromkeys((SWEEPS.name, "departures", "evicting", "releasing", "voiding_grants"), lambda *_: None)
    with patch.dict(os.environ, PEERGATE_AUDIT_KEEP="40"), patch.dict(WHEN_DUE, stopped):
        async with serving(home) as (team, _):
            await workload.play(team)
            await workload.interrupt_chores(team)
            await eventually(lambda: list(folder.glob("audit/main/*.jsonl")))
    data = await dump(home)
    missing = (TABLES.keys() | COLD_TABLES.keys()) - kinds(data["keys"])
    assert not missing, f"workload.py leaves no row in {sorted(missing)}"
    return data


async def _keep_sample():
    with tempfile.TemporaryDirectory() as folder:
        text = json.dumps(await lived_in(Path(folder) / "home"), indent=1, ensure_ascii=False, sort_keys=True)
    for private in (folder, str(Path.cwd()), f"{Path.home()}/", "NKEY SEED", "eyJ"):
        assert private not in text, f"the sample would hold {private}"
    sample = SAMPLES / f"format-{FORMAT}.json"
    sample.write_text(text + "\n")
    print(f"wrote {sample}: {len(text):,} characters")


if __name__ == "__main__":
    anyio.run(_keep_sample)
