"""Every operation through every interface that offers it, in a usual tenant and in one with ten times as much.

    ./dev bench operations [--only scope. hold.list ...] [--via stock SDK ...] [--size 1000] [--rounds 3] [--check]

The usual tenant has `size` each of agents, runtimes, settings, unread messages, holds, leases, reservations, scope
policies, proposals, grants, actions, delegations, memories, conversations and topics, a tenth as many freezes and
rules, and the audit trail of all that. The two tenants take turns.

Growth is due only as far as the answer is longer, unless a case says that its job is larger. The worst wait is a
bystander's, during the first round in the large tenant, when nothing is cached.

It fails at once if an operation, an SDK method, a command, a tool or a hook's event has neither a case in
`jobs/cases.py` nor a reason there. `--check` stops after that. A case that fails is reported, the rest are timed,
and the exit status is 1.
"""

import statistics
import sys
import time
import traceback
from contextlib import AsyncExitStack
from typing import NamedTuple

import uvloop

from jobs.bench import COLUMNS, LEGEND, Sample, new_bench, row
from jobs.cases import CASES, UNTIMED
from jobs.tenant import Tenant
from jobs.ways import VIAS, offered
from measuring import note, parser, show, times


def check_coverage():
    timed = {f"{via} {what}" for case in CASES for via, what in case.reaches().items()}
    faults = [f"{name} has no case and no reason" for name in offered() - timed - UNTIMED.keys()]
    faults += [f"{name} is not offered" for name in (timed | UNTIMED.keys()) - offered()]
    faults += [f"{name} has both a case and a reason" for name in timed & UNTIMED.keys()]
    if faults:
        sys.exit("\n".join(["In benchmarks/jobs/cases.py:", *sorted(faults)]))


async def measure(case, via, tenants, rounds):
    samples, lengths = ([], []), [0, 0]
    for turn in range(rounds):
        for place, tenant in enumerate(tenants):
            sample, answer = await tenant.bench.sample(await case.ready(tenant, via), watched=not turn)
            samples[place].append(sample)
            lengths[place] += len(str(answer)) + 100
    return Result(case.name, via, max(case.grows, round(lengths[1] / lengths[0])), *map(Sample.of, samples))


async def run(chosen, size, rounds):
    async with AsyncExitStack() as stack:
        tenants = [Tenant(await new_bench(stack, rounds), count) for count in (size, 10 * size)]
        for tenant in tenants:
            note(f"Filling a tenant with {tenant.size:,} of everything.")
            await tenant.fill()
        results = []
        for done, (case, via) in enumerate(chosen):
            if done % 50 == 0:
                note(f"{done} of {len(chosen)} timed.")
            try:
                results.append(await measure(case, via, tenants, rounds))
            except Exception as error:
                error.add_note(f"This was {case.name}, through {via}.")
                traceback.print_exception(error)
        return results


class Result(NamedTuple):
    name: str
    via: str
    due: int
    small: Sample
    large: Sample


def summary(via, results, rows):
    """Times are of the large tenant. Growth is of the rows whose job is the same in both."""
    results = [each for each in results if each.via == via]
    remarks = [each[-1] for each in rows if each[1] == via]
    growth = {each.name: each.large.ms / each.small.ms for each in results if each.due == 1} or {"none": 1}
    took = {each.name: each.large.ms for each in results}
    waits = {each.name: each.large.worst_wait_ms for each in results}

    def worst(figures, spelled="{:,.0f}".format):
        return f"{spelled(max(figures.values()))} ({max(figures, key=figures.get)})"

    counts = (sum(word in remark for remark in remarks) for word in ("GROWS", "BLOCKS"))
    medians = statistics.median(took.values()), times(statistics.median(growth.values()))
    return via, len(results), medians[0], worst(took), medians[1], worst(growth, times), worst(waits), *counts


def main():
    arguments = parser(__doc__, size=1000, rounds=3)
    arguments.add_argument("--only", nargs="+", default=[""], metavar="START", help="cases whose names start so")
    arguments.add_argument("--via", nargs="+", choices=VIAS, default=VIAS)
    arguments.add_argument("--check", action="store_true")
    options = arguments.parse_args()
    check_coverage()
    if options.check:
        return
    cases = [case for case in CASES if case.name.startswith(tuple(options.only))]
    chosen = [(case, via) for case in cases for via in case.reaches() if via in options.via]
    if not chosen or options.size < 1 or options.rounds < 1:
        arguments.error("no case matches --only and --via" if not chosen else "--size and --rounds must be positive")
    began = time.monotonic()
    results = uvloop.run(run(chosen, options.size, options.rounds))
    rows = [row(*result, noise_ms=0.5) for result in results]
    show((f"{options.size:,} and {10 * options.size:,} of everything", *COLUMNS), rows)
    show(("not timed", "because"), UNTIMED.items())
    columns = ("via", "rows", "median, ms", "slowest", "median growth", "worst", "worst wait, ms", "GROWS", "BLOCKS")
    show(columns, [summary(via, results, rows) for via in VIAS if any(via == each.via for each in results)])
    note(f"\n{LEGEND}\n{len(results)} rows took {time.monotonic() - began:.0f} s.")
    if failed := len(chosen) - len(results):
        sys.exit(f"{failed} of {len(chosen)} failed.")


if __name__ == "__main__":
    main()
