"""An id table is a dictionary, whatever ids it is given and however they fall into commits, pages and writers."""

import random
from contextlib import aclosing

import pytest
from msgspec import Raw

from peergate.home import Home
from peergate.service.retries import ANSWERS, Remembered
from peergate.store.cold import Fetch, Miss
from peergate.store.lease import Lease
from peergate.store.node import Node
from peergate.store.state import State
from peergate.wire.addresses import parse_redis


async def read(state, key):
    try:
        return state[ANSWERS].get(key)
    except Miss as miss:
        fetch = Fetch(miss.wanted)
        fetch.arrived(await state.database.read(*fetch.command))
        return state[ANSWERS].get(key)


@pytest.mark.parametrize("seed", range(3))
async def test_it_remembers_what_was_put_and_nothing_else(broker, seed, monkeypatch):
    monkeypatch.setattr("peergate.store.ids._RECENT", 40)
    chance, model, clock = random.Random(seed), {}, 1 << 48

    def some_key():
        nonlocal clock
        clock += chance.choice([0, 1, 7, 40, 300, -90])
        rising = f"{chance.randrange(3):012x}{clock:013x}"
        id = chance.choice([rising] * 6 + [str(clock % 400), "é " * chance.randint(1, 9), f"{clock:x}-same-ending-0"])
        return chance.choice(list(model)) if model and chance.random() < 0.15 else f"{chance.choice('ab')} {id}"

    async with aclosing(Node(parse_redis(Home(broker.home).local_redis_url))) as node:
        for _ in range(4):
            state = State(await Lease.acquire(node, f"ids{seed}", "test"))
            await state.load()
            for _ in range(15):
                commands = state.seal()
                await state.lease.commit(commands)
                for step in range(chance.randrange(2, 60)):
                    key, digest = some_key(), str(chance.random())
                    found = await read(state, key)
                    assert (found and found.digest) == model.get(key)
                    state.undo.clear()
                    state[ANSWERS].put(key, Remembered(digest, Raw(b"{}")), ttl_s=chance.choice([600, 600, 600, 900]))
                    if chance.random() < 0.1:
                        state.roll_back()
                    else:
                        model[key] = digest
                    if step == 1:
                        state.committed()
                state.forget_fetched()
            await state.lease.commit(state.seal())
            await state.lease.release()
        state = State(await Lease.acquire(node, f"ids{seed}", "test"))
        await state.load()
        assert {key: (await read(state, key)).digest for key in model} == model
        pages = await node.read("KEYS", state.key("answer-page:*"))
        assert len(pages) > 20 and all([await node.read("TTL", page) > 500 for page in pages])


async def test_ids_of_one_second_share_a_stored_bound_that_covers_them_after_a_reload(broker, monkeypatch):
    second = 1 << 48
    monkeypatch.setattr("peergate.store.ids.new_id", lambda: f"{second:025x}")
    keys = [f"a {second + step:025x}" for step in (1, 500, 0xFFFFF, 0x100000, 0x100001)]
    async with aclosing(Node(parse_redis(Home(broker.home).local_redis_url))) as node:
        state, raised = State(await Lease.acquire(node, "ceiling", "test")), []
        for count, key in enumerate(keys, 1):
            state[ANSWERS].put(key, Remembered(key, Raw(b"{}")), ttl_s=600)
            await state.lease.commit(commands := state.seal())
            raised.append(any(command[1].endswith("-highest") for command in commands))
            await (reloaded := State(state.lease)).load()
            assert [(await read(reloaded, each)).digest for each in keys[:count]] == keys[:count]
        assert raised == [True, False, False, True, True]
