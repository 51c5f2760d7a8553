import os
import signal
import socket
import subprocess
from urllib.parse import urlsplit

import anyio
import pytest

import peergate
from peergate.wire.ops import console as ops
from peergate.wire.ops import identity
from support.broker import PEERGATE, clean_environment, free_port
from support.team import eventually
from support.web import fetch, invite, log_in


async def second_operator(team):
    issued = await team.operator.call(identity.ADD_OPERATOR, identity.Named(name="mia"))
    return peergate.operate(issued.creds, url=team.broker.url)


async def test_without_a_session_only_health_and_the_empty_page_are_served(team):
    url, ticket = await invite(team.operator)
    health = await fetch(f"{url}/healthz", headers={"Host": "peergate:4280"})
    assert (health.status, health.text) == (200, "ready\n")
    assert (await fetch(f"{url}/metrics")).status == 401
    for token in (None, "", "null", ticket, f"{team.tenant}.{'a' * 43}", f"no-such-tenant.{'a' * 43}", "é"):
        for path in ("session", "logout", "call/hold.list", "call/nonsense"):
            reply = await fetch(f"{url}/api/{path}", {}, token=token)
            assert (reply.status, reply.json["error"]["code"]) == (401, "not_logged_in")


async def test_a_link_works_once_however_many_race_for_it(team):
    url, ticket = await invite(team.operator)
    replies = []

    async def attempt():
        replies.append(await fetch(f"{url}/api/login", {}, token=ticket))

    async with anyio.create_task_group() as tasks:
        for _ in range(6):
            tasks.start_soon(attempt)
    assert sorted(reply.status for reply in replies) == [200, 401, 401, 401, 401, 401]
    [token] = [reply.json["token"] for reply in replies if reply.status == 200]
    assert (await fetch(f"{url}/api/login", {}, token=token)).status == 401


async def test_tickets_and_sessions_expire_and_their_secrets_are_not_stored(team):
    _, token = await log_in(team)
    _, ticket = await invite(team.operator)
    with team.broker.redis() as redis:
        for secret, lifetime_s in ((ticket.partition(".")[2], 300), (token.partition(".")[2], 12 * 3600)):
            assert lifetime_s - 100 < redis.ttl(f"pg:{{{team.tenant}}}:login:{ops.digest(secret)}") <= lifetime_s
            stored = [path.read_bytes() for path in team.broker.home.rglob("*.aof")]
            assert stored
            assert not any(secret.encode() in each for each in stored)


async def test_the_audit_names_the_operator_who_logged_in(team):
    await team.add("bob", permission_mode="bypass")
    receipt = await (await team.agent("ada")).send("bob", "hello")
    async with await second_operator(team) as mia:
        url, token = await log_in(team, mia)
    assert (await fetch(f"{url}/api/call/hold.release", {"hold": receipt.hold}, token=token)).json[
        "state"
    ] == "released"
    assert [record.actor for record in await team.audit(op="hold.release")] == ["mia"]
    assert [record.actor for record in await team.audit(op="console.login")] == ["mia"]


@pytest.mark.parametrize("ending", [identity.REVOKE_OPERATOR, identity.ROTATE_OPERATOR], ids=lambda op: op.name)
async def test_sessions_and_links_end_with_the_operators_credential(team, ending):
    async with await second_operator(team) as mia:
        url, token = await log_in(team, mia)
        _, ticket = await invite(mia)
    assert (await fetch(f"{url}/api/session", {}, token=token)).json["name"] == "mia"
    await team.operator.call(ending, identity.Named(name="mia"))
    if ending is identity.REVOKE_OPERATOR:
        await team.operator.call(identity.ADD_OPERATOR, identity.Named(name="mia"))
    assert (await fetch(f"{url}/api/call/hold.list", {}, token=token)).status == 401
    assert (await fetch(f"{url}/api/login", {}, token=ticket)).status == 401


async def test_logging_out_ends_that_session_alone(team):
    (url, first), (_, second) = await log_in(team), await log_in(team)
    assert (await fetch(f"{url}/api/logout", {}, token=first)).status == 200
    assert [(await fetch(f"{url}/api/session", {}, token=each)).status for each in (first, second)] == [401, 200]


