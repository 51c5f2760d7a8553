"""What `peergate doctor` looks at. Nothing here changes anything."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from typing import Literal

from msgspec import Struct

from peergate.bus.authority import Authority
from peergate.client.session import operate
from peergate.deployment import Deployment
from peergate.home import Home
from peergate.local import certificates, configs, keys
from peergate.local.serve import check_nats
from peergate.service import preflight
from peergate.service.interceptor import operator_creds
from peergate.store import safety
from peergate.store.archive import Archive
from peergate.store.audit import first_in_redis
from peergate.store.lease import Lease
from peergate.store.node import Node
from peergate.store.topology import Store
from peergate.wire.errors import PeergateError
from peergate.wire.names import FIRST_OPERATOR, MAIN_TENANT
from peergate.wire.operation import Query
from peergate.wire.ops.identity import WHOAMI

_NEARLY_FULL = 0.8
_SKEW_S = 2
_RENEW = timedelta(days=30)


class Finding(Struct, frozen=True, omit_defaults=True):
    level: Literal["ok", "warning", "failed"]
    subject: str
    detail: str
    hint: str | None = None


def _failed(subject: str, error: PeergateError) -> Finding:
    return Finding("failed", subject, error.message, error.hint)


async def examine(home: Home, deployment: Deployment) -> AsyncIterator[Finding]:
    authority = keys.load(home)
    for finding in _files(home):
        yield finding
    creds, told = None, set()
    async with aclosing(preflight.open_store(deployment)) as store:
        try:
            for node in await store.primaries():
                async for finding in _primary(store, node):
                    told.add(finding.detail)
                    yield finding
            await preflight.check_data(store, deployment)
            async for finding in _tenants(store, deployment):
                yield finding
            creds = await operator_creds(store, authority, MAIN_TENANT, FIRST_OPERATOR)
        except PeergateError as error:
            if error.message not in told:
                yield _failed("store", error)
    for url in deployment.nats.urls():
        yield await _nats(authority, deployment, url, creds)


def _files(home: Home) -> Iterator[Finding]:
    secrets = [*home.path.glob("keys/*"), *home.path.glob("creds/*/*"), *home.path.glob("deployment.toml")]
    if open_to_others := [path for path in secrets if path.stat().st_mode & 0o077]:
        detail = f"others have access to {open_to_others[0]} ({len(open_to_others)} such files)"
        yield Finding("failed", "keys", detail, "Run chmod go-rwx on each, and rotate what may have been read.")
    else:
        yield Finding("ok", "keys", "readable by their owner only")
    for path in sorted(home.path.glob("servers/*/cert.pem")):
        if (ends := certificates.expiry(path.read_bytes())) < datetime.now(UTC) + _RENEW:
            hint = "Run the same `peergate init` again, copy the new files, and restart the server."
            yield Finding("warning", path.parent.name, f"its certificate ends on {ends:%Y-%m-%d}", hint)


async def _primary(store: Store, node: Node) -> AsyncIterator[Finding]:
    subject = f"redis {node.name}"
    try:
        found = [_failed(subject, fault) for fault in await safety.faults(node)]
        await node.survey(now=True)
        replicas, (used, limit) = await node.replicas(), await node.memory()
        seconds, microseconds = await node.read("TIME")
        skew = abs(int(seconds) + int(microseconds) / 1e6 - time.time())
    except PeergateError as error:
        yield _failed(subject, error)
        return
    if len(replicas) < node.quorum:
        detail = f"{len(replicas)} replicas are in step, and a commit needs {node.quorum}"
        found.append(Finding("failed", subject, detail, "Start a replica, or lower `min_replicas`."))
    if limit and used > limit * _NEARLY_FULL:
        level: Literal["failed", "warning"] = "failed" if node.full else "warning"
        found.append(Finding(level, subject, f"it uses {used / limit:.0%} of `maxmemory`", "Drain it, or raise that."))
    if skew > _SKEW_S:
        hint = "Leases, fences and expiry follow the clock: run NTP everywhere."
        found.append(Finding("warning", subject, f"its clock differs from this machine's by {skew:.0f} s", hint))
    for endpoint in replicas:
        try:
            found += [_failed(f"redis {endpoint}", fault) for fault in await safety.faults(store.node(endpoint))]
        except PeergateError as error:
            found.append(Finding("warning", f"redis {endpoint}", f"this replica cannot be checked: {error}"))
    copies = f"{len(replicas)} replicas, a commit needs at least {node.quorum}" if replicas else "no replicas"
    detail = f"durable, {used / 2**20:,.1f} MiB used, {copies}"
    for finding in found or [Finding("ok", subject, detail)]:
        yield finding


async def _tenants(store: Store, deployment: Deployment) -> AsyncIterator[Finding]:
    writers: dict[str, int] = {}
    for tenant in await preflight.tenants(store):
        if holder := await Lease.holder(store, tenant):
            writers[holder] = writers.get(holder, 0) + 1
        else:
            yield Finding("failed", f"tenant {tenant}", "no replica serves it", "Start `peergate serve`.")
        kept_from, filed = await first_in_redis(store, tenant), 0
        for segment in Archive(deployment.audit_folder / tenant).segments():
            filed = max(filed, segment.last) if segment.first <= filed + 1 else filed
        if filed + 1 < kept_from:
            detail = f"audit record {filed + 1:,} is neither in Redis nor in {deployment.audit_folder / tenant}"
            yield Finding("warning", f"tenant {tenant}", detail, "Every replica needs the same audit folder.")
    for replica, count in sorted(writers.items()):
        yield Finding("ok", f"replica {replica}", f"writes {count} tenant{'s' * (count != 1)}")


async def _nats(authority: Authority, deployment: Deployment, url: str, creds: str | None) -> Finding:
    subject = f"nats {url.partition('://')[2]}"
    try:
        server = await check_nats(authority, deployment, url)
        detail = f"version {server['version']}, {'TLS' if server.get('tls_required') else 'loopback only'}"
        if creds:
            async with operate(creds, url=url, timeout=3) as operator:
                await operator.call(WHOAMI, Query())
            detail += ", a call through it was answered"
    except PeergateError as error:
        return _failed(subject, error)
    if server["max_payload"] < configs.MAX_PAYLOAD:
        hint = f"Set `max_payload: {configs.MAX_PAYLOAD}`."
        return Finding("warning", subject, "its `max_payload` is too small for the largest messages", hint)
    return Finding("ok", subject, detail)
