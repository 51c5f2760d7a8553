"""Runs Apprise in a short-lived process, which stays out of the interceptor's memory and is killed if it hangs."""

import logging
import subprocess
import sys

import anyio
from msgspec import Struct, json

_PATIENCE_S = 60


class _Errand(Struct, frozen=True):
    """Passed on standard input, since the URLs hold secrets. Without a body they are only checked."""

    urls: tuple[str, ...]
    title: str = ""
    body: str = ""


async def understood(urls: tuple[str, ...]) -> list[bool]:
    return await _run(_Errand(urls))


async def send(url: str, title: str, body: str) -> bool:
    return all(await _run(_Errand((url,), title, body)))


async def _run(errand: _Errand) -> list[bool]:
    command = [sys.executable, "-P", "-m", __name__]
    try:
        with anyio.fail_after(_PATIENCE_S):
            done = await anyio.run_process(command, input=json.encode(errand), start_new_session=True)
    except OSError, subprocess.CalledProcessError:
        return [False] * len(errand.urls)
    return json.decode(done.stdout, type=list[bool])


def _carry_out(errand: _Errand, url: str) -> bool:
    from apprise import Apprise, NotifyFormat, NotifyType

    service = Apprise()
    if not service.add(url):
        return False
    return not errand.body or bool(service.notify(errand.body, errand.title, NotifyType.WARNING, NotifyFormat.TEXT))


if __name__ == "__main__":
    logging.disable()
    given = json.decode(sys.stdin.buffer.read(), type=_Errand)
    sys.stdout.buffer.write(json.encode([_carry_out(given, url) for url in given.urls]))
