"""`scope.protected`, read by `is_protected`, says what the broker itself would."""

import asyncio
import itertools
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from peergate import is_protected
from peergate.wire.ops.scope_policies import LISTED_LEASES

pytestmark = pytest.mark.anyio


async def test_a_lease_closes_what_it_covers_whatever_policies_lie_around_and_inside_it(team):
    ada, bob, scopes = await team.agent("ada"), await team.agent("bob"), []
    await bob.protected_scopes()
    modes = (None, "observe", "disabled", "enforce")
    for number, (outer, inner, leased) in enumerate(itertools.product(modes, modes, range(3))):
        names = [f"s{number}:*", f"s{number}:c", f"s{number}:c/t"]
        for name, mode in zip(names[1:], (outer, inner), strict=True):
            if mode:
                await team.operator.protect(name, mode=mode)
        assert (await ada.claim(names[leased], ttl_s=600)).accepted
        scopes += [*names, f"s{number}:c/t/x", f"s{number}:c/u", f"s{number}:d"]
    await team.operator.protect("slack:c1", mode="observe", aliases=["slack:general"])
    await ada.claim("slack:c1/thread/1")
    await ada.claim("nightly/report")
    await ada.release_scope("gone", (await ada.claim("gone")).fence)
    scopes += ["slack:general/thread/1", "slack:general", "nightly/report/2", "nightly", "gone"]

    known = await bob.protected_scopes()
    shown = await asyncio.gather(*map(bob.show_scope, scopes))
    assert [is_protected(known, scope) for scope in scopes] == [status.protected for status in shown]


async def test_a_lease_stays_closed_for_an_hour_or_two_past_its_end_and_shows_no_holder_or_fence(team):
    ada, bob = await team.agent("ada"), await team.stock("bob")
    lease = await ada.claim("slack:c1")
    known = await ada.protected_scopes()
    until = known.leased["slack:c1"]
    assert timedelta(hours=1) < until - lease.expires_at <= timedelta(hours=2)
    assert (await bob.call("scope.protected"))["leased"] == {"slack:c1": f"{until:%Y-%m-%dT%H}:00:00Z"}
    past = datetime.now(UTC) - timedelta(seconds=1)
    assert not is_protected(replace(known, leased={"slack:c1": past}, crowded={"slack": past}), "slack:c1")


@pytest.mark.parametrize(
    ("pattern", "crowded", "closed"),
    [("jobs:{}", "jobs", ["jobs:new"]), ("job-{}", "", ["new"]), ("s{}:c", "*", ["jobs:new", "new", "slack:c2"])],
)
async def test_leases_that_do_not_fit_close_their_whole_surface(team, pattern, crowded, closed):
    ada = await team.agent("ada")
    await ada.claim("slack:c1", ttl_s=600)
    leases = await asyncio.gather(*(ada.claim(pattern.format(n), ttl_s=600) for n in range(LISTED_LEASES)))
    known = await ada.protected_scopes()
    assert (list(known.crowded), len(known.leased)) == ([crowded], crowded != "*")
    assert all(is_protected(known, scope) for scope in ("slack:c1", *(lease.scope for lease in leases)))
    assert [scope for scope in ("jobs:new", "new", "slack:c2") if is_protected(known, scope)] == closed

    await ada.release_scope(leases[0].scope, leases[0].fence)
    known = await ada.protected_scopes()
    assert (known.crowded, len(known.leased)) == ({}, LISTED_LEASES)


async def test_a_caller_that_has_the_policies_is_sent_only_the_leases(team):
    ada = await team.stock("ada")
    await team.operator.protect("slack:c1")
    revision = (await ada.call("scope.protected"))["revision"]
    await ada.call("scope.claim", scope="slack:c2")
    again = await ada.call("scope.protected", revision=revision)
    assert (again["revision"], again["modes"], list(again["leased"])) == (revision, {}, ["slack:c2"])
    await team.operator.freeze(scope="slack:c3")
    again = await ada.call("scope.protected", revision=revision)
    assert (again["modes"], again["frozen"]) == ({"slack:c1": "enforce"}, ["slack:c3"])
    assert not await team.audit(op="scope.protected")
