import pytest
from msgspec.structs import replace

from scopes.race import LEASE, race, violations


@pytest.mark.timeout(240)
async def test_twenty_paused_killed_and_restarted_processes_post_no_key_twice(own_broker):
    posts, records, faults = await race(own_broker, seed=1, faults=20)
    assert violations(posts, records) == []

    assert faults == {"pause": 13, "kill": 6, "broker": 1}
    assert len(posts) >= 10
    assert {"duplicate", "stale_fence", "expired", "queued"} <= {record.reason for record in records}

    # The checker can fail.
    assert "posted 2 times" in violations([*posts, posts[0]], records)[0]
    index, last = [(i, r) for i, r in enumerate(records) if (r.op, r.outcome) == ("scope.reserve", "accepted")][-1]
    for planted in (replace(last, at=last.at + LEASE), replace(last, facts=last.facts | {"fence": 1})):
        assert "stale fence" in violations(posts, [*records[:index], planted])[0]
