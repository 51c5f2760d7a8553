import pytest

from support.seats import Scratch, in_thread


@pytest.fixture
async def join(tmp_path_factory):
    """Runs `peergate connect` in a new scratch home."""
    made = []

    async def connect(team, runtime, name="ada", *options):
        made.append(user := Scratch(tmp_path_factory.mktemp("u")))
        await in_thread(user.connect, team.broker, runtime, name, *options, tenant=team.tenant)
        return user

    yield connect
    for user in made:
        await in_thread(user.close)
