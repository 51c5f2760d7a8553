"""Redis over a Unix socket, wherever it lies."""

import os
import tempfile
from pathlib import Path

from redis.asyncio.connection import UnixDomainSocketConnection

# A socket's address holds 104 bytes on macOS and 108 on Linux.
_LONGEST = 100


class AnyPathConnection(UnixDomainSocketConnection):
    """Reaches a socket whose path is too long through a link that lasts only while it connects."""

    async def _connect(self) -> None:
        path = self.path
        if len(os.fsencode(path)) <= _LONGEST:
            return await super()._connect()  # type: ignore[no-untyped-call,no-any-return]
        # TMPDIR may itself be too long.
        with tempfile.TemporaryDirectory(prefix="peergate-", dir="/tmp") as folder:
            self.path = f"{folder}/redis.sock"
            try:
                Path(self.path).symlink_to(path)
                await super()._connect()  # type: ignore[no-untyped-call]
            finally:
                self.path = path
