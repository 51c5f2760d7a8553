import pytest

from peergate.store.safety import settings_faults

DURABLE = {
    "appendonly": "yes",
    "appendfsync": "always",
    "no-appendfsync-on-rewrite": "no",
    "maxmemory-policy": "noeviction",
}


@pytest.mark.parametrize("bind", ["* -::*", "0.0.0.0", "::", "127.0.0.1 10.0.0.5", "127.0.0.1 -10.0.0.5"])
def test_a_plain_port_off_loopback_is_a_fault_that_names_its_settings(bind):
    [fault] = settings_faults("Redis", DURABLE | {"port": "6379", "bind": bind})
    assert f"`port 6379` and `bind {bind}`" in fault.message


@pytest.mark.parametrize(("port", "bind"), [("0", "* -::*"), ("6379", "127.0.0.1 -::1"), ("6379", "")])
def test_tls_alone_or_loopback_alone_is_safe(port, bind):
    assert settings_faults("Redis", DURABLE | {"port": port, "bind": bind}) == []
