"""What the benchmarks share: options, a scratch broker, timing, taking turns and tables. Process figures need Linux."""

import argparse
import asyncio
import inspect
import resource
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from support.broker import Broker


def parser(description, **defaults):
    """An argument parser with an option for each default, of that default's type."""
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in defaults.items():
        many = isinstance(default, list)
        kind = type(default[0] if many else default)
        made.add_argument(f"--{name}", type=kind, nargs="+" if many else None, default=default, help="%(default)s")
    return made


@contextmanager
def scratch_broker(**env):
    """`peergate up` in a temporary folder, allowed enough open files for thousands of connections."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 8192)), hard))
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder, "home"), env=env) as broker:
        yield broker


def note(text):
    print(text, file=sys.stderr, flush=True)


async def timed(work):
    """The milliseconds that awaiting `work` takes, and its result."""
    started = time.perf_counter()
    result = await work
    return (time.perf_counter() - started) * 1000, result


async def each(work, items, at_once=256):
    """The results of `work` on every item, in order."""
    results, left = {}, enumerate(items)

    async def lane():
        for place, item in left:
            results[place] = await work(item)

    await asyncio.gather(*(lane() for _ in range(at_once)))
    return [results[place] for place in range(len(results))]


async def in_turns(cases, rounds):
    """Run every case once a round, and give each one's median. A case gives a number, or several."""
    samples = {name: [] for name in cases}
    for _ in range(rounds):
        for name, case in cases.items():
            result = case()
            samples[name].append(await result if inspect.isawaitable(result) else result)
    return {name: _median(values) for name, values in samples.items()}


def _median(values):
    if isinstance(values[0], tuple | list):
        return [statistics.median(column) for column in zip(*values, strict=True)]
    return statistics.median(values)


def p99(times):
    return sorted(times)[int(0.99 * len(times))]


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def cpu_s(pid):
    """The CPU time of all of a process's threads. The clock's id is what clock_getcpuclockid(3) would give."""
    return time.clock_gettime(~pid << 3 | 2)


def figure(value):
    """A cell's text. A measurement keeps about three significant digits."""
    if isinstance(value, str):
        return value
    return f"{value:,.{0 if isinstance(value, int) or value >= 100 else 1 if value >= 10 else 2}f}"


def times(ratio):
    return f"{figure(ratio)}x"


def table(columns, rows):
    """A Markdown table that reads well in a terminal too. Columns of figures are set to the right."""
    lines = [list(columns), *([figure(cell) for cell in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    right = [all(cell[:1].isdigit() for cell in column[1:] if cell) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * (width - 1) + "-:"[flush] for width, flush in zip(widths, right, strict=True)])

    def line(cells):
        fitted = zip(cells, widths, right, strict=True)
        return f"| {' | '.join(cell.rjust(width) if flush else cell.ljust(width) for cell, width, flush in fitted)} |"

    return "\n".join(map(line, lines))


def show(columns, rows):
    print(f"\n{table(columns, rows)}", flush=True)
