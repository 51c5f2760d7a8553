"""How quick the console stays with a long queue and a long audit trail, and what it costs the agents' traffic.

Each action is timed in Chromium, in a small tenant and a large one of the same broker.
"""

import asyncio
import itertools
import statistics
import sys
import time
from contextlib import AsyncExitStack

import uvloop

from measuring import each, p99, parser, scratch_broker, show, times
from peergate.wire.operation import Query
from peergate.wire.ops.audit import STATUS
from peergate.wire.ops.identity import ADD_TENANT, Named
from support.team import Team
from support.web import chromium, invite

PAGE_FLOOD = """
import http.client, sys, time
connection, until = http.client.HTTPConnection(sys.argv[1]), time.monotonic() + 60
while time.monotonic() < until:
    for path in ("/", "/app.js", "/base.css"):
        connection.request("GET", path)
        connection.getresponse().read()
"""
numbers = itertools.count()


async def fill(team, holds, records):
    """Real traffic: held messages, and then refused ones, which leave only their audit records."""
    await team.operator.set_limits(holds_per_pair=10**6, holds_per_recipient=10**6, pair_burst=10**6, inbox_depth=10**6)
    ada = await team.agent("ada")
    await team.add("bob", permission_mode="bypass")
    await team.add("cy")
    await team.operator.set_inbound("cy", "refuse")
    await ada.send("cy", "the first of all", id="oldest-message")

    async def send(to, count):
        await each(lambda _: ada.send(to, f"Message {next(numbers)}. " + "Some more words. " * 28), range(count))

    await send("bob", holds)
    await send("cy", records - (await team.operator.call(STATUS, Query())).audit_records)
    return ada


async def time_actions(page, url, rounds):
    """The median of each action, in milliseconds, from asking until the result is on the page."""

    async def until(selector):
        await page.wait_for_function("selector => document.querySelector(selector)", arg=selector, timeout=300_000)

    async def open_page(route, selector):
        began = time.perf_counter()
        await page.goto(f"{url}/?{next(numbers)}#/{route}", wait_until="commit")
        await until(selector)
        return time.perf_counter() - began

    async def release(prepare, click, selector):
        await open_page("queue", ".review [data-key=r]:enabled")
        await page.evaluate("selector => document.querySelector(selector).click()", prepare)
        await until(f"{click}:enabled")
        began = time.perf_counter()
        await page.evaluate("selector => document.querySelector(selector).click()", click)
        await until(selector)
        return time.perf_counter() - began

    actions = {
        "open the queue": lambda: open_page("queue", ".review .quote"),
        "release one": lambda: release(".row", ".review [data-key=r]", ".settled"),
        "release 100": lambda: release(".bar input", ".bar [data-key=r]", "li:nth-child(100).settled"),
        "open the audit": lambda: open_page("audit", "tbody tr"),
        "find the oldest record by id": lambda: open_page("audit?about=oldest-message", "tbody tr"),
        "open the traffic": lambda: open_page("traffic", ".graph"),
    }
    return {name: 1000 * statistics.median([await act() for _ in range(rounds)]) for name, act in actions.items()}


async def send_times(agent, seconds):
    """The median and the 99th percentile, in milliseconds, of one send after another."""
    ms, until = [], time.perf_counter() + seconds
    while (began := time.perf_counter()) < until:
        await agent.send("cy", f"ping {next(numbers)}")
        ms.append(1000 * (time.perf_counter() - began))
    return statistics.median(ms), p99(ms)


async def main(options):
    async with AsyncExitStack() as stack:
        broker = stack.enter_context(scratch_broker())
        small = await Team(broker, "main", broker.operator_creds.read_text(), stack).open()
        issued = await small.operator.call(ADD_TENANT, Named(name="large"))
        large = await Team(broker, "large", issued.creds, stack).open()
        few = 101 * options.rounds + 100
        await fill(small, few, 1000)
        ada = await fill(large, options.holds, options.records)

        browser, medians = await stack.enter_async_context(chromium()), []
        for team in (small, large):
            url, ticket = await invite(team.operator)
            page = await browser.new_page()
            await page.goto(f"{url}/#login={ticket}")
            await page.wait_for_selector(".row")
            medians.append(await time_actions(page, url, options.rounds))
            await page.goto("about:blank")
        print(f"small: {few:,} holds, 1,000 records. large: {options.holds:,} holds, {options.records:,} records.")
        rows = [(name, ms, medians[1][name], times(medians[1][name] / ms)) for name, ms in medians[0].items()]
        show(("median, ms", "small", "large", "ratio"), rows)

        sends = {"no console open": await send_times(ada, options.seconds)}
        await page.goto(f"{url}/#/queue")
        await page.wait_for_selector(".review .quote")
        sends["the queue open"] = await send_times(ada, options.seconds)
        await page.goto(f"{url}/#/audit?about=no-such-id")
        sends["during an audit search"] = await send_times(ada, min(options.seconds, options.records / 1e6))
        await page.goto("about:blank")
        flood = await asyncio.create_subprocess_exec(sys.executable, "-c", PAGE_FLOOD, url.removeprefix("http://"))
        try:
            sends["pages fetched without pause"] = await send_times(ada, options.seconds)
        finally:
            flood.kill()
            await flood.wait()
        rows = [(name, p50, tail, times(p50 / sends["no console open"][0])) for name, (p50, tail) in sends.items()]
        show(("a send in the large tenant, ms", "median", "p99", "ratio"), rows)


if __name__ == "__main__":
    uvloop.run(main(parser(__doc__, holds=10_000, records=200_000, rounds=3, seconds=2.0).parse_args()))
