"""These tests drive the real runtimes, and take minutes. `./dev test-runtimes` runs them."""

import contextlib
import os
from types import SimpleNamespace

import pytest

from peergate import blocking
from runtimes.drivers import ClaudeCode, Hermes, OpenClaw
from support.broker import PEERGATE, Broker
from support.loopback import Chat
from support.seats import Scratch

collect_ignore_glob = [] if os.environ.get("PEERGATE_TEST_RUNTIMES") else ["test_*.py"]

_versions = {}


@contextlib.contextmanager
def _running(folder, broker):
    with Chat() as chat, contextlib.ExitStack() as stack:
        runtimes = {
            "claude": ClaudeCode(folder / "c", "claude"),
            "hermes": Hermes(folder / "h", "hermes", chat, 1001),
            "openclaw": OpenClaw(folder / "o", "openclaw", chat, 1002),
        }
        for runtime in runtimes.values():
            stack.callback(runtime.close)
            _versions[runtime.runtime] = _versions.get(runtime.runtime) or runtime.version()
            (runtime.join(broker) if broker else runtime).start()
        for runtime in runtimes.values():
            runtime.ready()
        yield SimpleNamespace(chat=chat, broker=broker, all=runtimes, **runtimes)


@pytest.fixture(scope="session")
def bare(tmp_path_factory):
    """The three runtimes without peergate, for control runs."""
    with _running(tmp_path_factory.mktemp("bare"), None) as running:
        yield running


@pytest.fixture(scope="session")
def gated(tmp_path_factory):
    """The three runtimes after `peergate connect`, with an operator, and a peer named eve."""
    folder = tmp_path_factory.mktemp("g")
    with (
        Broker(folder / "home") as broker,
        _running(folder, broker) as running,
        blocking.operate(broker.operator_creds) as running.operator,
        blocking.connect(running.operator.add_agent("eve"), url=broker.url, project=None) as running.eve,
    ):
        running.cli = lambda *arguments: Scratch(folder / "u").run(PEERGATE, *arguments, "--home", broker.home)
        yield running


def pytest_terminal_summary(terminalreporter):
    for runtime, version in _versions.items():
        terminalreporter.write_line(f"{runtime} {version}")
