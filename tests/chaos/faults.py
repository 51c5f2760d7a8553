"""The faults. Each harms one thing for a while and then puts it back, as a process manager would."""

import random
import signal
import time
from contextlib import suppress
from typing import NamedTuple

import anyio
import redis
from anyio.to_thread import run_sync

from support.deployment import until

_BALLAST = "{main}:ballast"
_ROOM_BYTES = 1 << 20
_HEAL_S = 120


class Fault(NamedTuple):
    how: str
    what: str
    seconds: float
    pick: float
    """Chooses among several servers, or how much is lost."""

    @property
    def kind(self):
        return f"{self.how} {self.what}"


def kinds(nodes):
    common = [(how, what) for how in ("kill", "pause", "restart") for what in ("interceptor", "nats", "redis")]
    common += [("drop", "replies"), ("fill", "redis")]
    return [*common, ("drop", "commits")] if nodes == 1 else [*common, ("failover", "redis"), ("switch", "redis")]


def schedule(seed, count, choices, longest_s):
    """Rounds of one fault, or of two on different things. Every kind comes once before any comes again."""
    dice, rounds, deck = random.Random(seed), [], []
    for _ in range(count):
        deck = deck or dice.sample(choices, len(choices))
        how, what = deck.pop()
        # Pauses reach past the lease and past Redis's failure detection. What is killed is mostly soon back.
        seconds = dice.uniform(0.1, 1) * longest_s * (1 if how == "pause" else 0.5)
        fault = Fault(how, what, round(seconds, 2), dice.random())
        if dice.random() < 0.35 and rounds and len(rounds[-1]) == 1 and rounds[-1][0].what != what:
            rounds[-1].append(fault)
        else:
            rounds.append([fault])
    return rounds


class Saboteur:
    def __init__(self, site, replicas, serve_env, nats_proxies, redis_proxy):
        self._site, self._replicas, self._serve_env = site, replicas, serve_env
        self._proxies = {"replies": nats_proxies, "commits": [redis_proxy]}
        self.failovers = 0
        """How often another Redis was seen to have become the primary."""
        self._last_primary = None

    async def ready_for(self, fault):
        """One copy of the data is harmed at a time, which is as much as three can promise to survive."""
        if fault.what == "redis":
            await run_sync(self.settled_primary)

    async def inflict(self, fault):
        """Return the name of what was harmed, once it is back."""
        if fault.how == "drop":
            return await self._drop(fault)
        name = await run_sync(self._victim, fault)
        await run_sync(getattr(self, f"_{fault.how}"), name, fault.seconds)
        return name

    def serve(self, name):
        """A replica that finds a server down at its start says so and ends, and is started again."""
        deadline = time.monotonic() + _HEAL_S
        while True:
            try:
                return self._site.serve(name, **self._serve_env)
            except AssertionError:
                self._site.stop(name)
                if time.monotonic() > deadline:
                    raise

    def settled_primary(self):
        """The primary's name, once every copy follows it and the sentinels know that."""
        name = until(self._settled, _HEAL_S)
        self.failovers += self._last_primary not in (None, name)
        self._last_primary = name
        return name

    def _settled(self):
        site = self._site
        views = {port: site.redis(port).info() for port in site.redis_ports}
        primaries = [port for port, view in views.items() if view["role"] == "master"]
        if len(primaries) != 1 or any(view["loading"] for view in views.values()):
            return None
        if any(view.get("master_link_status", "up") != "up" for view in views.values()):
            return None
        for port in getattr(site, "sentinel_ports", ()):
            seen, followers = (
                ask("peergate") for ask in (site.redis(port).sentinel_master, site.redis(port).sentinel_slaves)
            )
            if (seen["port"], seen["flags"]) != (primaries[0], "master") or any(
                f["flags"] != "slave" for f in followers
            ):
                return None
        return f"redis-{site.redis_ports.index(primaries[0]) + 1}"

    def _victim(self, fault):
        """Mostly the one that is doing the work."""
        names = [name for name in sorted(self._site.processes) if name.startswith(fault.what)]
        active = None
        if fault.what == "interceptor":
            names = self._replicas
            with suppress(redis.RedisError):
                active = self._site.writer()
        elif fault.what == "redis":
            active = self._last_primary
        if active and (fault.pick < 0.7 or fault.how in ("fill", "failover", "switch")):
            return active
        return names[int(fault.pick * 1000) % len(names)]

    def _client(self, name):
        return self._site.redis(self._site.redis_ports[int(name[-1]) - 1])

    def _start(self, name):
        self.serve(name) if name in self._replicas else self._site.start(name)

    def _kill(self, name, seconds):
        self._site.stop(name, signal.SIGKILL)
        time.sleep(seconds)
        self._start(name)

    def _restart(self, name, _):
        self._site.stop(name, signal.SIGTERM)
        self._start(name)

    def _pause(self, name, seconds):
        process = self._site.processes[name]
        process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        process.send_signal(signal.SIGCONT)

    def _failover(self, name, _):
        """Kill the primary, and leave it dead until the sentinels have promoted another."""
        site = self._site
        site.stop(name, signal.SIGKILL)
        others = [self._client(each) for each in list(site.processes) if each.startswith("redis")]
        until(lambda: any(other.info("replication")["role"] == "master" for other in others), _HEAL_S)
        site.start(name)

    def _switch(self, name, seconds):
        """An operator's SENTINEL FAILOVER, which promotes a replica while the primary is still taking writes."""
        sentinel = self._site.redis(self._site.sentinel_ports[0])
        until(lambda: sentinel.execute_command("SENTINEL", "FAILOVER", "peergate") or True, _HEAL_S)
        time.sleep(seconds)

    def _fill(self, name, seconds):
        """Give Redis a little room, and keep that filled with another user's data."""
        client, deadline = self._client(name), time.monotonic() + seconds + 0.5
        memory = client.info("memory")
        client.config_set("maxmemory", memory["used_memory"] - memory["mem_not_counted_for_evict"] + _ROOM_BYTES)
        while time.monotonic() < deadline:
            try:
                client.rpush(_BALLAST, b"x" * (_ROOM_BYTES // 4))
            except redis.RedisError:
                time.sleep(0.05)
        until(lambda: client.config_set("maxmemory", 0))
        with suppress(redis.RedisError):
            client.unlink(_BALLAST)

    async def _drop(self, fault):
        proxies = self._proxies[fault.what]
        before = sum(proxy.dropped for proxy in proxies)
        for proxy in proxies:
            proxy.loss = 0.05 + 0.75 * fault.pick
        await anyio.sleep(fault.seconds)
        with anyio.move_on_after(10):
            while sum(proxy.dropped for proxy in proxies) == before:
                await anyio.sleep(0.05)
        for proxy in proxies:
            proxy.loss = 0
            if int(fault.pick * 1000) % 2:
                proxy.cut()
        return f"{sum(proxy.dropped for proxy in proxies) - before} lost"
