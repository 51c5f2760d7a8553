"""Keeps a server running, and makes sure that it never outlives this process."""

import contextlib
import logging
import os
import signal
import subprocess
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import anyio

from peergate.home import write_private
from peergate.local.binaries import Binary
from peergate.wire.errors import PeergateError

log = logging.getLogger(__name__)

# The shell leaves a watcher on its input and becomes the server. However this process ends, the pipe closes, and the
# watcher kills the server's own process group. Nothing acknowledged is lost by that: it is all on disk already.
_TETHER = 'exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$@" </dev/null 3<&-'
_GRACE_S = 5
_REMINDER_S = 10
_LOG_BYTES = 1 << 20


class Supervised:
    """One server. It starts at once, in `home`, and inherits the open file `lock`."""

    def __init__(self, name: str, binary: Binary, arguments: list[str], *, home: Path, lock: int) -> None:
        self._name = name
        self._binary = binary
        self._arguments = arguments
        self._home = home
        self._lock = lock
        self._log = home / "run" / f"{name}.log"
        self._pid_file = home / "run" / f"{name}.pid"
        self._start()

    async def ready(self, answers: Callable[[], Awaitable[bool]]) -> None:
        remind_at = time.monotonic() + _REMINDER_S
        while not await answers():
            if time.monotonic() > remind_at:
                remind_at += _REMINDER_S
                log.warning("still waiting for %s: its log is %s", self._binary.path.name, self._log)
            if self._process.poll() is not None:
                raise PeergateError(
                    f"{self._binary.path.name} could not start: {self._last_words()}",
                    hint=f"Its log is {self._log}.",
                    code="server_failed",
                )
            await anyio.sleep(0.01)

    async def keep(self) -> None:
        """Start it again whenever it ends, less and less eagerly while it keeps failing."""
        pause = 0.0
        while True:
            while self._process.poll() is None:
                await anyio.sleep(0.1)
            self._cut()
            pause = min(2 * pause + 0.1, 5) if time.monotonic() - self._started < 5 else 0
            how = self._process.returncode
            cause = signal.strsignal(-how) if how < 0 else self._last_words()
            log.warning("%s ended (%s): starting it again", self._binary.path.name, cause)
            await anyio.sleep(pause)
            self._start()

    def stop(self) -> None:
        self._process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE_S)
        self._process.kill()
        self._cut()
        self._pid_file.unlink(missing_ok=True)

    def _start(self) -> None:
        if self._log.exists() and self._log.stat().st_size > _LOG_BYTES:
            self._log.replace(self._log.with_suffix(".old.log"))
        with os.fdopen(os.open(self._log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as output:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _TETHER, "peergate", self._binary.path, *self._arguments],
                cwd=self._home,
                env=os.environ | self._binary.environment,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[self._lock],
                start_new_session=True,
                umask=0o077,
            )
        self._started = time.monotonic()
        write_private(self._pid_file, str(self._process.pid))

    def _cut(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        self._process.wait()

    def _last_words(self) -> str:
        return self._log.read_text(errors="replace").strip().rpartition("\n")[2]
