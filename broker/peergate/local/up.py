"""`peergate up`: both servers and the interceptor, for as long as a block lasts."""

import os
import subprocess
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import anyio

from peergate.bus.authority import Authority, new_secret
from peergate.home import Home, write_private
from peergate.local import binaries, configs
from peergate.service.interceptor import intercept
from peergate.wire.names import FIRST_OPERATOR, MAIN_TENANT


@contextmanager
def _running(binary: binaries.Binary, arguments: list[str], log: Path, pid_file: Path) -> Iterator[None]:
    with log.open("ab") as output:
        process = subprocess.Popen(
            [binary.path, *arguments], env=os.environ | binary.environment, stdout=output, stderr=output
        )
    pid_file.write_text(str(process.pid))
    try:
        yield
    finally:
        process.terminate()
        process.wait()


@asynccontextmanager
async def up(home: Home, *, port: int, say: Callable[[str], None]) -> AsyncIterator[str]:
    """Yields the broker's URL once it is ready."""
    nats, redis = binaries.obtain(binaries.NATS, say), binaries.obtain(binaries.REDIS, say)
    if not home.secret_file.exists():
        write_private(home.secret_file, new_secret())
    authority = Authority(home.secret_file.read_text())
    run, data = home.path / "run", home.path / "redis"
    data.mkdir(mode=0o700, exist_ok=True)
    socket, url = run / "redis.sock", f"nats://127.0.0.1:{port}"
    write_private(
        run / "nats.conf", configs.nats_config(authority, listen=f"127.0.0.1:{port}", accounts=home.path / "nats")
    )
    write_private(run / "redis.conf", configs.redis_config(socket=socket, data=data))
    with (
        _running(nats, ["-c", str(run / "nats.conf")], run / "nats.log", run / "nats.pid"),
        _running(redis, [str(run / "redis.conf")], run / "redis.log", run / "redis.pid"),
    ):
        while True:
            try:
                await (await anyio.connect_tcp("127.0.0.1", port)).aclose()
                await (await anyio.connect_unix(socket)).aclose()
                break
            except OSError:
                await anyio.sleep(0.01)
        async with intercept(authority=authority, nats_url=url, redis_url=f"unix://{socket}", replica="up") as running:
            if creds := await running.operator_creds(MAIN_TENANT, FIRST_OPERATOR):
                write_private(home.creds(MAIN_TENANT, FIRST_OPERATOR), creds)
            write_private(home.url_file, url + "\n")
            yield url
