"""Run by `./dev jaeger`. This build of Jaeger predates OTLP, so spans reach it through the Zipkin exporter."""

import subprocess
import sys

import anyio
import pytest

from support.broker import Broker, clean_environment, free_port
from support.team import eventually
from support.web import fetch

PORTS = (
    "admin.http.host-port",
    "collector.grpc-server.host-port",
    "collector.http-server.host-port",
    "collector.zipkin.host-port",
    "http-server.host-port",
    "processor.jaeger-binary.server-host-port",
    "processor.jaeger-compact.server-host-port",
    "processor.zipkin-compact.server-host-port",
    "query.grpc-server.host-port",
    "query.http-server.host-port",
)
BOB = """
import asyncio, sys, peergate

async def main():
    async with peergate.connect(sys.argv[1], project=None) as bob:
        async for message in bob.inbox():
            await message.reply("On it.")
            await bob.begin("Bash", {"command": "make deploy"}, caused_by=message.id)
            break

asyncio.run(main())
"""


@pytest.fixture
async def jaeger():
    addresses = {flag: f"127.0.0.1:{free_port()}" for flag in PORTS}
    flags = [f"--{flag}={address}" for flag, address in addresses.items()]
    with subprocess.Popen(["jaeger-all-in-one", "--log-level=error", *flags]) as process:

        async def is_up():
            try:
                return (await fetch(f"http://{addresses['admin.http.host-port']}/")).status == 200
            except OSError:
                return False

        try:
            await eventually(is_up, timeout=60)
            yield addresses
        finally:
            process.terminate()


async def test_a_held_and_released_message_is_one_trace_in_jaeger(jaeger, new_team, tmp_path_factory):
    env = {
        "OTEL_TRACES_EXPORTER": "zipkin_json",
        "OTEL_EXPORTER_ZIPKIN_ENDPOINT": f"http://{jaeger['collector.zipkin.host-port']}/api/v2/spans",
        "OTEL_BSP_SCHEDULE_DELAY": "100",
    }
    with Broker(tmp_path_factory.mktemp("b") / "home", env=env) as broker:
        team = await new_team(broker)
        await team.add("ada")
        await team.add("bob")
        await team.operator.set_inbound("bob", "hold")
        assert (await team.cli("send", "--as", "ada", "bob", "private words", env=env)).returncode == 3
        [held] = await team.operator.holds()
        await team.operator.release(held.hold)
        await anyio.run_process([sys.executable, "-c", BOB, team.creds_file("bob")], env=clean_environment(**env))

    expected = [
        "ada: send bob",
        "  peergate: decide message.send held",
        "    peergate: hold message accepted",
        "    peergate: release bob accepted",
        "      peergate: deliver bob",
        "      bob: process bob",
        "        bob: send ada",
        "          peergate: decide message.send accepted",
        "            peergate: deliver ada",
        "      peergate: decide action.begin held",
    ]
    url = f"http://{jaeger['query.http-server.host-port']}/api/traces/{held.traceparent[3:35]}"

    async def whole():
        reply = await fetch(url)
        return reply.status == 200 and len(reply.json["data"][0]["spans"]) >= len(expected) and reply

    reply = await eventually(whole)
    assert list(outline(reply.json["data"][0])) == expected
    assert "private words" not in reply.text
    assert "make deploy" not in reply.text


def outline(trace, parent=None, depth=0):
    for span in sorted(trace["spans"], key=lambda span: span["startTime"]):
        if next((reference["spanID"] for reference in span["references"]), None) == parent:
            service = trace["processes"][span["processID"]]["serviceName"]
            outcomes = [
                tag["value"] for tag in span["tags"] if tag["key"] == "peergate.outcome" and service == "peergate"
            ]
            yield " ".join([f"{'  ' * depth}{service}:", span["operationName"], *outcomes])
            yield from outline(trace, span["spanID"], depth + 1)