async def test_a_session_is_of_one_tenant_and_an_agent_gets_none(team, new_team):
    other = await new_team(team.broker)
    url, token = await log_in(team)
    assert (await fetch(f"{url}/api/session", {}, token=token.replace(team.tenant, other.tenant, 1))).status == 401
    reply = await (await team.stock("ada")).call("console.invite", ticket="0" * 64)
    assert reply["error"]["code"] == "forbidden"


async def test_a_session_cannot_issue_what_would_outlast_it(team):
    url, token = await log_in(team)
    for operation in ("operator.add", "operator.rotate", "agent.add", "agent.rotate", "tenant.add", "console.invite"):
        assert (await fetch(f"{url}/api/call/{operation}", {"name": "eve"}, token=token)).status == 403


async def test_other_hosts_and_origins_are_refused_even_with_a_session(team):
    url, token = await log_in(team)
    refused = [{"Host": "evil.example"}, {"Host": "127.0.0.1.evil.example"}, {"Host": "["}]
    refused += [{"Origin": "https://evil.example"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}]
    for headers in refused:
        assert (await fetch(f"{url}/api/call/hold.list", {}, token=token, headers=headers)).status == 403
    reply = await fetch(f"{url}/api/call/hold.list", {}, token=token, headers={"Origin": url})
    assert (reply.status, reply.headers["Cache-Control"], reply.headers["Set-Cookie"]) == (200, "no-store", None)
    policy = (await fetch(url)).headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.parametrize("body", [b"{", b"\xff", b'{"hold": 5}', b'{"what": 1}', b"[" * 50_000, b" " * 140_000])
async def test_a_bad_request_gets_an_error(team, body):
    url, token = await log_in(team)
    reply = await fetch(f"{url}/api/call/hold.release", body, token=token)
    assert reply.status == 400
    assert reply.json["error"]["code"] in ("invalid_request", "too_large")


def console_processes(broker):
    listed = subprocess.run(["ps", "-A", "-ww", "-o", "pid=,ppid=,args="], capture_output=True, text=True).stdout
    rows = [line.split(None, 2) for line in listed.splitlines()]
    return [int(pid) for pid, parent, args in rows if int(parent) == broker.process.pid and "peergate.console" in args]


def is_closed(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) != 0


async def test_the_web_server_starts_on_demand_is_replaced_and_dies_with_the_broker(own_team):
    broker = own_team.broker
    assert console_processes(broker) == []
    url, token = await log_in(own_team)
    [first] = console_processes(broker)
    os.kill(first, signal.SIGKILL)
    await eventually(lambda: not console_processes(broker))
    assert (await fetch(f"{url}/api/session", {}, token=token)).status == 200

    broker.process.kill()
    await eventually(lambda: is_closed(url))
    await anyio.to_thread.run_sync(broker.restart)
    url, _ = await invite(own_team.operator)
    assert (await fetch(f"{url}/api/session", {}, token=token)).status == 200


async def test_health_says_not_ready_while_redis_is_stalled(own_team):
    url, _ = await invite(own_team.operator)

    async def says(status, text):
        reply = await fetch(f"{url}/healthz")
        return (reply.status, reply.text) == (status, text)

    redis = own_team.broker.pid("redis")
    os.kill(redis, signal.SIGSTOP)
    try:
        await eventually(lambda: says(503, "not ready\n"), timeout=30)
    finally:
        os.kill(redis, signal.SIGCONT)
    await eventually(lambda: says(200, "ready\n"), timeout=30)


def test_a_taken_port_is_named(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        home = tmp_path_factory.mktemp("b") / "home"
        command = [PEERGATE, "up", "--home", home, "--port", str(free_port()), "--console-port", port]
        done = subprocess.run(command, env=clean_environment(), capture_output=True, text=True, timeout=100)
    assert done.returncode == 1
    assert port in done.stderr
    assert "--console-port" in done.stderr
