"""A team on a new broker, its interfaces, a stopwatch with a bystander, and the verdict on two sizes."""

import statistics
import sys
from collections import defaultdict
from typing import NamedTuple

from mcp import ClientSession, StdioServerParameters, stdio_client

from measuring import cpu_s, scratch_broker, timed, times
from support.broker import PEERGATE
from support.team import Team
from support.web import fetch, log_in
from workers import worker

_RAISED = (
    "pair_burst pair_rate_per_s inbox_depth holds_per_pair holds_per_recipient delegation_children"
    " delegations_per_tree conversation_turns conversations_open conversations_kept leases_per_agent scope_policies"
    " topics_per_agent unfinished_actions"
)
_SLACK = 2
_LONG_WAIT_MS = 100
LEGEND = f"GROWS: both grew over {_SLACK} times as much as is due. BLOCKS: a wait of over {_LONG_WAIT_MS} ms."


class Sample(NamedTuple):
    ms: float
    cpu_ms: float
    worst_wait_ms: float

    @classmethod
    def of(cls, rounds):
        ms, cpu_ms, waits = zip(*rounds, strict=True)
        return cls(statistics.median(ms), statistics.median(cpu_ms), max(waits))


class Bench:
    """What a job is given: a team on a new broker, and a stopwatch."""

    def __init__(self, team, stack, bystander, session, rounds):
        self.team, self.operator, self.rounds = team, team.operator, rounds
        self.samples = defaultdict(list)
        self.stack, self._bystander, self._session, self._tools = stack, bystander, session, {}

    async def sample(self, task, *, watched=True):
        """Time the awaitable `task`, and give its result too. The bystander sends only while it is `watched`."""
        pid = self.team.broker.process.pid
        if watched:
            await self._bystander.ask("start")
        used = cpu_s(pid)
        try:
            ms, result = await timed(task)
            cpu_ms = (cpu_s(pid) - used) * 1000
        finally:
            worst_wait_ms = float(await self._bystander.ask("stop")) if watched else 0.0
        return Sample(ms, cpu_ms, worst_wait_ms), result

    async def once(self, job, via, task, *, grows=10):
        """Record the time of `task`, which should take `grows` times as long at the large size."""
        sample, result = await self.sample(task)
        self.samples[job, via, grows].append(sample)
        return result

    async def repeat(self, job, *, grows=10, before=None, **ways):
        """Time the function of each interface, in turns, each time after the untimed `before`."""
        for _ in range(self.rounds):
            for via, way in ways.items():
                if before:
                    await before()
                await self.once(job, via, way(), grows=grows)

    async def cli(self, *arguments, typed="", code=0):
        done = await self.team.cli(*arguments, input=typed, timeout=None)
        assert done.returncode == code, done.stderr or done.stdout
        return done.stdout

    async def console(self, op, /, **fields):
        """Make the request that a page of the console would."""
        url, token = self._session
        reply = await fetch(f"{url}/api/call/{op}", fields, token=token)
        assert reply.status == 200 and reply.json.get("outcome", "accepted") == "accepted", reply.text
        return reply.json

    async def mcp(self, name):
        """A function that calls a tool of the agent's MCP server, which is started once."""
        if name not in self._tools:
            enter, arguments = self.stack.enter_async_context, ["mcp", "--creds", str(self.team.creds_file(name))]
            streams = await enter(stdio_client(StdioServerParameters(command=PEERGATE, args=arguments)))
            self._tools[name] = await enter(ClientSession(*streams))
            await self._tools[name].initialize()
            await self._tools[name].list_tools()

        async def call(tool, /, **arguments):
            result = await self._tools[name].call_tool(tool, arguments)
            assert not result.is_error and '"outcome":"refused"' not in result.content[0].text, result
            return result.content[0].text

        return call


async def new_bench(stack, rounds):
    broker = stack.enter_context(scratch_broker())
    team = await Team(broker, "main", broker.operator_creds.read_text(), stack).open()
    await team.operator.set_limits(**dict.fromkeys(_RAISED.split(), 10**6), delegation_depth=100)
    bystander = await stack.enter_async_context(worker("bystander", sys.executable, broker.url, broker.operator_creds))
    return Bench(team, stack, bystander, await log_in(team), rounds)


COLUMNS = ("via", "small, ms", "large, ms", "its CPU", "growth", "of CPU", "due", "worst wait, ms", "")


def row(job, via, grows, small, large, *, noise_ms):
    remarks = {
        "GROWS": all(big > _SLACK * grows * few + noise_ms for few, big in zip(small[:2], large[:2], strict=True)),
        "BLOCKS": large.worst_wait_ms > _LONG_WAIT_MS,
    }
    growth = (times(large.ms / small.ms), times(large.cpu_ms / max(small.cpu_ms, 0.01)), f"{grows}x")
    remark = " ".join(word for word, applies in remarks.items() if applies)
    return job, via, small.ms, large.ms, large.cpu_ms, *growth, large.worst_wait_ms, remark
