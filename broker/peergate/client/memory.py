"""Saving, recalling and promoting memory."""

from collections.abc import Sequence
from typing import Any

from peergate.client.base import Client, one_of, several
from peergate.wire.errors import PeergateError
from peergate.wire.ops import memory as ops
from peergate.wire.ops.memory import Forgotten, Kind, Recollection, Saved, Tier


class Memory(Client):
    async def remember(
        self,
        text: str,
        *,
        kind: Kind | str = Kind.RETRIEVED_FACT,
        purpose: str | None = None,
        audience: Sequence[str] | None = None,
        retention_s: float | None = None,
        message: str | None = None,
        derived_from: Sequence[str] = (),
        references: Sequence[str] = (),
        id: str | None = None,
    ) -> Saved:
        """Save a candidate. Without `audience` the whole tenant may recall it; an empty one keeps it to yourself."""
        request = ops.SaveMemory(
            text=text,
            kind=one_of(Kind, kind),
            purpose=purpose,
            audience=None if audience is None else several(audience),
            retention_s=retention_s,
            message=message,
            derived_from=several(derived_from),
            references=several(references),
            id=id,
        )
        return await self.call(ops.SAVE_MEMORY, request)

    async def recall(
        self,
        query: str = "",
        *,
        min_tier: Tier | str = Tier.CANDIDATE,
        purpose: str | None = None,
        kind: Kind | str | None = None,
        source: str | None = None,
        limit: int = 10,
        offset: int = 0,
    ) -> list[Recollection]:
        """The best matches, or the newest records for an empty query. Give a model each one's `prompt`."""
        request = ops.SearchMemory(
            query=query,
            min_tier=one_of(Tier, min_tier),
            purpose=purpose,
            kind=None if kind is None else one_of(Kind, kind),
            source=source,
            limit=limit,
            offset=offset,
        )
        while True:
            try:
                return (await self.call(ops.SEARCH_MEMORY, request)).records
            except PeergateError as error:
                # The broker waits for a while before it says this, so there is no need to pause here.
                if error.code != ops.INDEXING:
                    raise

    async def memory(self, memory: str) -> Recollection:
        return await self.call(ops.SHOW_MEMORY, ops.ShowMemory(memory=memory))

    async def edit_memory(self, memory: str, **changes: Any) -> Saved:
        """Change `text`, `kind`, `purpose` or `audience`. The record becomes a candidate again."""
        if changes.get("audience") is not None:
            changes["audience"] = several(changes["audience"])
        return await self.call(ops.EDIT_MEMORY, ops.EditMemory(memory=memory, **changes))

    async def promote(
        self, memory: str, tier: Tier | str, *, evidence: Sequence[str] = (), version: int | None = None
    ) -> Saved:
        """Held means that it waits in the operator's queue, as the answer's `proposal`."""
        request = ops.PromoteMemory(memory=memory, tier=one_of(Tier, tier), evidence=several(evidence), version=version)
        return await self.call(ops.PROMOTE_MEMORY, request)

    async def revoke_memory(self, memory: str) -> Forgotten:
        """Delete a record and all that was drawn from it."""
        return await self.call(ops.REVOKE_MEMORY, ops.RevokeMemory(memory=memory))


class MemoryReview(Memory):
    """An operator's part. It recalls every record of the tenant, and its own promotions take effect at once."""

    async def revoke_source(self, source: str) -> Forgotten:
        """Delete every record that has `source` in its lineage."""
        return await self.call(ops.REVOKE_MEMORY, ops.RevokeMemory(source=source))

    async def restore_source(self, source: str) -> None:
        await self.call(ops.RESTORE_SOURCE, ops.RestoreSource(source=source))
