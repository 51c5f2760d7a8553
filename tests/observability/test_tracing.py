import asyncio
import json
import secrets
import subprocess
import sys
import time

import anyio
import pytest

from peergate.wire.ops.messages import SEND, Send
from support.broker import Broker, clean_environment, free_port
from support.receivers import Receiver
from support.team import eventually

SECRET = "the-launch-code-is-4471"


@pytest.fixture(scope="module")
def collector():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def broker(collector, tmp_path_factory):
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
        "OTEL_EXPORTER_OTLP_HEADERS": "x-team=blue",
        "OTEL_RESOURCE_ATTRIBUTES": "deployment.environment=test",
        "OTEL_SERVICE_NAME": "the-gate",
        "OTEL_BSP_SCHEDULE_DELAY": "50",
        "PEERGATE_LOG_FORMAT": "json",
        "PEERGATE_LOG_LEVEL": "debug",
    }
    with Broker(tmp_path_factory.mktemp("b") / "home", env=env) as running:
        yield running


async def traced(client, op, *, flags="01", **fields):
    trace_id, span_id = secrets.token_hex(16), secrets.token_hex(8)
    reply = await client.raw(
        op, json.dumps(fields).encode(), headers={"traceparent": f"00-{trace_id}-{span_id}-{flags}"}
    )
    return reply, trace_id, span_id


async def exported(collector, trace_id, count):
    await eventually(lambda: len(collector.spans(trace_id)) >= count)
    return collector.spans(trace_id)


def named(spans, name):
    return [span for span in spans if span.name == name]


async def test_context_runs_from_a_stock_sender_to_a_stock_receiver(team, collector):
    ada, bob = await team.stock("ada"), await team.stock("bob")
    inbox = await bob.listen("direct")
    receipt, trace_id, span_id = await traced(ada, "message.send", to="bob", text=SECRET, data={"key": SECRET})
    delivery = await inbox.next_msg(15)

    spans = await exported(collector, trace_id, 2)
    [decided], [delivered] = named(spans, "decide message.send"), named(spans, "deliver bob")
    assert (decided.parent, delivered.parent) == (span_id, decided.id)
    assert (
        delivery.headers["traceparent"] == json.loads(delivery.data)["traceparent"] == f"00-{trace_id}-{decided.id}-01"
    )
    assert decided.attributes["peergate.outcome"] == "accepted"
    assert decided.attributes["peergate.rule"] == receipt["rule"]
    assert decided.attributes["messaging.message.id"] == receipt["id"]
    assert [record.trace_id for record in await team.audit(op="message.send")] == [trace_id]
    assert not any(SECRET.encode() in post.body for post in collector.posts)


async def test_each_request_of_a_batch_keeps_its_own_trace(team, collector):
    ada, bob = await team.agent("ada"), await team.stock("bob")
    traces = [secrets.token_hex(16) for _ in range(5)]
    calls = [(Send(to="bob", text=trace), f"00-{trace}-{'cd' * 8}-01") for trace in traces]
    await asyncio.gather(*(ada.connection.call(SEND, request, traceparent=context) for request, context in calls))
    assert [(each["text"], each["traceparent"][3:35]) for each in await bob.messages()] == [(t, t) for t in traces]
    assert named(await exported(collector, traces[-1], 2), "deliver bob")


async def test_the_standard_variables_are_followed(team, collector):
    _, trace_id, _ = await traced(await team.stock("ada"), "message.send", to="nobody", text="hello")
    [span] = await exported(collector, trace_id, 1)
    assert span.attributes["peergate.reason"] == "unknown_recipient"
    assert (span.resource["service.name"], span.resource["deployment.environment"]) == ("the-gate", "test")
    assert (collector.posts[-1].path, collector.posts[-1].headers["x-team"]) == ("/v1/traces", "blue")


async def test_one_trace_covers_the_hold_the_release_and_a_reply_that_carries_no_context(team, collector):
    ada, bob = await team.stock("ada"), await team.stock("bob")
    await team.operator.set_inbound("bob", "hold")
    receipt, trace_id, _ = await traced(ada, "message.send", to="bob", text=SECRET)
    await anyio.sleep(0.2)
    await team.operator.release(receipt["hold"])
    await bob.send("ada", "done", in_reply_to=receipt["id"])

    spans = await exported(collector, trace_id, 6)
    by_caller = {span.attributes["peergate.caller"]: span for span in named(spans, "decide message.send")}
    [held], [released], [delivered] = (named(spans, name) for name in ("hold message", "release bob", "deliver bob"))
    assert by_caller["ada"].attributes["peergate.outcome"] == "held"
    assert held.parent == released.parent == by_caller["ada"].id
    assert held.seconds >= 0.2
    assert released.attributes["peergate.caller"] == "operator"
    assert delivered.parent == by_caller["bob"].parent == released.id
    assert (await ada.messages())[0]["traceparent"][3:35] == trace_id


