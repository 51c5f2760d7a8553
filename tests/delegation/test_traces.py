import pytest

from support.broker import Broker
from support.children import child_of
from support.receivers import Receiver
from support.team import eventually


@pytest.fixture(scope="module")
def collector():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def broker(collector, tmp_path_factory):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "50"}
    with Broker(tmp_path_factory.mktemp("b") / "home", env=env) as running:
        yield running


async def test_one_trace_links_a_parent_with_all_below_it_and_holds_none_of_their_text(team, collector):
    ada = await team.agent("ada")
    child = await child_of(team, ada, "secret task")
    grandchild = await child_of(team, child, "secret subtask")
    await grandchild.remember("secret note")
    await child.hand_back("secret result")
    [trace_id] = {each.trace_id for each in await ada.delegations()}

    expected = {"delegate", "delegated memory.save", "cancelled delegation", "completed delegation"}
    await eventually(lambda: expected <= {span.name for span in collector.spans(trace_id)})
    pairs = {
        (span.attributes["peergate.parent"], span.attributes["peergate.child"])
        for span in collector.spans(trace_id)
        if span.name == "delegate"
    }
    assert pairs == {("ada", child.name), (child.name, grandchild.name)}
    assert "secret" not in repr(collector.spans())
