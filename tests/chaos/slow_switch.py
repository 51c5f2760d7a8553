"""Sentinel replaces a primary that is still taking writes. `./dev test-cluster` runs this."""

import pytest

from chaos.run import Plan, run


@pytest.mark.timeout(300)
async def test_nothing_acknowledged_is_lost_in_an_operators_failover(tmp_path):
    result = await run(Plan(nodes=3, faults=1, messages=30_000, only=["switch redis"], minutes=2), tmp_path)
    assert not result.breaches
    assert result.failovers == 1
