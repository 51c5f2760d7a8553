import itertools
from contextlib import AsyncExitStack

import pytest
from hypothesis import settings

import peergate
from peergate.wire.ops.identity import ADD_TENANT, Named
from support.broker import Broker
from support.team import Team

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """Shared by a module's tests. A test that stops or harms a server uses `own_team` instead."""
    with Broker(tmp_path_factory.mktemp("b") / "home") as running:
        yield running


@pytest.fixture
async def new_team():
    """Makes a tenant on a broker."""
    async with AsyncExitStack() as stack:

        async def make(broker):
            async with peergate.operate(broker.operator_creds) as admin:
                issued = await admin.call(ADD_TENANT, Named(name=f"t{next(_numbers)}"))
            return await Team(broker, issued.tenant, issued.creds, stack).open()

        yield make


@pytest.fixture
async def team(broker, new_team):
    return await new_team(broker)


@pytest.fixture
def own_broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("b") / "home") as running:
        yield running


@pytest.fixture
async def own_team(own_broker, new_team):
    """A team on a broker of its own, which the test may restart or kill: `own_team.broker.restart()`."""
    return await new_team(own_broker)
