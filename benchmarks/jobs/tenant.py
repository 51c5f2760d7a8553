"""A tenant with some of everything, and the fresh things that a single operation needs.

Most of it is `ada`'s. `bob` executes her proposals, her mail to `dee` is held, `reader` has a backlog, `keeper` may
approve, and `doer` begins actions. `cy` has next to nothing, so that nothing of its own has a reason to grow.
"""

import asyncio
import secrets
import socket

import msgspec

import contenders
from jobs import answered, expect, numbers, send_many, text
from measuring import each
from support.seats import Scratch

CHANNEL = "slack:c1"
READ = {"tool": "Read", "args": {"file_path": "/srv/notes.md"}}


class Tenant:
    """Each public coroutine but `fill` makes something new, and gives its values under the names of request fields."""

    def __init__(self, bench, size):
        self.bench, self.team, self.size = bench, bench.team, size
        self.user = Scratch(bench.team.broker.home.with_name("user"))
        self._clients = {("operator", "agent"): bench.operator}

    async def client(self, name, kind="agent"):
        """A member's SDK client, or with `stock` its stock one."""
        if (name, kind) not in self._clients:
            self._clients[name, kind] = await getattr(self.team, kind)(name)
        return self._clients[name, kind]

    async def _do(self, name, op, /, **fields):
        return await answered(await self.client(name, "stock"), op, id=secrets.token_hex(12), **fields)

    async def _manage(self, op, /, **fields):
        return await self._do("operator", op, **fields)

    async def fill(self):
        self.bench.stack.push_async_callback(asyncio.to_thread, self.user.close)
        for name in ("ada", "bob", "cy", "doer", "reader", "keeper"):
            await self.team.add(name, host=socket.gethostname(), budget=10**9)
            await self.client(name, "stock")
        await self.team.add("dee", permission_mode="bypass")
        await self._manage("capability.set", agent="keeper", gate=["write"])
        await self._manage("scope.protect", scope=CHANNEL, owner="ada", deputies=["bob"])
        await self._manage("scope.prove", scope=CHANNEL, runtimes=[])
        await self._manage("scope.protect", scope="slack:watched", owner="bob", mode="observe")
        await self._do("ada", "scope.guard", scope="slack:watched")
        await self._manage("policy.apply", policy=(await self.policy())["policy"])
        await self._do("ada", "message.send", to="reader", text=text())
        await each(self._furnish, [name for name, _ in await contenders.new_agents(self.team.broker, self.size)])
        for make in (self.uncertain, self.proposal, self.grant, self.run, self.child, self.memory, self.conversation):
            await each(lambda _, make=make: make(), range(self.size))
        await each(lambda _: self.protected(), range(self.size))
        await each(lambda _: self.joined(), range(self.size))
        await each(lambda _: self.frozen(), range(self.size // 10))
        await send_many(await self.client("ada"), "dee", self.size, "held")
        await send_many(await self.client("ada"), "reader", self.size)
        await asyncio.to_thread(self.user.connect, self.team.broker, "claude-code", "coder")

    async def _furnish(self, agent):
        await self._manage("adapter.declare", agent=agent, runtime="hermes", surfaces=["slack"])
        await self._manage("capability.set", agent=agent, record=False)
        await self._manage("switches.set", agent=agent, may_list=False)
        await self._manage("inbound.set", agent=agent, sender="ada", mode="hold")
        await self._manage("action.allow", agent=agent, asker="ada", **{"class": "write"})

    async def new_name(self):
        return {"name": f"new-{next(numbers)}"}

    async def agent(self):
        await self.team.add(name := (await self.new_name())["name"])
        return {"name": name, "agent": name, "by": name}

    async def operator(self):
        await self._manage("operator.add", **(named := await self.new_name()))
        return named

    async def pair(self):
        pair = {"agent": (await self.agent())["agent"], "sender": "ada"}
        await self._manage("inbound.set", mode="hold", **pair)
        sent = await expect("held", (await self.client("ada")).send(pair["agent"], text()))
        return pair | {"hold": sent.hold}

    async def message(self):
        action = msgspec.json.encode((await self.action())["action"]).decode()
        asked = {"type": "request", "requested_actions": [action]}
        sent = await (await self.client("ada")).send("reader", text(), **asked)
        return {"message": sent.id, "seq": sent.seq, "seqs": [sent.seq]}

    async def addressee(self):
        """A new agent with one message."""
        made = await self.agent()
        await send_many(await self.client("ada"), made["name"], 1)
        return made

    async def answerer(self):
        """An agent that answers every question."""

        async def answer(agent):
            async for message in agent.inbox():
                await message.reply(text())

        if ("echo", "agent") not in self._clients:
            self.bench.stack.callback(asyncio.create_task(answer(await self.client("echo"))).cancel)
        return {"to": "echo"}

    async def joined(self):
        return await self._do("ada", "topic.join", topic=f"#topic-{next(numbers)}")

    async def conversation(self):
        return await self._do("ada", "conversation.start", participants=["bob"], title=f"Plan {next(numbers)}")

    async def discussion(self):
        made = {"conversation": (await self.conversation())["conversation"]}
        await self._do("ada", "conversation.post", text=text(), confidence=0.9, reasoning="Measured.", **made)
        return made

    async def outcome(self):
        made = await self.discussion()
        await self._do("ada", "conversation.close", reason="consensus", **made)
        return made | await self.action()

    async def action(self):
        args = {"file_path": f"/srv/{next(numbers)}.md"}
        return {"action": {"tool": "Write", "args": args}, "args": args, "json": msgspec.json.encode(args).decode()}

    async def reading(self):
        return {"action": READ, "json": msgspec.json.encode(READ["args"]).decode()}

    async def run(self):
        return {"run": (await self._do("doer", "action.begin", action=READ))["run"]}

    async def proposal(self):
        made = (await self.client("ada")).propose("Ready.", "Write", (await self.action())["args"], executor="bob")
        return {"proposal": (await made).proposal}

    async def grant(self):
        made = await self.proposal()
        return made | {"grant": (await self._manage("proposal.approve", **made))["grant"]}

    async def policy(self):
        rules = [{"effect": "deny", "tools": f"tool_{n}"} for n in range(self.size // 10)]
        policy = {"rules": rules, "grant_ttl_s": 3600 + next(numbers)}
        lines = (f'[[policy.rules]]\neffect = "deny"\ntools = "{rule["tools"]}"\n' for rule in rules)
        (file := self.user.home / "policy.toml").write_text(
            f"[policy]\ngrant_ttl_s = {policy['grant_ttl_s']}\n{''.join(lines)}"
        )
        return {"policy": policy, "file": file}

    async def scope(self):
        return {"scope": f"{CHANNEL}/{next(numbers)}"}

    async def lease(self):
        claimed = await self._do("ada", "scope.claim", ttl_ms=3_600_000, **await self.scope())
        return {"scope": claimed["scope"], "fence": claimed["fence"]}

    async def deputy(self):
        return {"deputies": [(await self.agent())["name"]]}

    async def crowded(self):
        """A channel in which a new agent has `size` leases."""
        holder, scope = (await self.agent())["name"], f"slack:busy{next(numbers)}"
        await self.client(holder, "stock")
        await each(lambda n: self._do(holder, "scope.claim", scope=f"{scope}/{n}", ttl_ms=600_000), range(self.size))
        return {"scope": scope}

    async def waiter(self):
        place = {"scope": (await self.lease())["scope"], "ticket": secrets.token_hex(8)}
        assert (await (await self.client("ada", "stock")).call("scope.claim", **place))["reason"] == "queued"
        return place

    async def reservation(self):
        reserved = await self._do("ada", "scope.reserve", key=f"key-{next(numbers)}", **await self.lease())
        return {"reservation": reserved["reservation"]}

    async def uncertain(self):
        await self._do("ada", "scope.complete", result="uncertain", **(made := await self.reservation()))
        return made

    async def protected(self):
        await self._manage("scope.protect", owner="ada", scope=(scope := f"slack:p{next(numbers)}"))
        return {"scope": scope}

    async def frozen(self):
        await self._manage("freeze.set", **(made := await self.scope()))
        return made

    async def runtime(self):
        await self._manage("adapter.declare", **(made := {"agent": (await self.agent())["agent"], "runtime": "hermes"}))
        return made

    async def challenge(self):
        made = await self._manage("adapter.challenge", agent="ada", runtime="hermes", scopes=[CHANNEL])
        return {"challenge": made["challenge"]}

    async def child(self):
        return await self._do("ada", "delegation.create", task=text())

    async def as_child(self):
        made = await self.child()
        self.team.keep(made["name"], made["creds"])
        return {"by": made["name"]}

    async def cancelled(self):
        await self._do("ada", "delegation.cancel", **(made := {"delegation": (await self.child())["delegation"]}))
        return made

    async def memory(self):
        return {"memory": (await self._do("ada", "memory.save", text=text()))["memory"]}

    async def source(self):
        await self._do("ada", "memory.save", text=text(), references=[source := f"https://wiki.test/{next(numbers)}"])
        return {"source": source}

    async def revoked_source(self):
        await self._manage("memory.revoke", **(made := await self.source()))
        return made

    async def secrets(self):
        return {"ticket": secrets.token_hex(32), "session": secrets.token_hex(32)}

    async def ticket(self):
        await self._manage("console.invite", ticket=(made := await self.secrets())["ticket"])
        return made

    async def session(self):
        await self._manage("console.login", **(made := await self.ticket()))
        return made

    async def file(self):
        return {"file": self.user.home / f"file-{next(numbers)}"}

    async def turn(self):
        """A session of Claude Code in its user's turn, with a tool under way."""
        made = {"session": f"session-{next(numbers)}", "tool_use_id": "first"}
        await asyncio.to_thread(self.user.hook, "UserPromptSubmit", made["session"], prompt="Write the notes.")
        await asyncio.to_thread(self.user.hook, "PreToolUse", tool_name="Read", tool_input=READ["args"], **made)
        return made
