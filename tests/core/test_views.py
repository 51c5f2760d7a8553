"""Listings that are long enough for the broker to keep a view between their pages."""

import asyncio
import random
from types import SimpleNamespace
from unittest.mock import patch

from peergate.service.scope_policies import COUNTERS
from peergate.store.state import Slot, State
from peergate.store.views import Views


async def pages(client, op, listed, key, between=None, **fields):
    found, totals = [], []
    while True:
        page = await client.call(op, limit=100, **fields, **({"after": found[-1]} if found else {}))
        found += [row[key] for row in page[listed]]
        totals.append(page.get("total"))
        if not page["more"]:
            return found, totals
        if between:
            await between(len(totals))


def test_a_listing_looks_at_each_row_once_however_many_pages_it_has():
    class Rows(dict):
        def watch(self, watcher):
            pass

    rows = Rows({str(n): SimpleNamespace(at=n, key=str(n)) for n in reversed(range(1000))})
    views, looked_at = Views(rows, lambda row: (row.at, row.key)), []

    def even(row):
        looked_at.append(row)
        return row.at % 2 == 0

    for at in range(0, 990, 10):
        assert next(views.of("even", rows.values(), even).after((at, str(at)))).at == at + 2
    assert len(looked_at) == 1000


def numbered(count):
    """A tenant's state that is never stored, and a table in it whose rows are their keys as numbers."""
    with patch.object(Slot, "declared", [COUNTERS]):
        state = State(SimpleNamespace(tenant="main", database=None))
    for number in range(count):
        state[COUNTERS].put(str(number), number)
    return state, state[COUNTERS]


def test_orders_and_views_follow_changes_and_roll_backs_whether_they_are_read_often_or_seldom():
    (state, rows), chance = numbered(600), random.Random(1)
    views = Views(rows, lambda row: (row, str(row)))
    for _ in range(120):
        state.undo.clear()
        for number in chance.choices(range(800), k=chance.choice([1, 5, 2000])):
            rows.put(str(number), chance.choice([number, None]))
        start = str(chance.randrange(100))
        for _ in range(2):
            by_key = sorted(rows.values(), key=str)
            assert list(rows.after(start)) == [row for row in by_key if str(row) > start]
            assert rows.starting(start) == [row for row in by_key if str(row).startswith(start)]
            odd = views.of("odd", rows.values(), lambda row: row % 2)
            assert odd.last(1000) == sorted(row for row in by_key if row % 2)
            if chance.random() < 0.3:
                state.roll_back()


def test_a_view_that_nobody_reads_stops_costing_anything():
    (_, rows), looked_at = numbered(300), []
    Views(rows, lambda row: (row, str(row))).of("none", rows.values(), looked_at.append)
    for _ in range(5000):
        rows.put("300", 300)
        rows.delete("300")
    assert len(looked_at) < 700


async def test_pages_of_holds_follow_what_is_settled_and_added_between_them(team):
    await team.operator.set_limits(pair_burst=1000, holds_per_pair=1000)
    ada, cy, operator = await team.agent("ada"), await team.agent("cy"), await team.stock("operator")
    await team.add("bob", permission_mode="bypass")
    await asyncio.gather(*(sender.send("bob", f"note {n}") for n in range(250) for sender in (ada, cy)))
    held, late = [each.hold for each in await team.operator.holds(sender="ada")], []

    async def change(page):
        if page == 1:
            await operator.call("hold.deny", holds=[held[99], held[100]])
            late.append((await ada.send("bob", "One more.")).hold)
            await cy.send("bob", "Not hers.")

    listed = await pages(operator, "hold.list", "holds", "hold", change, sender="ada")
    assert listed == (held[:100] + held[101:] + late, [250, 249, 249])
    assert await pages(operator, "hold.list", "holds", "hold", sender="ada", state=None) == (held + late, [251] * 3)
    own = await pages(await team.stock("ada"), "hold.sent", "holds", "hold", state=None)
    assert own[0] == held + late
    assert set(held).isdisjoint((await pages(await team.stock("cy"), "hold.sent", "holds", "hold", state=None))[0])


async def test_long_listings_show_each_agent_only_its_own(team):
    await team.operator.set_limits(delegation_children=1000, conversations_open=1000, holds_per_pair=1000)
    await team.add("bob")
    listings = {
        "delegation": ("delegations", "created_at"),
        "proposal": ("proposals", "proposal"),
        "conversation": ("conversations", "conversation"),
    }
    for name in ("ada", "cy"):
        agent = await team.agent(name)
        for n in range(0, 210, 70):
            await asyncio.gather(
                *(agent.delegate("Help.") for _ in range(70)),
                *(agent.start_conversation("bob", f"Plan {n + k}") for k in range(70)),
                *(agent.propose("Ready.", "Write", {"file_path": f"/{n + k}"}, executor="bob") for k in range(70)),
            )
    clients = [await team.stock(name) for name in ("operator", "ada", "cy")]
    for noun, (listed, key) in listings.items():
        everyone, ada, cy = [(await pages(client, f"{noun}.list", listed, key))[0] for client in clients]
        assert len(set(ada)) == len(set(cy)) == 210
        assert everyone == (cy + ada if noun == "conversation" else ada + cy)
