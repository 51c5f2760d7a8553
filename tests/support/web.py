"""The console over plain HTTP, and in Chromium."""

import fcntl
import http.client
import json
import os
import secrets
import shutil
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import anyio
import pytest

from peergate.wire.ops import console as ops

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


async def fetch(url, body=None, *, token=None, headers=None):
    """GET, or POST if there is a body."""

    def exchange():
        parts = urlsplit(url)
        connection = http.client.HTTPConnection(parts.netloc, timeout=60)
        sent = ({} if token is None else {"Authorization": f"Bearer {token}"}) | (headers or {})
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body)
        try:
            connection.request("GET" if body is None else "POST", parts.path or "/", payload, sent)
            reply = connection.getresponse()
            text = reply.read().decode()
        finally:
            connection.close()
        parsed = json.loads(text) if reply.headers["Content-Type"] == "application/json" else None
        return SimpleNamespace(status=reply.status, headers=reply.headers, text=text, json=parsed)

    return await anyio.to_thread.run_sync(exchange)


async def invite(operator):
    """The console's URL and a ticket, as `peergate console` gets them."""
    secret = secrets.token_urlsafe(32)
    invited = await operator.call(ops.INVITE, ops.Invite(ticket=ops.digest(secret)))
    return invited.url, f"{operator.tenant}.{secret}"


async def log_in(team, operator=None):
    """The console's URL and a session's token."""
    url, ticket = await invite(operator or team.operator)
    return url, (await fetch(f"{url}/api/login", {}, token=ticket)).json["token"]


def find_chromium():
    """The one on PATH, or else Debian's, which this installs if it may."""
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    # Two test workers must not install it at once.
    with Path(__file__).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not any(map(shutil.which, names)) and shutil.which("apt-get"):
            apt = ["apt-get"] if os.geteuid() == 0 else ["sudo", "-n", "apt-get"]
            apt += ["-qq", "-o", "DPkg::Lock::Timeout=300"]
            subprocess.run([*apt, "update"], check=False)
            subprocess.run(
                [*apt, "install", "-y", "--no-install-recommends", "chromium", "fonts-dejavu-core"], check=False
            )
    return next(filter(None, map(shutil.which, names)), None)


@asynccontextmanager
async def chromium():
    from playwright.async_api import async_playwright

    if not (path := find_chromium()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Install Chromium, or set CHROMIUM to a browser's path.")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path, args=_QUIET)
        try:
            yield browser
        finally:
            await browser.close()
