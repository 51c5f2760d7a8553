"""Large jobs at a usual size and at ten times that. `./dev bench operations` has every single operation.

    ./dev bench wide [--only topics holds ...] [--scale 0.1] [--rounds 3]

Growth is the large figure over the small one, for the time taken and for the interceptor's CPU time. It should be near
10 where the job is ten times as large, and near 1 where only the store is. The last column is the longest that a
bystander in the same tenant waited for a send during the large job. `./dev bench memory`, `inert`, `hook` and
`console` measure search in depth, text made to be slow, the hook's start-up, and the console's pages.
"""

import asyncio
from contextlib import AsyncExitStack

import uvloop

from jobs import FAMILIES, mail, oversight, work  # noqa: F401 (importing registers their families)
from jobs.bench import COLUMNS, LEGEND, Sample, new_bench, row
from measuring import note, parser, show


async def measure(family, size, rounds):
    async with AsyncExitStack() as stack:
        bench = await new_bench(stack, rounds)
        await bench.once("nothing", "", asyncio.sleep(0.3), grows=1)
        await family(bench, size)
    return {job: Sample.of(each) for job, each in bench.samples.items()}


def main():
    arguments = parser(__doc__, scale=1.0, rounds=3)
    arguments.add_argument("--only", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    options = arguments.parse_args()
    for name in options.only:
        family, size, unit = FAMILIES[name]
        few = max(int(size * options.scale / 10), 2)
        small, large = (uvloop.run(measure(family, count, options.rounds)) for count in (few, 10 * few))
        rows = [row(*job, small[job], large[job], noise_ms=5) for job in large]
        show((f"{few:,} and {10 * few:,} {unit}", *COLUMNS), rows)
    note(f"\n{LEGEND}")


if __name__ == "__main__":
    main()
