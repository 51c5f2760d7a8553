"""Every family of operations at a usual size and at ten times that, by stock client, SDK, CLI, MCP, hook, console.

    ./dev bench wide [--only topics holds ...] [--scale 0.1] [--rounds 3]

Growth is the large figure over the small one, for the time taken and for the interceptor's CPU time. It should be near
10 where the job is ten times as large, and near 1 where only the store is. The last column is the longest that a
bystander in the same tenant waited for a send during the large job. `./dev bench memory`, `inert`, `hook` and
`console` measure search in depth, text made to be slow, the hook's start-up, and the console's pages.
"""

import asyncio
import statistics
import sys
from collections import defaultdict
from contextlib import AsyncExitStack
from typing import NamedTuple

import uvloop
from mcp import ClientSession, StdioServerParameters, stdio_client

from jobs import FAMILIES, mail, oversight, work  # noqa: F401 (importing registers their families)
from measuring import cpu_s, note, parser, scratch_broker, show, timed, times
from support.broker import PEERGATE
from support.team import Team
from support.web import fetch, log_in
from workers import worker

_RAISED = (
    "pair_burst pair_rate_per_s inbox_depth holds_per_pair holds_per_recipient delegation_children"
    " delegations_per_tree conversation_turns conversations_open conversations_kept"
)
_SLACK = 2
_NOISE_MS = 5
_LONG_WAIT_MS = 100


class Sample(NamedTuple):
    ms: float
    cpu_ms: float
    worst_wait_ms: float


class Bench:
    """What a family in `jobs/` is given: a team on a new broker, and a stopwatch."""

    def __init__(self, team, stack, bystander, rounds):
        self.team, self.operator, self.rounds = team, team.operator, rounds
        self.samples = defaultdict(list)
        self._stack, self._bystander, self._tools = stack, bystander, {}
        self._session = None

    async def once(self, job, via, task, *, grows=10):
        """Time the awaitable `task`, which should take `grows` times as long at the large size."""
        pid = self.team.broker.process.pid
        await self._bystander.ask("start")
        used = cpu_s(pid)
        ms, result = await timed(task)
        cpu_ms = (cpu_s(pid) - used) * 1000
        self.samples[job, via, grows].append(Sample(ms, cpu_ms, float(await self._bystander.ask("stop"))))
        return result

    async def repeat(self, job, *, grows=10, before=None, **ways):
        """Time the function of each interface, in turns, each time after the untimed `before`."""
        for _ in range(self.rounds):
            for via, way in ways.items():
                if before:
                    await before()
                await self.once(job, via, way(), grows=grows)

    async def cli(self, *arguments):
        done = await self.team.cli(*arguments, timeout=None)
        assert done.returncode == 0, done.stderr or done.stdout
        return done.stdout

    async def console(self, op, /, **fields):
        """Make the request that a page of the console would."""
        url, token = self._session
        reply = await fetch(f"{url}/api/call/{op}", fields, token=token)
        assert reply.status == 200 and reply.json.get("outcome", "accepted") == "accepted", reply.text
        return reply.json

    async def open_console(self):
        self._session = await log_in(self.team)

    async def mcp(self, name):
        """A function that calls a tool of the agent's MCP server, which is started once."""
        if name not in self._tools:
            enter, arguments = self._stack.enter_async_context, ["mcp", "--creds", str(self.team.creds_file(name))]
            streams = await enter(stdio_client(StdioServerParameters(command=PEERGATE, args=arguments)))
            self._tools[name] = await enter(ClientSession(*streams))
            await self._tools[name].initialize()
            await self._tools[name].list_tools()

        async def call(tool, /, **arguments):
            result = await self._tools[name].call_tool(tool, arguments)
            assert not result.is_error and '"outcome":"refused"' not in result.content[0].text, result

        return call


async def measure(family, size, rounds):
    async with AsyncExitStack() as stack:
        broker = stack.enter_context(scratch_broker())
        team = await Team(broker, "main", broker.operator_creds.read_text(), stack).open()
        await team.operator.set_limits(**dict.fromkeys(_RAISED.split(), 10**6), delegation_depth=100)
        bystander = worker("bystander", sys.executable, broker.url, broker.operator_creds)
        bench = Bench(team, stack, await stack.enter_async_context(bystander), rounds)
        await bench.open_console()
        await bench.once("nothing", "", asyncio.sleep(0.3), grows=1)
        await family(bench, size)
    return {
        job: Sample(statistics.median(ms), statistics.median(cpu_ms), max(waits))
        for job, (ms, cpu_ms, waits) in ((job, zip(*each, strict=True)) for job, each in bench.samples.items())
    }


def row(job, via, grows, small, large):
    remarks = {
        "GROWS": all(big > _SLACK * grows * few + _NOISE_MS for few, big in zip(small[:2], large[:2], strict=True)),
        "BLOCKS": large.worst_wait_ms > _LONG_WAIT_MS,
    }
    growth = (times(large.ms / small.ms), times(large.cpu_ms / max(small.cpu_ms, 0.01)), f"{grows}x")
    remark = " ".join(word for word, applies in remarks.items() if applies)
    return job, via, small.ms, large.ms, large.cpu_ms, *growth, large.worst_wait_ms, remark


def main():
    arguments = parser(__doc__, scale=1.0, rounds=3)
    arguments.add_argument("--only", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    options = arguments.parse_args()
    for name in options.only:
        family, size, unit = FAMILIES[name]
        few = max(int(size * options.scale / 10), 2)
        small, large = (uvloop.run(measure(family, count, options.rounds)) for count in (few, 10 * few))
        columns = ("via", "small, ms", "large, ms", "its CPU", "growth", "of CPU", "due", "worst wait, ms", "")
        show((f"{few:,} and {10 * few:,} {unit}", *columns), [row(*job, small[job], large[job]) for job in large])
    note(f"\nGROWS: both grew over {_SLACK} times as much as is due. BLOCKS: a wait of over {_LONG_WAIT_MS} ms.")


if __name__ == "__main__":
    main()
