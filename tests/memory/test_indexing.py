"""Searching while the index is still being built."""

import asyncio

from support.broker import Broker

# Holds the index back until a file appears, in place of the millions of records that would take as long.
_SLOW_INDEX = """
import os, time
from peergate.service import finder

def held_back(new_index=finder._new_index):
    while not os.path.exists({ready!r}):
        time.sleep(0.01)
    return new_index()

finder._new_index, finder._PATIENCE_S = held_back, 0.05
"""


async def test_a_stock_client_is_told_to_search_again_and_the_sdk_does_so(tmp_path, new_team):
    ready = tmp_path / "ready"
    (tmp_path / "sitecustomize.py").write_text(_SLOW_INDEX.format(ready=str(ready)))
    with Broker(tmp_path / "home", env={"PYTHONPATH": str(tmp_path)}) as broker:
        try:
            team = await new_team(broker)
            ada, stock = await team.agent("ada"), await team.stock("ada")
            await ada.remember("The port is 3000")
            searching = asyncio.ensure_future(ada.recall("port"))
            for _ in range(5):
                assert (await stock.call("memory.search", query="port"))["error"]["code"] == "indexing"
            await ada.remember("The other port is 4000")
            assert not searching.done()
        finally:
            ready.touch()
        assert "The port is 3000" in [record.text for record in await searching]
        assert len((await stock.call("memory.search", query="port"))["records"]) == 2
