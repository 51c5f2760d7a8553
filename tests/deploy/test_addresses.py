from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from peergate import deployment
from peergate.bus.safety import require_safe
from peergate.wire.addresses import Endpoint, RedisAddress, UnsafeServer, parse_nats, parse_redis
from peergate.wire.errors import InvalidRequest

endpoints = st.builds(Endpoint, st.sampled_from(["a.example", "127.0.0.1", "::1", "redis"]), st.integers(1, 65535))
addresses = st.builds(
    RedisAddress,
    shape=st.just("sentinel"),
    endpoints=st.lists(endpoints, min_size=1, max_size=3, unique=True).map(tuple),
    tls=st.booleans(),
    username=st.none() | st.text(min_size=1),
    password=st.text(min_size=1),
    name=st.just("peergate"),
) | st.builds(RedisAddress, socket=st.text().map("/".__add__))


@given(addresses)
def test_a_redis_url_reads_back_as_written(address):
    assert parse_redis(address.url()) == address


@given(st.sampled_from(["", "redis://", "rediss+cluster://:", "tls://", "unix://"]), st.text("a1:/@,[]%. é"))
def test_any_url_parses_or_gets_a_clear_error(start, rest):
    for parse in (parse_redis, parse_nats):
        try:
            address = parse(start + rest)
        except InvalidRequest as error:
            assert "URL" in error.message or "HOST" in error.message
        else:
            assert all(0 < endpoint.port < 65536 for endpoint in address.endpoints)


def test_an_error_never_repeats_the_password():
    for url in ("redis://:hunter2@", "redis://hunter2@host", "redis://:hunter2@host:x", "redis://:hunter2"):
        with pytest.raises(InvalidRequest) as refused:
            parse_redis(url)
        assert "hunter2" not in f"{refused.value.message} {refused.value.hint}"


@pytest.mark.parametrize(
    ("server", "message"),
    [
        ({"version": "2.8.4"}, "too old"),
        ({"version": "2.11.14"}, "CVE-2026-33249"),
        ({"version": "2.12.0-RC.1"}, "CVE-2026-33249"),
        ({"host": "0.0.0.0"}, "does not require TLS"),
    ],
)
def test_what_an_unsafe_nats_says_of_itself_is_refused(server, message):
    safe = {"version": "2.12.6", "host": "127.0.0.1", "port": 4222}
    require_safe(SimpleNamespace(server=safe))
    with pytest.raises(UnsafeServer, match=message):
        require_safe(SimpleNamespace(server=safe | server))


def test_deployment_toml_as_an_editor_saves_it(tmp_path):
    text = 'nats_url = " NATS://127.0.0.1:1/ "\r\nredis_url = "redis://127.0.0.1:2/3"\r\n'
    (tmp_path / deployment.FILE).write_bytes(text.encode("utf-8-sig"))
    assert deployment.read(tmp_path, environment=False).nats_url == "nats://127.0.0.1:1"
    (tmp_path / deployment.FILE).write_text(text + "min_replica = 1")
    with pytest.raises(InvalidRequest, match="unknown field `min_replica`"):
        deployment.read(tmp_path, environment=False)
