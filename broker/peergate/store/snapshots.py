"""Copying everything out of a Redis at one instant, and into another."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable

from peergate.store.database import Command, failures
from peergate.store.node import Node
from peergate.store.topology import Store
from peergate.wire.errors import Unavailable

_PATIENCE_S = 120
_CHUNK = 1 << 20


async def snapshot(node: Node, write: Callable[[bytes], object]) -> None:
    """Take an RDB file as a replica would. Redis forks to make it, and goes on serving."""
    connection = node.pool.make_connection()  # type: ignore[no-untyped-call]
    try:
        async with failures():
            for option in (("capa", "eof"), ("rdb-only", "1")):
                await connection.send_command("REPLCONF", *option)
                await connection.read_response()
            await connection.send_command("SYNC")
        # redis-py has no way to read a reply that is neither framed as usual nor fits in memory.
        reader = connection._reader
        header = b"\n"
        while header == b"\n":
            async with failures(_PATIENCE_S):
                header = await reader.readline()
        if not header.startswith(b"$"):
            raise Unavailable(f"Redis at {node.name} gives no snapshot: {header.decode(errors='replace').strip('-')}")
        # It announces either the length, or a mark that will follow the last byte.
        mark = header.strip().removeprefix(b"$EOF:") if header.startswith(b"$EOF:") else b""
        left, held = -1 if mark else int(header[1:]), b""
        while left and not (mark and held == mark):
            async with failures(_PATIENCE_S):
                chunk = await reader.read(_CHUNK if mark else min(left, _CHUNK))
            if not chunk:
                raise Unavailable(f"Redis at {node.name} broke off its snapshot")
            left -= len(chunk)
            held += chunk
            cut = max(len(held) - len(mark), 0)
            write(held[:cut])
            held = held[cut:]
    finally:
        await connection.disconnect(nowait=True)


async def keys(node: Node) -> AsyncIterator[list[bytes]]:
    """peergate's keys, some at a time."""
    cursor = b"0"
    while True:
        cursor, names = await node.read("SCAN", cursor, "MATCH", "pg:{*", "COUNT", 500)
        if names:
            yield names
        if cursor == b"0":
            return


async def copy(source: Node, target: Store) -> None:
    """Everything but the leases, each key with the time that it has left."""
    async for found in keys(source):
        names = [name for name in found if name.partition(b"}:")[2] not in (b"lease", b"account-lease")]
        commands: dict[Node, list[Command]] = defaultdict(list)
        async with failures(_PATIENCE_S):
            answers = await source.exchange([(verb, name) for name in names for verb in ("PEXPIRETIME", "DUMP")])
            for name, ends, dumped in zip(names, answers[::2], answers[1::2], strict=True):
                if dumped is not None:
                    restore = ("RESTORE", name, max(ends, 0), dumped, "REPLACE", "ABSTTL")
                    commands[await target.holder(name)].append(restore)
            for node, restores in commands.items():
                await node.exchange(restores)


async def clear(target: Store, *, but: bytes) -> None:
    for node in await target.primaries():
        async for names in keys(node):
            await node.read_many([("UNLINK", name) for name in names if name != but])
