"""The latency of `action.begin` under 100 rules, beside that of a message send.

    ./dev bench actions [--calls 400] [--rounds 5]

One request is in flight at a time. The cases take turns call by call, and the median of the rounds' medians is
reported. Every rule names the action's class, so none is skipped without a look at its pattern.
"""

import argparse
import itertools
import statistics
import tempfile
import time
from pathlib import Path

import uvloop

import peergate
from peergate.wire.ops.policy import Policy, Rule
from support.broker import Broker

TARGET = 1.5
RULES = 100


def hundred_rules():
    effects = itertools.cycle(["allow", "ask", "deny"])
    others = [Rule(effect=next(effects), classes="write", resources=f"/srv/p{n}/**") for n in range(RULES - 1)]
    return Policy(rules=(*others, Rule(effect="allow", agents="bob", classes="write", resources="/srv/output/**")))


async def measure(operator, ada, bob, calls):
    cause, numbers, text = (await ada.send("bob", "Write the drafts.")).id, itertools.count(), "x" * 500
    times = {}

    async def timed(name, request, reason):
        started = time.perf_counter()
        decision = await request
        times.setdefault(name, []).append(time.perf_counter() - started)
        assert decision.accepted and reason in (None, decision.reason), decision
        if run := getattr(decision, "run", None):
            await bob.finish(run)
        else:
            await bob.ack(decision.seq)

    for number in itertools.islice(numbers, calls):
        args = {"file_path": f"/srv/output/{number}.md", "content": text}
        gated = args | {"file_path": f"/srv/site/{number}.md"}
        grant = (await operator.approve((await ada.propose("Ready.", "Write", gated, executor="bob")).proposal)).grant
        await timed("message.send", ada.send("bob", f"{time.time()} {text}"), None)
        await timed("begin, allowed by a rule", bob.begin("Write", args), "allowed")
        await timed("begin, with caused_by", bob.begin("Write", args, caused_by=cause), "allowed")
        await timed("begin, with a grant", bob.begin("Write", gated, grant=grant), "granted")
    return {name: statistics.median(each) for name, each in times.items()}


async def main(broker, calls, rounds):
    async with peergate.operate(broker.operator_creds) as operator:
        await operator.set_limits(pair_rate_per_s=1e6, pair_burst=10**6)
        await operator.apply_policy(hundred_rules())
        async with (
            peergate.connect(await operator.add_agent("ada"), url=broker.url, project=None) as ada,
            peergate.connect(await operator.add_agent("bob"), url=broker.url, project=None) as bob,
        ):
            results = [await measure(operator, ada, bob, calls) for _ in range(rounds)]
    print(f"{'':<28}{'p50, ms':>8}{'x send':>8}   target {TARGET}x")
    for name in results[0]:
        ratio = statistics.median(each[name] / each["message.send"] for each in results)
        verdict = "" if name == "message.send" else "met" if ratio <= TARGET else "MISSED"
        print(f"{name:<28}{statistics.median(each[name] for each in results) * 1000:>8.2f}{ratio:>8.2f}   {verdict}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=400)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder) / "home") as running:
        uvloop.run(main(running, options.calls, options.rounds))
