"""Paths that run in a process of their own, because they need other packages or another environment.

Each module calls `serve` with its path. `workers.py` starts it, and asks for one measurement at a time.
"""

import asyncio
import json
import subprocess
import sys
from contextlib import contextmanager

import uvloop

import traffic
from texts import corpus_of


def serve(path):
    """Each line of input names a function of `traffic` with its arguments, and is answered by a line of JSON."""

    async def answer():
        arrivals = traffic.Arrivals()
        async with path(arrivals, *sys.argv[1:]) as send:
            print("ready", flush=True)
            while line := await asyncio.to_thread(sys.stdin.readline):
                function, size, seconds, most = json.loads(line)
                corpus, before = corpus_of(size), arrivals.count
                in_flight = traffic.in_flight_for(corpus, most)
                result = await getattr(traffic, function)(send, arrivals, corpus, seconds, in_flight)
                print(json.dumps([result, arrivals.count - before]), flush=True)

    uvloop.run(answer())


@contextmanager
def beside(module, *arguments):
    """Run a path's server half on the other core. It prints a line once it is ready."""
    with subprocess.Popen([sys.executable, "-m", module, *arguments], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline(), f"{module} did not start"
            yield
        finally:
            process.kill()