async def test_a_reply_in_a_trace_of_its_own_stays_there_and_is_linked_from_its_cause(team, collector):
    ada, bob = await team.stock("ada"), await team.stock("bob")
    receipt, first, _ = await traced(ada, "message.send", to="bob", text="ping")
    _, second, _ = await traced(bob, "message.send", to="ada", text="pong", in_reply_to=receipt["id"])
    assert (await ada.messages())[0]["traceparent"][3:35] == second
    assert [span.links for span in await exported(collector, first, 3) if span.links] == [[second]]


async def test_an_action_joins_the_trace_of_the_message_that_caused_it(team, collector):
    ada, bob = await team.stock("ada"), await team.stock("bob")
    receipt, trace_id, _ = await traced(ada, "message.send", to="bob", text="please clean up")
    begun = await bob.call(
        "action.begin", action={"tool": "Bash", "args": {"command": SECRET}}, caused_by=receipt["id"]
    )
    [span] = await eventually(lambda: named(collector.spans(trace_id), "decide action.begin"))
    assert (span.attributes["peergate.outcome"], span.attributes["peergate.rule"]) == (begun["outcome"], begun["rule"])
    assert not any(SECRET.encode() in post.body for post in collector.posts)


async def test_unsampled_requests_queries_and_acknowledgements_export_nothing(team, collector):
    ada, bob = await team.stock("ada"), await team.stock("bob")
    _, unsampled, _ = await traced(ada, "message.send", flags="00", to="bob", text="quiet")
    [message] = await bob.messages()
    await bob.call("inbox.ack", seqs=[message["seq"]])
    _, last, _ = await traced(ada, "message.send", to="bob", text=5)

    [failed] = await exported(collector, last, 1)
    assert failed.attributes["error.type"] == "invalid_request"
    assert message["traceparent"][3:35] == unsampled
    assert not collector.spans(unsampled)
    assert not [span for span in collector.spans() if "inbox." in span.name]


async def test_a_short_lived_command_exports_its_span_before_it_exits(team, collector):
    await team.add("ada")
    bob = await team.stock("bob")
    done = await team.cli("send", "--as", "ada", "bob", "hello", env={"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url})
    assert done.returncode == 0, done.stderr
    spans = await exported(collector, (await bob.messages())[0]["traceparent"][3:35], 3)
    [sent], [decided] = named(spans, "send bob"), named(spans, "decide message.send")
    assert (sent.resource["service.name"], sent.attributes["peergate.outcome"]) == ("ada", "accepted")
    assert decided.parent == sent.id


async def test_log_lines_are_json_with_the_trace_id_and_no_text(team, broker):
    await team.add("bob")
    _, trace_id, _ = await traced(await team.stock("ada"), "message.send", to="bob", text=SECRET)
    await eventually(lambda: trace_id in broker.log.read_text())
    lines = [json.loads(line) for line in broker.log.read_text().splitlines()]
    [line] = [line for line in lines if line.get("trace_id") == trace_id]
    assert (line["tenant"], line["op"], line["outcome"], line["to"]) == (team.tenant, "message.send", "accepted", "bob")
    assert SECRET not in broker.log.read_text()


@pytest.mark.parametrize("fault", ["refuses", "hangs"])
async def test_a_dead_collector_holds_up_neither_traffic_nor_shutdown(fault, new_team, tmp_path_factory):
    with Receiver(status=None) as hanging:
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": hanging.url if fault == "hangs" else f"http://127.0.0.1:{free_port()}",
            # Anything that waited for the exporter would outlast the limits below.
            "OTEL_EXPORTER_OTLP_TIMEOUT": "600",
            "OTEL_BSP_SCHEDULE_DELAY": "10",
            "OTEL_BSP_MAX_QUEUE_SIZE": "16",
            "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "8",
        }
        with Broker(tmp_path_factory.mktemp("b") / "home", env=env) as broker:
            team = await new_team(broker)
            ada, _ = await team.stock("ada"), await team.add("bob")
            for number in range(100):
                assert (await ada.send("bob", f"message {number}"))["outcome"] == "accepted"
            await eventually(lambda: "not reaching the collector" in broker.log.read_text())
            began = time.monotonic()
            assert broker.stop() == 0
            assert time.monotonic() - began < 10
    assert broker.log.read_text().count("not reaching the collector") == 1


@pytest.mark.parametrize(
    "env",
    [
        {},
        {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1", "OTEL_SDK_DISABLED": "TRUE"},
        {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1", "OTEL_TRACES_EXPORTER": "none"},
    ],
)
def test_the_interceptor_loads_no_tracing_web_server_or_notifier_unasked(env):
    code = (
        "import sys, peergate.service.interceptor, peergate.client.api, peergate.console.host, peergate.tracing as t;"
        "print(t.tracer('x'), set(sys.modules) & {'opentelemetry.sdk.trace', 'starlette', 'apprise'})"
    )
    done = subprocess.run([sys.executable, "-c", code], env=clean_environment(**env), capture_output=True, text=True)
    assert done.stdout == "None set()\n", done.stderr


async def test_an_exporter_that_is_not_installed_is_named(team):
    await team.add("ada")
    done = await team.cli("send", "--as", "ada", "bob", "hello", env={"OTEL_TRACES_EXPORTER": "pigeon"})
    assert done.returncode == 1
    assert "'pigeon' is not installed" in done.stderr
