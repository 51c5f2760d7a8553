"""Every speed target, measured beside its alternatives in one run.

    ./dev bench [--rows messages alternatives ...] [--quick] [--markdown FILE] [--chart FILE]

What is compared takes turns, and medians are reported. Limits are raised; every check, the audit and fsync stay on.
The first run installs the alternatives in your cache folder. `./dev bench NAME` runs benchmarks/NAME.py instead:
messages, wide, talk, scopes, actions, memory, inert, hook or console.
"""

import os
import platform
import time
from functools import partial
from pathlib import Path

import uvloop

import chart
import goals
import messages
import scale
import startup
import workers
from measuring import figure, in_turns, note, parser, scratch_broker, table

HEADLINE_SIZE = 500
LABELS = {
    "sdk": "peergate, SDK",
    "stock": "peergate, stock NATS client",
    "jetstream": "nats-py to JetStream, no gate",
    "agentmesh": "agentmesh-message-bus on Redis",
    "faststream": "FastStream interceptor",
    "a2a": "a2a-sdk over HTTP",
}
GROUPS = {
    "crowd": scale.crowd,
    "stored": scale.stored,
    "tracing": scale.tracing,
    "memory": startup.memory,
    "startup": startup.commands,
}
ROWS = ["messages", "alternatives", *GROUPS]
QUICK = {"sizes": [HEADLINE_SIZE], "rounds": 1, "seconds": 0.5, "stored": 20_000}


async def compare_paths(options):
    """For each size, each path's rate and idle latency."""
    results = {}
    async with workers.alternatives(workers.ALTERNATIVES if "alternatives" in options.rows else ()) as others:
        for size in options.sizes:
            note(f"messages of {size_name(size)}")
            with scratch_broker() as broker:
                ours = {name: partial(messages.measure, path, broker) for name, path in messages.PATHS.items()}
                paths = ours | {name: other.at_its_best for name, other in others.items()}
                cases = {name: partial(path, size, options.seconds) for name, path in paths.items()}
                results[size] = await in_turns(
                    cases, options.rounds if size == HEADLINE_SIZE else min(options.rounds, 3)
                )
    return results


def path_rows(results):
    def row(goal, path, base, column):
        ours, theirs = results[path][column], results[base][column]
        whose = "" if base == "jetstream" else f"; {LABELS[base]}"
        return goal.row(ours / theirs, f"{figure(ours)} / {figure(theirs)} {('msg/s', 'ms')[column]}{whose}")

    yield row(goals.STOCK, "stock", "jetstream", 0)
    yield row(goals.SDK, "sdk", "jetstream", 0)
    if others := results.keys() & workers.ALTERNATIVES:
        yield row(goals.OTHER_BUS, "sdk", max(others, key=results.get), 0)
    yield row(goals.IDLE_STOCK, "stock", "jetstream", 1)
    yield row(goals.IDLE_SDK, "sdk", "jetstream", 1)


def size_name(size):
    return f"{size / 1000:g} KB" if size >= 1000 else f"{size} B"


def by_size(title, results, column):
    names = [name for name in LABELS if all(name in each for each in results.values())]
    rows = [(LABELS[name], *(each[name][column] for each in results.values())) for name in names]
    return table((title, *map(size_name, results)), rows)


def method(options):
    facts = dict(map(str.strip, line.partition(":")[::2]) for line in Path("/proc/cpuinfo").read_text().splitlines())
    memory_gb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {facts.get('model name', platform.machine())}, {memory_gb:.0f} GB,"
        f" Python {platform.python_version()}. Medians of {options.rounds} turns of {options.seconds:g} s"
        f" (at most 3 at sizes other than {size_name(HEADLINE_SIZE)})."
    )


def read_options():
    arguments = parser(__doc__, sizes=[100, HEADLINE_SIZE, 10_000, 200_000], rounds=5, seconds=1.0, stored=1_000_000)
    arguments.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS, help="`alternatives` includes `messages`")
    arguments.add_argument("--quick", action="store_true", help="one short turn of everything: a trial, not a result")
    arguments.add_argument("--markdown", type=Path, metavar="FILE", help="write the tables here too")
    arguments.add_argument("--chart", type=Path, metavar="FILE", help="write an SVG of the rates at 500 B")
    if arguments.parse_args().quick:
        arguments.set_defaults(**QUICK)
    options = arguments.parse_args()
    if not {"messages", "alternatives"} & {*options.rows}:
        options.sizes = []
    if options.chart and HEADLINE_SIZE not in options.sizes:
        arguments.error(f"--chart needs the row `messages` or `alternatives`, at size {HEADLINE_SIZE}")
    for file in (options.markdown, options.chart):
        if file and not file.parent.is_dir():
            arguments.error(f"there is no folder {file.parent}")
    return options


def main():
    options, started = read_options(), time.monotonic()
    paths = uvloop.run(compare_paths(options)) if options.sizes else {}
    rows = list(path_rows(paths[HEADLINE_SIZE])) if HEADLINE_SIZE in paths else []
    try:
        for name, group in GROUPS.items():
            if name in options.rows:
                note(f"{name}, {time.monotonic() - started:.0f} s in")
                rows += uvloop.run(group(options))
    finally:
        # What was measured before a failure or a Ctrl-C is still shown.
        parts = [table(goals.COLUMNS, rows)] if rows else []
        parts += [by_size("Messages a second", paths, 0), by_size("Idle p50, ms", paths, 1)] if paths else []
        print("", report := "\n\n".join([*parts, method(options)]), sep="\n")
    if options.markdown:
        options.markdown.write_text(f"{report}\n")
    if options.chart:
        rates = {LABELS[name]: rate for name, (rate, _) in paths[HEADLINE_SIZE].items()}
        title = "Messages a second, sender to receiver, at 500 B"
        options.chart.write_text(chart.bars(title, rates, ours={LABELS["sdk"], LABELS["stock"]}))


if __name__ == "__main__":
    main()
