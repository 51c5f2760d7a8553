"""Makes older data safe to serve. Nothing says what was spent, revoked or handed out since, so all of it ends."""

from datetime import UTC, datetime
from functools import partial

import anyio
from msgspec import Struct
from msgspec.structs import replace

from peergate.bus.authority import Authority
from peergate.bus.link import Link
from peergate.bus.resolver import Resolver
from peergate.deployment import Deployment
from peergate.service import grants, leases, preflight
from peergate.service.call import Broker, Call
from peergate.service.members import MEMBERS, TENANTS, Member, new_serial
from peergate.service.revocations import Revocations
from peergate.service.writer import Writer
from peergate.store.archive import Archive
from peergate.store.database import LEASE_MS, Command, key
from peergate.store.lease import Lease, read_head
from peergate.store.state import State, variadic
from peergate.store.topology import Store
from peergate.wire.errors import Conflict
from peergate.wire.names import MAIN_TENANT

_REPLICA = "restore"


class Recovered(Struct, kw_only=True):
    tenant: str
    audit_records: int
    members: list[Member] = []
    grants_voided: int = 0
    leases_ended: int = 0


async def require_idle(store: Store) -> None:
    """A replica that was killed keeps its leases for a moment."""
    with anyio.move_on_after(LEASE_MS / 1000 + 1):
        for tenant in await preflight.tenants(store):
            while await Lease.holder(store, tenant) not in (None, _REPLICA):
                await anyio.sleep(0.1)
        return
    raise Conflict("a replica is still serving from this Redis", hint="Stop every `peergate serve` first.")


async def recover(authority: Authority, deployment: Deployment, store: Store, cause: str) -> list[Recovered]:
    # Issue times are in whole seconds, and the new credentials must be later than every old one.
    await anyio.sleep(1)
    now = datetime.now(UTC)
    for folder in deployment.audit_folder.glob("*/"):
        head = await read_head(store, folder.name)
        Archive(folder).set_aside(int(head.get("audit_seq", 0)), head.get("audit_hash"), f"lost-{now:%Y%m%dT%H%M%S}")
    link, revocations = Link(lambda _: None), Revocations(store, Resolver(authority), _REPLICA)
    broker = Broker(
        replica=_REPLICA,
        authority=authority,
        database=store,
        link=link,
        revocations=revocations,
        tracer=None,
        serve=lambda _: anyio.sleep(0),
    )
    return [await _recover(broker, store, tenant, now, cause) for tenant in await preflight.tenants(store)]


async def _recover(broker: Broker, store: Store, tenant: str, now: datetime, cause: str) -> Recovered:
    lease = await Lease.acquire(await store.primary(tenant), tenant, _REPLICA)
    if lease is None:
        raise Conflict(
            f"a replica is serving the tenant {tenant}", hint="Stop every `peergate serve`, and run it again."
        )
    result = Recovered(tenant=tenant, audit_records=int(lease.head.get("audit_seq", 0)))
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lease.keep)
        await lease.commit(await _raise_mail_numbers(lease, now))
        state = State(lease)
        await state.load()
        writer = Writer(broker, state)
        tasks.start_soon(writer.run)
        await writer.submit("store.restore", partial(_end_authority, result, now, cause))
        tasks.cancel_scope.cancel()
    await lease.release()
    return result


async def _raise_mail_numbers(lease: Lease, now: datetime) -> list[Command]:
    """Receivers drop repeats by `seq`, so new mail must not reuse the numbers of the mail that was lost."""
    stored_at, floor = key(lease.tenant, "seqs"), int(now.timestamp() * 1000)
    last = {owner.decode(): int(seq) async for owner, seq in lease.database.read_hash(stored_at)}
    owners = [member.uid async for _, member in MEMBERS.stored(lease.database, lease.tenant) if member.role == "agent"]
    return list(
        variadic("HSET", stored_at, [word for uid in owners for word in (uid, str(max(last.get(uid, 0), floor)))])
    )


def _end_authority(result: Recovered, now: datetime, cause: str, call: Call) -> None:
    if call.tenant == MAIN_TENANT:
        # NATS is told to refuse whatever was issued before main's founding, credentials unknown here included.
        for founding in list(call[TENANTS].values()):
            call[TENANTS].put(founding.name, replace(founding, serial=new_serial(now)))
    result.members = [replace(member, serial=new_serial(now)) for member in call[MEMBERS].values()]
    for member in result.members:
        call[MEMBERS].put(member.name, member)
    result.grants_voided = grants.void_all(call)
    held = list(call[leases.LEASES].values())
    for lease in held:
        leases.take_away(call, lease, "restored", "The broker was restored from older data.")
    result.leases_ended = len(held)
    counts = {"credentials": len(result.members), "grants": result.grants_voided, "leases": len(held)}
    call.audit(op="store.restore", detail=cause, facts={"voided": counts})
