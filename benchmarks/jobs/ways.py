"""One case, the interfaces through which it can be made, and what the interfaces offer."""

import asyncio
import inspect
import shlex
from types import SimpleNamespace

import click
import msgspec

import peergate
from jobs import numbers, text
from peergate.cli.main import cli as root_command
from peergate.cli.output import EXIT_CODES
from peergate.console.app import offers
from peergate.wire.catalog import CATALOG
from peergate.wire.operation import Role
from peergate_adapters.claude_code.install import EVENTS
from peergate_adapters.toolbox import described

VIAS = ("stock", "SDK", "CLI", "MCP", "hook", "console")


def _commands(command, path=""):
    if not isinstance(command, click.Group):
        return {path.strip(): command}
    context = click.Context(command)
    below = (_commands(command.get_command(context, name), f"{path} {name}") for name in command.list_commands(context))
    return {name: found for each in below for name, found in each.items()}


_COMMANDS = _commands(root_command)


def _methods(client):
    return {name: each for name, each in inspect.getmembers(client, inspect.isfunction) if not name.startswith("_")}


def offered():
    """All that there is to time, read from the catalog and from each interface."""
    return {
        *(f"stock {name}" for name in CATALOG),
        *(
            f"SDK {each.__qualname__}"
            for kind in (peergate.Agent, peergate.Operator)
            for each in _methods(kind).values()
        ),
        *(f"CLI {name}" for name in _COMMANDS),
        *(f"MCP {name}" for name in described()),
        *(f"hook {name}" for name in EVENTS),
        *(f"console {name}" for name, operation in CATALOG.items() if _in_console(operation)),
    }


def _in_console(operation):
    return offers(operation) and operation.role is not Role.AGENT


class Case:
    """A request of the member `by`, made of `fields` and of what the `given` coroutine of `Tenant` has just made.

    A `name` that is an operation's, up to any comma, goes through the stock client and the SDK, and through the console
    if it has no comma. `sdk` is a method that takes the fields, or a function of the client and the values; without
    it, `call` is used. `cli` is a command line, `mcp` a tool and `hook` an event. Texts may name the values, a
    unique `{n}` and a new `{text}`. An agent's case is made by the `by` of the values, if they have one. `grows` is for
    a job that is larger in a larger tenant though its answer is not.
    """

    def __init__(self, name, given=None, *, by=None, grows=1, expect="accepted", typed="", **fields):
        self.name, self.given, self.by, self.grows, self.expect, self.typed = name, given, by, grows, expect, typed
        self.sdk, self.cli, self.mcp, self.hook = (fields.pop(via, None) for via in ("sdk", "cli", "mcp", "hook"))
        self.fields, self.operation = fields, CATALOG.get(name.partition(",")[0])

    def reaches(self):
        """For each interface that it goes through, what it calls there."""
        op = self.operation and self.operation.name
        methods = _methods(peergate.Operator if self.by == "operator" else peergate.Agent)
        called = self.sdk.__code__.co_names if callable(self.sdk) else [self.sdk or (op and "call")]
        found = {
            "stock": op,
            "SDK": next((methods[name].__qualname__ for name in called if name in methods), self.sdk),
            "CLI": self.cli and next(name for name in _COMMANDS if f"{self.cli} ".startswith(f"{name} ")),
            "MCP": self.mcp,
            "hook": self.hook,
            "console": op == self.name and _in_console(self.operation) and op,
        }
        return {via: what for via, what in found.items() if what}

    async def ready(self, tenant, via):
        """Prepare everything, and give the awaitable that is timed. Its result is the answer."""
        made = await self.given(tenant) if self.given else {}
        values = {"n": next(numbers), "text": text()} | made
        by = self.by if self.by == "operator" else made.get("by", self.by)
        if self.operation:
            taken = {field.encode_name for field in msgspec.structs.fields(self.operation.request)}
            made = {name: value for name, value in made.items() if name in taken}
        elif not self.hook:
            made = {}
        fields = made | {name: _filled(value, values) for name, value in self.fields.items()}
        match via:
            case "stock":
                return self._checked((await tenant.client(by, "stock")).call(self.operation.name, **fields))
            case "SDK":
                return self._checked(self._by_sdk(await tenant.client(by), fields, values))
            case "CLI":
                return self._by_cli(tenant.bench, by, values)
            case "MCP":
                return (await tenant.bench.mcp(by))(self.mcp, **fields)
            case "hook":
                return self._by_hook(tenant.user, fields)
        return tenant.bench.console(self.operation.name, **fields)

    async def _checked(self, request):
        reply = await request
        facts = reply if isinstance(reply, dict) else {"outcome": getattr(reply, "outcome", self.expect)}
        assert "error" not in facts and facts.get("outcome", self.expect) == self.expect, reply
        return reply

    async def _by_sdk(self, client, fields, values):
        if callable(self.sdk):
            return await self.sdk(client, SimpleNamespace(**values))
        if self.sdk:
            return await getattr(client, self.sdk)(**fields)
        return await client.call(self.operation, msgspec.convert(fields, self.operation.request))

    def _by_cli(self, bench, by, values):
        name = self.reaches()["CLI"]
        signed = ["--as", by] if any("--as" in each.opts for each in _COMMANDS[name].params) else []
        words = _filled(shlex.split(self.cli.removeprefix(name)), values)
        return bench.cli(*name.split(), *signed, *words, typed=self.typed, code=EXIT_CODES[self.expect])

    async def _by_hook(self, user, fields):
        done = await asyncio.to_thread(user.hook, self.hook, timeout=None, **fields)
        assert done.returncode == 0 and "permissionDecision" not in done.stdout, done
        return done.stdout


def _filled(value, values):
    if isinstance(value, list):
        return [_filled(each, values) for each in value]
    return value.format_map(values) if isinstance(value, str) else value
