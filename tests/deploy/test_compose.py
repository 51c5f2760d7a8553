"""compose.yaml's own commands and health checks, as plain processes: only paths, ports and hosts are swapped."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import peergate
from peergate.local import binaries
from support.broker import clean_environment
from support.deployment import free_ports, until

FILE = Path(__file__).parents[2] / "compose" / "compose.yaml"
SERVICES = yaml.safe_load(FILE.read_text())["services"]


def test_docker_compose_accepts_the_file():
    command = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(command[0]) or subprocess.run([*command, "version"], capture_output=True).returncode:
        pytest.skip("docker-compose is not installed")
    checked = subprocess.run([*command, "-f", FILE, "config", "--services"], capture_output=True, text=True)
    assert (set(checked.stdout.split()), checked.stderr) == (set(SERVICES), "")


def test_every_service_is_confined():
    for name, service in SERVICES.items():
        assert service["user"] == "10001:10001"
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        assert ("healthcheck" in service) == (name != "init")
        assert any(volume.startswith("home:") for volume in service.get("volumes", ())) == ("build" in service)


@pytest.mark.skipif(not shutil.which("wget"), reason="NATS's health check needs wget")
async def test_its_commands_bring_up_a_broker_twice(tmp_path_factory):
    home = tmp_path_factory.mktemp("c")
    bus, monitor, console, collector = map(str, free_ports(4))
    swaps = {"4222": bus, "8222": monitor, "4280": console, "4318": collector, "0.0.0.0": "127.0.0.1"}
    swaps |= {"//nats:": "//localhost:", "//jaeger:": "//127.0.0.1:", "/var/lib/peergate": str(home)}
    found = [binaries.obtain(server, print) for server in (binaries.NATS, binaries.REDIS)]
    folders = [Path(sys.executable).parent, *(binary.path.parent for binary in found), os.environ["PATH"]]
    env = clean_environment(PEERGATE_HOME=str(home), PATH=os.pathsep.join(map(str, folders)), **found[1].environment)

    def here(text):
        return re.sub("|".join(map(re.escape, swaps)), lambda match: swaps[match[0]], text)

    def start(name):
        service = SERVICES[name]
        own = {variable: here(value) for variable, value in service.get("environment", {}).items()}
        folder = here(service.get("working_dir", "/"))
        return subprocess.Popen(list(map(here, service["command"])), cwd=folder, env=env | own)

    def healthy(name):
        test = SERVICES[name]["healthcheck"]["test"][1:]
        return subprocess.run(list(map(here, test)), env=env, capture_output=True).returncode == 0

    for agent, expected in (("ada", ["ada"]), ("bob", ["ada", "bob"])):
        assert start("init").wait() == 0
        processes = []
        try:
            for name in ("nats", "redis", "peergate"):
                processes.append(start(name))
                until(lambda name=name: healthy(name))
            async with peergate.operate(home / "creds/main/operator.creds", url=f"tls://127.0.0.1:{bus}") as operator:
                await operator.add_agent(agent)
                assert [each.name for each in await operator.agents()] == expected
        finally:
            for process in reversed(processes):
                process.terminate()
                process.wait(30)
