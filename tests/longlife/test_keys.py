"""Nothing stays in Redis by oversight: after every feature has been used, each key expires or has a reason to stay."""

import re
from datetime import UTC, datetime

from longlife import homes
from support.team import eventually

STAYS = {
    "one for the tenant": "head account-head limits policy tenants memory_stock scope_counters sent-highest",
    "old records move to files": "audit",
    "until an operator removes it": "members settings pairs capabilities freezes void memory_revoked"
    " scope_policies scope_aliases scope_proofs scope_observed",
    "until its agent is revoked": "seqs topics presence attestations spent exposed answer-highest received-highest",
    "until it is acknowledged": "mail original influence",
    "until someone says how it ended": "reservations",
    "a memory that has no end date, until it is revoked": "memory memory_shelves memory_usage memory_departed",
}
_YEAR = re.compile(r'(?<=")\d{4}(?=-\d\d-\d\dT)')


def kinds_that_stay(*reasons):
    return {kind for reason in reasons or STAYS for kind in STAYS[reason].split()}


def lasting(data):
    return {key: entry for key, entry in data["keys"].items() if not entry.get("expires")}


def years_later(data):
    """As if the broker had been off for four years: what had a time to live is gone, and every date is past."""

    def aged(text):
        return _YEAR.sub(lambda year: str(int(year[0]) - 4), text)

    keys = lasting(data)
    for key, entry in keys.items():
        if "hash" in entry:
            keys[key] = {"hash": {field: aged(row) for field, row in entry["hash"].items()}}
        elif "string" in entry:
            keys[key] = {"string": aged(entry["string"])}
    return data | {"keys": keys}


async def let_time_pass(data, folder, revoke=()):
    home = await homes.load(years_later(data), folder)
    async with homes.serving(home) as (team, interceptor):
        [state] = interceptor.states()
        await eventually(lambda: state.next_due > datetime.now(UTC))
        for name in revoke:
            await team.operator.revoke_agent(name)
        await team.operator.agents()
    return await homes.dump(home)


async def test_every_key_expires_or_is_accounted_for(tmp_path, caplog):
    data = await homes.lived_in(tmp_path / "0")
    # What ends is kept on show for a while, so it takes one wait to end and another to go.
    for wait in "12":
        data = await let_time_pass(data, tmp_path / wait)
    assert homes.kinds(lasting(data)) == kinds_that_stay()

    data = await let_time_pass(data, tmp_path / "3", revoke=("ada", "bob", "cy", "eve"))
    for wait in "45":
        data = await let_time_pass(data, tmp_path / wait)
    personal = kinds_that_stay("until its agent is revoked", "until it is acknowledged")
    left = {key: entry["hash"] for key, entry in lasting(data).items() if key.partition(":")[0] in personal}
    assert not [(key, field) for key, rows in left.items() for field in rows if not field.startswith("operator~")]
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
