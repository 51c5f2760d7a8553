"""A tenant of its own for each test, reached through the SDK, a stock NATS client or the CLI."""

import functools
import inspect
import json
import subprocess
import time

import anyio
import nats
from nats.aio.client import RawCredentials

import peergate
from peergate.home import Home, write_private
from support.broker import PEERGATE, clean_environment


async def eventually(probe, timeout=15):
    """Poll until `probe` gives something true, and return that."""
    deadline = time.monotonic() + timeout
    while True:
        result = probe()
        result = await result if inspect.isawaitable(result) else result
        if result:
            return result
        assert time.monotonic() < deadline, f"still {result!r} after {timeout} s"
        await anyio.sleep(0.02)


class Stock:
    """Plain nats-py and plain JSON: the wire contract with nothing of ours in between."""

    def __init__(self, tenant, name):
        self.tenant, self.name = tenant, name
        self.nc = nats.NATS()
        self.errors = []

    async def open(self, url, creds):
        async def record(error):
            self.errors.append(error)

        prefix = f"peergate.reply.{self.tenant}.{self.name}"
        await self.nc.connect(
            url, user_credentials=RawCredentials(creds), inbox_prefix=prefix, error_cb=record, allow_reconnect=False
        )
        return self

    def subject(self, op):
        return f"peergate.call.{self.tenant}.{self.name}.{op}"

    async def raw(self, op, payload, **options):
        return json.loads((await self.nc.request(self.subject(op), payload, timeout=15, **options)).data)

    async def call(self, op, /, **fields):
        return await self.raw(op, json.dumps(fields).encode())

    async def send(self, to, text="hello", **fields):
        return await self.call("message.send", to=to, text=text, **fields)

    async def messages(self):
        return (await self.call("inbox.read", limit=1000))["messages"]

    async def notices(self):
        return (await self.call("inbox.read", limit=1000))["notices"]

    async def listen(self, channel=">"):
        subscription = await self.nc.subscribe(f"peergate.inbox.{self.tenant}.{self.name}.{channel}")
        await self.call("broker.whoami")
        return subscription


class Team:
    def __init__(self, broker, tenant, operator_creds, stack):
        self.broker, self.tenant = broker, tenant
        self.creds = {}
        self._stack = stack
        self.keep("operator", operator_creds)

    async def open(self):
        self.operator = await self._stack.enter_async_context(peergate.operate(self.creds_file("operator")))
        return self

    def creds_file(self, name):
        return Home(self.broker.home).creds(self.tenant, name)

    def keep(self, name, creds):
        self.creds[name] = creds
        write_private(self.creds_file(name), creds)

    async def add(self, name, **profile):
        if name not in self.creds:
            self.keep(name, await self.operator.add_agent(name, **profile))
        return self.creds[name]

    async def agent(self, name, **profile):
        """An SDK client. The agent is added if it is new; otherwise this is a second process of it."""
        creds = await self.add(name, **profile)
        return await self._stack.enter_async_context(peergate.connect(creds, url=self.broker.url, project=None))

    async def stock(self, name, **profile):
        """A stock client, for an agent as above or for `operator`."""
        client = await Stock(self.tenant, name).open(self.broker.url, await self.add(name, **profile))
        self._stack.push_async_callback(_close, client.nc)
        return client

    async def audit(self, **filters):
        return [record async for record in self.operator.audit(**filters)]

    async def cli(self, *arguments, env=None, **options):
        """Run `peergate` against this tenant. An agent's commands need `--as NAME`."""
        env = clean_environment(PEERGATE_HOME=str(self.broker.home), PEERGATE_TENANT=self.tenant, **(env or {}))
        options = {"capture_output": True, "text": True, "timeout": 60, "env": env} | options
        return await anyio.to_thread.run_sync(
            functools.partial(subprocess.run, [PEERGATE, *map(str, arguments)], **options)
        )


async def _close(nc):
    if nc.is_connected:
        await nc.close()
