"""Signs a tenant's audit trail now and then, and moves its old records from Redis to files."""

import logging
import time
from contextlib import suppress
from datetime import UTC, datetime

import anyio
from anyio import to_thread

from peergate.bus.authority import Authority
from peergate.home import make_private, write_private
from peergate.store.archive import Archive, Block
from peergate.store.audit import AUDIT, first_in_redis, first_of
from peergate.store.state import State
from peergate.wire.chain import sign
from peergate.wire.errors import PeergateError
from peergate.wire.ops.audit import Checkpoint

log = logging.getLogger(__name__)

_PAUSE_S = 0.5
_CHECKPOINT_S = 60
_RETRY_S = 10
_SEGMENT_RECORDS = 20_000
_SEGMENT_WHEN_FULL = 1_000


class WentBack(PeergateError):
    """Redis has less of a tenant than it once had."""

    code = "store_went_back"


def check_continuity(tenant: str, signed: Checkpoint | None, head: dict[str, str]) -> None:
    """Older data may hold a grant that was since spent, or a credential that was since revoked."""
    seq = int(head.get("audit_seq", 0))
    if signed and (signed.seq > seq or (signed.seq == seq and signed.hash != head.get("audit_hash"))):
        raise WentBack(
            f"Redis holds the tenant {tenant} up to audit record {seq:,}, which contradicts the checkpoint of record "
            f"{signed.seq:,} signed at {signed.at:%Y-%m-%d %H:%M:%S} UTC: it has lost data, or is an older copy",
            hint="Bring back the current data, or go on from this with `peergate restore --accept-loss`.",
        )


def checkpoint(authority: Authority, state: State) -> Checkpoint:
    return sign(authority.audit_seed(), state.tenant, *state[AUDIT].head, datetime.now(UTC))


class Archiver:
    def __init__(self, authority: Authority, state: State, archive: Archive, keep: int) -> None:
        self._authority = authority
        self._state = state
        self._trail = state[AUDIT]
        self._archive = self._trail.archive = archive
        self._keep = keep
        last = archive.last_checkpoint()
        check_continuity(state.tenant, last, state.lease.head)
        self._signed = last.seq if last else 0

    async def run(self) -> None:
        first, due = await first_in_redis(self._state.database, self._state.tenant), 0.0
        try:
            while True:
                await anyio.sleep(_PAUSE_S)
                try:
                    first = await self._move_from(first)
                    if time.monotonic() >= due and self._trail.head[0] > self._signed:
                        await to_thread.run_sync(self._sign)
                        due = time.monotonic() + _CHECKPOINT_S
                except OSError as error:
                    log.error("audit records stay in Redis: %s cannot be written: %s", self._archive.folder, error)
                    await anyio.sleep(_RETRY_S)
        finally:
            with anyio.CancelScope(shield=True), suppress(OSError):
                await to_thread.run_sync(self._sign)

    async def _move_from(self, first: int) -> int:
        """The last block always stays, so that Redis itself knows where the files end."""
        while True:
            size, keep = min(self._keep // 2, _SEGMENT_RECORDS), self._keep
            least = size
            if self._state.database.full:
                least, keep = min(size, _SEGMENT_WHEN_FULL), 0
            before = self._trail.head[0] - keep
            if before - first < least or not (blocks := await self._trail.oldest(size, before)):
                return first
            await to_thread.run_sync(self._save, blocks)
            await self._trail.drop_through(blocks[-1][0])
            first = blocks[-1][0] + 1

    def _save(self, blocks: list[Block]) -> None:
        self._sign()
        path = self._archive.segment_path(first_of(blocks[0]), blocks[-1][0])
        write_private(path, b"".join(lines + b"\n" for _, lines in blocks))

    def _sign(self) -> None:
        signed = checkpoint(self._authority, self._state)
        if signed.seq > self._signed:
            if not self._archive.folder.exists():
                make_private(self._archive.folder)
            self._archive.add_checkpoint(signed)
            self._signed = signed.seq
