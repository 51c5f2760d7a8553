"""Child agents, for tests."""


async def child_of(team, parent, task="Do the thing.", **rights):
    """An SDK client for a new child. Its `given` is the parent's answer."""
    given = await parent.delegate(task, **rights)
    assert given.accepted, given
    team.keep(given.name, given.creds)
    child = await team.agent(given.name)
    child.given = given
    return child
