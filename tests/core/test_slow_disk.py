"""When commits are slow, each must carry more."""

import asyncio
import os
import signal
import threading
import time
from contextlib import contextmanager


@contextmanager
def commits_on_a_slow_disk(team, seconds):
    """Redis answers about once in that time. Yields a list that is given the number of commits made meanwhile."""
    pid, stop, made = team.broker.pid("redis"), threading.Event(), []

    def cycle():
        while not stop.is_set():
            os.kill(pid, signal.SIGSTOP)
            time.sleep(seconds)
            os.kill(pid, signal.SIGCONT)
            time.sleep(0.002)

    with team.broker.redis() as redis:
        head, thread = f"pg:{{{team.tenant}}}:head", threading.Thread(target=cycle)
        before = int(redis.hget(head, "commit"))
        thread.start()
        try:
            yield made
        finally:
            stop.set()
            thread.join()
        made.append(int(redis.hget(head, "commit")) - before)


async def test_batches_grow(own_team):
    await own_team.operator.set_limits(pair_burst=10**6)
    await own_team.add("bob")
    senders = [await own_team.agent(f"a{n}") for n in range(3)]
    with commits_on_a_slow_disk(own_team, 0.04) as made:
        await asyncio.gather(*(each.send("bob", f"m{n}") for each in senders for n in range(2000)))
    assert made[0] < 70


async def test_requests_keep_their_share_while_many_timers_are_due(own_team):
    team = own_team
    ada, eve = await team.agent("ada"), await team.agent("eve")
    for member in await asyncio.gather(*(team.stock(f"r{n}") for n in range(100))):
        await member.call("topic.join", topic="#all")
    await asyncio.gather(*(ada.send("#all", f"m{n}", expires_in_s=3 - n / 200) for n in range(150)))
    while len(await member.messages()) == 150:
        await asyncio.sleep(0.01)
    with commits_on_a_slow_disk(team, 0.01) as made:
        await asyncio.gather(*(eve.send("ada", f"m{n}") for n in range(200)))
    assert made[0] < 60
