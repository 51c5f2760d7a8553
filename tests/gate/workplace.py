"""Tools with real effects on a scratch folder, so that a test can look at what was executed."""

from typing import TYPE_CHECKING

import pytest
from msgspec import convert

from peergate.client.actions import ActionBlocked
from peergate.wire.ops.policy import Policy

if TYPE_CHECKING:
    # A tool may be annotated with a name that does not exist when it is gated.
    from pathlib import Path


class Tools:
    """One agent's gated tools."""

    def __init__(self, agent, folder, wait_s=0):
        gated = agent.gated(wait_s=wait_s)

        @gated
        def write_file(path, text):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

        @gated
        def read_file(path: Path):
            return path.read_text()

        @gated
        async def publish(draft):
            with (folder / "published").open("a") as site:
                site.write(f"{agent.name}:{draft}\n")

        self.write_file, self.read_file, self.publish = write_file, read_file, publish


def published(folder):
    site = folder / "published"
    return site.read_text().split() if site.exists() else []


async def blocked(attempt):
    """The gate's answer to an attempt that must not run."""
    with pytest.raises(ActionBlocked) as caught:
        await attempt
    return caught.value.decision


async def apply(team, *rules, **settings):
    return await team.operator.apply_policy(convert({"rules": rules, **settings}, Policy))
