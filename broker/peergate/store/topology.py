"""Which Redis server has a tenant: the only one, the sentinels' primary, or that of the tenant's cluster slot."""

import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from peergate.store.database import Command, Database, failures, key
from peergate.store.node import Node
from peergate.wire.addresses import Endpoint, RedisAddress, require_tls, tls_context
from peergate.wire.errors import Unavailable

_FRESH_S = 0.5
_ASK_S = 1.0

type Shard = tuple[range, Node]

_EVERY_SLOT = range(REDIS_CLUSTER_HASH_SLOTS)


class Store(Database):
    """Sends each call to the server that has its key now. A writer stays with one: see `primary`."""

    def __init__(self, address: RedisAddress, *, ca_file: Path | None = None, min_replicas: int | None = None) -> None:
        if address.tls:
            tls_context(ca_file)
        self.address = address
        self._ca_file, self._min_replicas = ca_file, min_replicas
        self._nodes: dict[Endpoint | None, Node] = {}
        self._guides = deque(address.endpoints)
        self._shards: list[Shard] = []
        self._found_at = -_FRESH_S
        self._finding = anyio.Lock()
        if address.shape == "single":
            self._shards = [(_EVERY_SLOT, self.node(address.endpoints[0] if address.endpoints else None))]

    def node(self, endpoint: Endpoint | None) -> Node:
        if endpoint not in self._nodes:
            if endpoint:
                require_tls("Redis", endpoint, self.address.tls)
            ask = partial(self._undisputed, endpoint) if endpoint and self.address.shape == "sentinel" else None
            self._nodes[endpoint] = Node(
                self.address, endpoint, ca_file=self._ca_file, min_replicas=self._min_replicas, ask_sentinels=ask
            )
        return self._nodes[endpoint]

    async def primary(self, tenant: str) -> Node:
        return await self.holder(key(tenant, "").encode())

    async def primaries(self) -> list[Node]:
        return list(dict.fromkeys(node for _, node in await self._current()))

    async def holder(self, name: bytes) -> Node:
        slot = key_slot(name)
        for slots, node in await self._current():
            if slot in slots:
                return node
        raise Unavailable(f"no node of the Redis cluster has slot {slot}")

    def doubt(self) -> None:
        """After a failure, ask again, and ask another first: the last one may be on the wrong side of a split."""
        if self._found_at > 0:
            self._found_at = -_FRESH_S
            self._guides.rotate(-1)

    async def exchange(self, commands: Sequence[Command]) -> list[Any]:
        first = commands[0]
        name = first[3] if first[0] in ("EVAL", "EVALSHA") else first[1]
        node = await self.holder(name if isinstance(name, bytes) else str(name).encode())
        try:
            return await node.exchange(commands)
        except BaseException:
            self.doubt()
            raise

    async def aclose(self) -> None:
        for node in self._nodes.values():
            await node.aclose()

    async def _current(self) -> list[Shard]:
        if self.address.shape != "single":
            asked = time.monotonic()
            async with self._finding:
                if asked - self._found_at > _FRESH_S:
                    self._shards = await self._find()
                    self._found_at = time.monotonic()
        return self._shards

    async def _find(self) -> list[Shard]:
        problems = []
        for guide in list(self._guides):
            try:
                async with failures(_ASK_S):
                    return await self._ask(guide)
            except Unavailable as error:
                problems.append(f"{guide}: {error}")
                self._guides.remove(guide)
                self._guides.append(guide)
        raise Unavailable(f"Redis's primary cannot be found ({'; '.join(problems)})")

    async def _undisputed(self, primary: Endpoint) -> int:
        """How many replicas the sentinels watch. Raises if they are replacing this primary, or have done so.

        All are asked, because at first only the one that leads a failover knows of it.
        """
        views: list[dict[bytes, bytes]] = []

        async def ask(guide: Endpoint) -> None:
            with suppress(Unavailable):
                async with failures(_ASK_S):
                    flat = await self.node(guide).read("SENTINEL", "MASTER", self.address.name)
                views.append(dict(zip(flat[::2], flat[1::2], strict=True)))

        async with anyio.create_task_group() as tasks:
            for guide in self.address.endpoints:
                tasks.start_soon(ask, guide)
        if 2 * len(views) <= len(self.address.endpoints):
            raise Unavailable(f"only {len(views)} of Redis's {len(self.address.endpoints)} sentinels answer")
        epoch = max(int(view[b"config-epoch"]) for view in views)
        for view in views:
            named = Endpoint(view[b"ip"].decode(), int(view[b"port"])) == primary
            # The leader goes on naming the old primary until its failover ends.
            if int(view[b"config-epoch"]) == epoch and named == (b"failover_in_progress" in view[b"flags"]):
                raise Unavailable(f"the sentinels are replacing the primary at {primary}")
        return max(int(view[b"num-slaves"]) for view in views)

    async def _ask(self, guide: Endpoint) -> list[Shard]:
        if self.address.shape == "sentinel":
            found = await self.node(guide).read("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.address.name)
            if not found:
                raise Unavailable(f"it watches no primary named {self.address.name}")
            return [(_EVERY_SLOT, self.node(Endpoint(found[0].decode(), int(found[1]))))]
        shards = [
            (range(first, last + 1), self.node(Endpoint(host.decode() if host else guide.host, port)))
            for first, last, (host, port, *_), *_ in await self.node(guide).read("CLUSTER", "SLOTS")
        ]
        if not shards:
            raise Unavailable("it is in no cluster yet")
        return shards
