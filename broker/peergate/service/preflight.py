"""What must be true of the store before anything in it is believed."""

from peergate.deployment import Deployment
from peergate.service.archiver import check_continuity
from peergate.service.members import TENANTS
from peergate.store import safety
from peergate.store.archive import Archive
from peergate.store.database import Database, key
from peergate.store.lease import read_head
from peergate.store.topology import Store
from peergate.wire.errors import PeergateError
from peergate.wire.names import MAIN_TENANT

RESTORING = key(MAIN_TENANT, "restoring")


def open_store(deployment: Deployment) -> Store:
    return Store(deployment.redis, ca_file=deployment.ca_file, min_replicas=deployment.min_replicas)


async def tenants(database: Database) -> list[str]:
    """`main` first. It reads no row, so it works on any format."""
    names = await database.read("HKEYS", key(MAIN_TENANT, TENANTS.name))
    return [MAIN_TENANT, *sorted({name.decode() for name in names} - {MAIN_TENANT})]


async def check_store(store: Store, deployment: Deployment) -> None:
    for node in await store.primaries():
        await safety.require(node)
    await check_data(store, deployment)


async def check_data(store: Store, deployment: Deployment) -> None:
    await check_not_restoring(store)
    for tenant in await tenants(store):
        # In this order, since a running replica may sign more meanwhile.
        signed = Archive(deployment.audit_folder / tenant).last_checkpoint()
        check_continuity(tenant, signed, await read_head(store, tenant))


async def check_not_restoring(database: Database) -> None:
    if await database.read("EXISTS", RESTORING):
        hint = "Wait for it, or if it was interrupted, run `peergate restore` again."
        raise PeergateError("a restore into this Redis has not finished", hint=hint, code="restoring")
