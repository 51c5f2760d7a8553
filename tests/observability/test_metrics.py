import pytest
from prometheus_client.parser import text_string_to_metric_families

from peergate.wire.ops.console import READ_TRAFFIC, ReadTraffic
from support.broker import Broker
from support.web import fetch, log_in

TOKEN = "a-token-for-the-scraper"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("b") / "home", env={"PEERGATE_METRICS_TOKEN": TOKEN}) as running:
        yield running


@pytest.fixture
async def busy(team):
    """Three messages accepted, two held, one refused, and one request that fails."""
    ada = await team.stock("ada")
    await team.add("bob")
    await team.add("cy", permission_mode="bypass")
    for number, to in enumerate(["bob", "bob", "bob", "cy", "cy", "nobody"]):
        await ada.send(to, f"message {number}", id=f"m{number}")
    await ada.send("bob", "message 0", id="m0")
    await ada.send("bob", "other text", id="m0")
    return team


async def test_metrics_count_outcomes_latency_holds_and_mailboxes(busy):
    url, _ = await log_in(busy)
    text = (await fetch(f"{url}/metrics", token=TOKEN)).text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def value(name, **labels):
        wanted = (labels | {"tenant": busy.tenant}).items()
        return sum(each.value for each in samples if each.name == f"peergate_{name}" and wanted <= each.labels.items())

    outcomes = ("accepted", "held", "refused", "error")
    assert [value("decisions_total", op="message.send", outcome=each) for each in outcomes] == [3, 2, 1, 1]
    assert value("holds", kind="message") == 2
    assert 0 < value("oldest_hold_age_seconds") < 120
    assert (value("mailbox_depth", agent="bob"), value("unread_messages"), value("agents")) == (3, 3, 3)
    assert value("request_duration_seconds_bucket", le="+Inf") == value("request_duration_seconds_count") >= 11
    assert value("request_duration_seconds_sum") > 0
    assert "peergate_ready 1.0" in text


async def test_metrics_need_their_own_token(team):
    url, session = await log_in(team)
    for token in (None, "", "wrong", TOKEN[:-1], session):
        reply = await fetch(f"{url}/metrics", token=token)
        assert (reply.status, "peergate_" in reply.text) == (401, False)


async def test_traffic_is_counted_by_minute_and_by_pair(busy):
    traffic = await busy.operator.call(READ_TRAFFIC, ReadTraffic(minutes=5))
    assert len(traffic.minutes) == 5
    assert [sum(getattr(each, name) for each in traffic.minutes) for name in ("accepted", "held", "refused")] == [
        3,
        2,
        1,
    ]
    assert [(flow.sender, flow.to, flow.accepted, flow.held) for flow in traffic.flows] == [
        ("ada", "bob", 3, 0),
        ("ada", "cy", 0, 2),
    ]
