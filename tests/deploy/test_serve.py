"""`init`, `serve` and `doctor` on one NATS and one Redis, over TLS."""

import json
import shutil
import ssl

import nats
import pytest

import peergate
from peergate_adapters.seat import Seat
from support.broker import PEERGATE
from support.deployment import Deployment, free_ports, run
from support.seats import Scratch


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("d") / "home", tls=True) as running:
        running.serve()
        yield running


async def test_an_agent_joins_over_tls_with_its_credential_and_the_ca(site, new_team, tmp_path):
    team = await new_team(site)
    await team.add("bob")
    creds = tmp_path / "ada.creds"
    creds.write_text(await team.add("ada"))
    untrusting = run("send", "bob", "hi", "--creds", creds, "--url", site.url)
    assert untrusting.returncode == 1
    assert "is not trusted" in untrusting.stderr

    shutil.copy(site.home / "ca.pem", tmp_path)
    async with peergate.connect(creds, url=site.url) as ada:
        assert (await ada.send("bob", "x" * 200_000)).outcome == "accepted"

    prefix, tls = f"peergate.reply.{team.tenant}.bob", ssl.create_default_context(cafile=tmp_path / "ca.pem")
    bob = await nats.connect(site.url, user_credentials=str(team.creds_file("bob")), inbox_prefix=prefix, tls=tls)
    page = await bob.request(f"peergate.call.{team.tenant}.bob.inbox.read", b"{}", timeout=15)
    await bob.close()
    assert [len(message["text"]) for message in json.loads(page.data)["messages"]] == [200_000]


async def test_a_credential_outside_the_home_trusts_the_ca_of_the_home_that_gave_the_url(
    site, new_team, tmp_path, monkeypatch
):
    team = await new_team(site)
    await team.add("bob")
    text, file = await team.add("ada"), tmp_path / "ada.creds"
    file.write_text(text)
    monkeypatch.setenv("PEERGATE_HOME", str(site.home))
    for creds in (text, file):
        async with peergate.connect(creds) as ada:
            assert (await ada.send("bob", "hi")).accepted

    other = tmp_path / "other"
    other.mkdir()
    shutil.copy(site.home / "ca.pem", other)
    (other / "url").write_text("tls://127.0.0.1:1")
    monkeypatch.setenv("PEERGATE_HOME", str(other))
    with pytest.raises(peergate.PeergateError, match="is not trusted"):
        async with peergate.connect(text, url=site.url):
            pass


@pytest.mark.parametrize("who", ["ada", "operator"])
@pytest.mark.parametrize("ca_by", ["file", "variable", "home"])
async def test_a_runtime_on_another_machine_reaches_the_broker(site, new_team, tmp_path, who, ca_by):
    team, user = await new_team(site), Scratch(tmp_path)
    (user.work / "given.creds").write_text(await team.add(who))
    shutil.copy(site.home / "ca.pem", user.work / ("ca.pem" if ca_by == "file" else "elsewhere.pem"))
    given = ("--agent-creds" if who == "ada" else "--creds", "given.creds", "--url", site.url, "--home", tmp_path / "h")
    env = {"variable": {"PEERGATE_CA": "elsewhere.pem"}, "home": {"PEERGATE_HOME": str(site.home)}}.get(ca_by, {})
    done = user.run(PEERGATE, "connect", "langchain", "--name", "ada", *given, env=env)
    assert done.returncode == 0, done.stderr
    user.seat = Seat.read(tmp_path / "h" / "seats" / team.tenant / "ada" / "seat.json")
    try:
        assert '"name":"ada"' in user.line().ask("call", tool="roster")["text"]
    finally:
        user.close()


def test_a_tls_url_never_falls_back_to_plain_text(broker):
    refused = run("status", "--home", broker.home, "--url", broker.url.replace("nats:", "tls:"))
    assert "does not offer TLS" in refused.stderr


def test_redis_wants_its_password(site):
    wrong = site.address.url().replace(site.address.password, "not-the-password")
    refused = site.cli("serve", "--wait", 0, "--console-port", 0, env={"PEERGATE_REDIS_URL": wrong})
    assert refused.returncode == 1
    assert "invalid username-password" in refused.stderr
    assert "not-the-password" not in refused.stderr


