"""Messages a second, and idle latency, from sender to acknowledging receiver, beside ungated JetStream.

    ./dev bench messages [--sizes 100 500 10000 200000] [--rounds 5] [--seconds 2]

The paths take turns within each round, and medians are reported. Every check, the audit and fsync stay on.
"""

from functools import partial

import uvloop

import contenders
from measuring import in_turns, parser, scratch_broker, show, times
from texts import corpus_of
from traffic import Arrivals, in_flight_for, rate_and_latency
from traffic import idle_latency as idle_latency
from traffic import throughput as throughput

PATHS = {"jetstream": contenders.jetstream, "stock": contenders.stock, "sdk": contenders.sdk}


async def measure(path, broker, size, seconds):
    arrivals, corpus = Arrivals(), corpus_of(size)
    async with path(broker, arrivals) as send:
        return await rate_and_latency(send, arrivals, corpus, seconds, in_flight_for(corpus))


def main():
    arguments = parser(__doc__, sizes=[500], rounds=5, seconds=2.0)
    arguments.add_argument("--only", nargs="+", choices=PATHS, default=list(PATHS))
    options = arguments.parse_args()
    for size in options.sizes:
        with scratch_broker() as broker:
            cases = {name: partial(measure, PATHS[name], broker, size, options.seconds) for name in options.only}
            results = uvloop.run(in_turns(cases, options.rounds))
        base_rate, base_ms = results[options.only[0]]
        rows = [(name, rate, times(rate / base_rate), ms, times(ms / base_ms)) for name, (rate, ms) in results.items()]
        show((f"{size:,} B", "msg/s", "ratio", "idle p50 ms", "ratio"), rows)


if __name__ == "__main__":
    main()
