"""`peergate up`: both servers and the interceptor, for as long as a block lasts."""

import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from peergate import deployment
from peergate.home import Home
from peergate.local import keys, servers
from peergate.wire.errors import PeergateError

if TYPE_CHECKING:
    from peergate.service.interceptor import Interceptor


@asynccontextmanager
async def up(home: Home, *, port: int, say: Callable[[str], None]) -> AsyncIterator[tuple[str, Interceptor]]:
    """Yields the broker's URL and its interceptor once it is ready. Port 0 picks a free one."""
    if (home.path / deployment.FILE).exists():
        hint = "Run `peergate serve` there, or give `up` another --home."
        raise PeergateError(f"{home.path} is set up for servers that you run yourself", hint=hint, code="wrong_home")
    async with servers.claim(home) as claimed:
        authority = keys.load_or_create(home)
        async with servers.both(claimed, authority, port, say) as url:
            # Imported only now, so that a second `up` or a taken port is reported at once.
            from peergate.service.interceptor import intercept

            async with intercept(authority, deployment.local(home, url), "up") as running:
                await keys.keep_access(home, running, url)
                yield url, running


@asynccontextmanager
async def scratch(*, say: Callable[[str], None]) -> AsyncIterator[Home]:
    """A whole broker in a temporary folder, on a free port. Nothing of it is left afterwards."""
    with tempfile.TemporaryDirectory(prefix="peergate-") as folder:
        home = Home(Path(folder))
        async with up(home, port=0, say=say):
            yield home