def test_doctor_passes_a_sound_deployment_of_either_kind(site, broker):
    for home in (site.home, broker.home):
        checked = run("doctor", "--home", home, "--json")
        findings = json.loads(checked.stdout)["findings"]
        assert {finding["level"] for finding in findings} == {"ok"}, findings
        assert {finding["subject"].split()[0] for finding in findings} == {"keys", "redis", "replica", "nats"}
        assert (checked.returncode, checked.stderr) == (0, "")


def test_doctor_names_a_redis_that_is_down_once(site):
    [port] = free_ports(1)
    checked = site.cli("doctor", "--json", env={"PEERGATE_REDIS_URL": f"redis://127.0.0.1:{port}"})
    failed = [finding["subject"] for finding in json.loads(checked.stdout)["findings"] if finding["level"] == "failed"]
    assert (checked.returncode, failed) == (1, [f"redis 127.0.0.1:{port}"])


def test_an_unsafe_redis_is_refused_by_the_settings_name(site):
    unsafe = {"appendfsync": "everysec", "maxmemory-policy": "volatile-lru", "no-appendfsync-on-rewrite": "yes"}
    unsafe["appendonly"] = "no"
    client = site.redis()
    safe = client.config_get(*unsafe)
    try:
        for name, value in unsafe.items():
            client.config_set(name, value)
        refused, checked = site.cli("serve", "--console-port", 0), site.cli("doctor")
    finally:
        for name, value in safe.items():
            client.config_set(name, value)
    assert (refused.returncode, checked.returncode) == (1, 1)
    for name, value in unsafe.items():
        assert f"`{name} {value}`" in refused.stderr
        assert f"Set `{name} {safe[name]}`" in checked.stdout


def test_a_newer_stored_format_is_refused(site):
    site.redis().hset("pg:{main}:head", "format", 99)
    try:
        refused = site.cli("serve", "--console-port", 0)
    finally:
        site.redis().hset("pg:{main}:head", "format", 1)
    assert "the tenant main is stored in format 99" in refused.stderr


def test_a_home_with_other_keys_is_told_so(site, tmp_path):
    other = tmp_path / "home"
    run(
        "init", "--home", other, "--nats-url", site.url, "--redis-url", site.address.url(), "--ca", site.home / "ca.pem"
    )
    assert "does not trust this home's keys" in run("serve", "--home", other, "--console-port", 0).stderr


def test_init_again_keeps_the_keys_and_renews_the_certificates(site):
    kept = [site.home / name for name in ("keys/root.secret", "ca.pem", "deployment.toml", "servers/nats-1/nats.conf")]
    certificate = site.home / "servers/nats-1/cert.pem"
    before = [path.read_bytes() for path in (*kept, certificate)]
    assert site.cli("init", "--nats-url", site.url, "--redis-url", site.address.url()).returncode == 0
    assert [path.read_bytes() for path in kept] == before[:-1]
    assert certificate.read_bytes() != before[-1]
    assert "--force" in site.cli("init", "--nats-url", "nats://127.0.0.1:1", "--redis-url", site.address.url()).stderr
    assert [path for path in site.home.glob("*/*/*.pem") if path.stat().st_mode & 0o077] == []


@pytest.mark.parametrize(
    ("nats_url", "redis_url", "message"),
    [
        ("nats://broker.example:4222", "redis://127.0.0.1:1", "NATS at broker.example:4222 is off loopback"),
        ("nats://127.0.0.1:1", "redis://store.example", "Redis at store.example:6379 is off loopback"),
        ("nats://127.0.0.1:1", "redis+sentinel://127.0.0.1:1", "the sentinels' name"),
    ],
)
def test_init_refuses_and_writes_nothing(tmp_path, nats_url, redis_url, message):
    refused = run("init", "--home", tmp_path / "home", "--nats-url", nats_url, "--redis-url", redis_url)
    assert (refused.returncode, list(tmp_path.iterdir())) == (1, [])
    assert message in refused.stderr


def test_the_console_does_not_leave_loopback_without_tls(site):
    assert "off loopback, without TLS" in site.cli("serve", "--console-host", "0.0.0.0", "--console-port", 0).stderr


def test_up_and_serve_do_not_take_each_others_homes(site, broker):
    assert "Run `peergate serve`" in site.cli("up", "--port", 0, "--console-port", 0).stderr
    assert "there is no deployment.toml" in run("serve", "--home", broker.home).stderr
