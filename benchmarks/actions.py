"""The latency of `action.begin` under 100 rules, beside that of a message send.

    ./dev bench actions [--calls 400] [--rounds 5]

One request is in flight at a time. The cases take turns call by call, and the median of the rounds' medians is
reported. Every rule names the action's class, so none is skipped without a look at its pattern.
"""

import itertools
import statistics
import time

import uvloop

import peergate
from measuring import parser, scratch_broker, show, timed, times
from peergate.wire.ops.policy import Policy, Rule

TARGET = 1.5
RULES = 100


def hundred_rules():
    effects = itertools.cycle(["allow", "ask", "deny"])
    others = [Rule(effect=next(effects), classes="write", resources=f"/srv/p{n}/**") for n in range(RULES - 1)]
    return Policy(rules=(*others, Rule(effect="allow", agents="bob", classes="write", resources="/srv/output/**")))


async def measure(operator, ada, bob, calls):
    cause, numbers, text = (await ada.send("bob", "Write the drafts.")).id, itertools.count(), "x" * 500
    samples = {}

    async def sample(name, request, reason):
        ms, decision = await timed(request)
        samples.setdefault(name, []).append(ms)
        assert decision.accepted and reason in (None, decision.reason), decision
        if run := getattr(decision, "run", None):
            await bob.finish(run)
        else:
            await bob.ack(decision.seq)

    for number in itertools.islice(numbers, calls):
        args = {"file_path": f"/srv/output/{number}.md", "content": text}
        gated = args | {"file_path": f"/srv/site/{number}.md"}
        grant = (await operator.approve((await ada.propose("Ready.", "Write", gated, executor="bob")).proposal)).grant
        await sample("message.send", ada.send("bob", f"{time.time()} {text}"), None)
        await sample("begin, allowed by a rule", bob.begin("Write", args), "allowed")
        await sample("begin, with caused_by", bob.begin("Write", args, caused_by=cause), "allowed")
        await sample("begin, with a grant", bob.begin("Write", gated, grant=grant), "granted")
    return {name: statistics.median(each) for name, each in samples.items()}


async def main(broker, calls, rounds):
    async with peergate.operate(broker.operator_creds) as operator:
        await operator.set_limits(pair_rate_per_s=1e6, pair_burst=10**6)
        await operator.apply_policy(hundred_rules())
        async with (
            peergate.connect(await operator.add_agent("ada"), url=broker.url, project=None) as ada,
            peergate.connect(await operator.add_agent("bob"), url=broker.url, project=None) as bob,
        ):
            results = [await measure(operator, ada, bob, calls) for _ in range(rounds)]
    rows = []
    for name in results[0]:
        ratio = statistics.median(each[name] / each["message.send"] for each in results)
        verdict = "" if name == "message.send" else "met" if ratio <= TARGET else "MISSED"
        rows.append((name, statistics.median(each[name] for each in results), times(ratio), verdict))
    show(("", "p50, ms", "of a send", f"target {TARGET}x"), rows)


if __name__ == "__main__":
    options = parser(__doc__, calls=400, rounds=5).parse_args()
    with scratch_broker() as running:
        uvloop.run(main(running, options.calls, options.rounds))
