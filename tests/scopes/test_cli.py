import fcntl
import json
import signal
import subprocess
import sys

import anyio
import pytest

from support.broker import PEERGATE, clean_environment
from support.team import eventually

CHANNEL, THREAD = "slack:C042", "slack:C042/thread/17"


async def test_an_operator_observes_enforces_settles_and_freezes(team):
    ada, bob = await team.agent("ada"), await team.agent("bob")
    assert (await team.cli("scope", "protect", CHANNEL, "--owner", "ada", "--mode", "observe")).returncode == 0
    await bob.attest("hermes", ["tool"])
    await bob.guard(THREAD, key="k")
    assert (await team.cli("scope", "observed")).stdout.splitlines()[1].split()[1:4] == ["bob", "not_owner", "1"]

    await team.cli("scope", "protect", CHANNEL, "--mode", "enforce")
    await ada.complete((reservation := (await ada.guard(THREAD, key="k")).reservation), "uncertain")
    shown = " ".join((await team.cli("scope", "show", THREAD)).stdout.split())
    for fact in ("Owner ada", "bob on hermes: NOT GATED", "send is refused", "Proved never", "Uncertain 1"):
        assert fact in shown
    assert reservation[:10] in (await team.cli("scope", "sends")).stdout
    assert (await team.cli("scope", "settle", reservation[:6], "failed")).returncode == 0

    assert (await team.cli("freeze")).returncode == 2
    await team.cli("freeze", "--scope", CHANNEL)
    assert json.loads((await team.cli("scope", "list", "--json")).stdout)["scopes"][0]["state"] == "frozen"
    assert (await team.cli("scope", "claim", THREAD, "--as", "ada")).returncode == 4
    assert "Nothing is frozen" in (await team.cli("unfreeze", "--scope", CHANNEL)).stdout
    assert (await ada.guard(THREAD, key="k")).accepted


async def test_run_passes_the_fence_and_the_exit_code_and_runs_once_for_a_key(team):
    await team.add("ada")

    async def run(*options, script):
        return await team.cli("scope", "run", "cron:report", "--as", "ada", *options, "--", "sh", "-c", script)

    first = await run("--key", "k", "--failed-on", 7, script='echo "$PEERGATE_SCOPE $PEERGATE_FENCE"; exit 7')
    scope, fence = first.stdout.split()
    assert (first.returncode, scope) == (7, "cron:report") and int(fence) > 0
    assert (await run("--key", "k", script="exit 1")).returncode == 1
    again = await run("--key", "k", script="echo ran")
    assert (again.returncode, again.stdout) == (4, "") and "must be settled" in again.stderr
    missing = await team.cli("scope", "run", "cron:report", "--as", "ada", "--", "no-such-command")
    assert missing.returncode == 127 and "cannot be run" in missing.stderr


@pytest.mark.parametrize("how", ["takeover", "kill"])
async def test_a_command_and_its_children_do_not_outlive_the_lease(team, tmp_path, how):
    await team.add("ada")
    lock = tmp_path / "lock"
    lock.touch()
    stubborn = (
        "import fcntl, signal, sys, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); file = open(sys.argv[1]);"
        "fcntl.flock(file, fcntl.LOCK_EX); print('running', flush=True); time.sleep(60)"
    )
    command = ["sh", "-c", '"$@"; true', "sh", sys.executable, "-c", stubborn, lock]
    arguments = [PEERGATE, "scope", "run", CHANNEL, "--creds", team.creds_file("ada"), "--", *command]

    def stopped():
        with lock.open() as file:
            try:
                return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB) is None
            except BlockingIOError:
                return False

    with subprocess.Popen(arguments, stdout=subprocess.PIPE, env=clean_environment()) as process:
        assert await anyio.to_thread.run_sync(process.stdout.readline) == b"running\n"
        assert not stopped()
        await team.operator.take_over(CHANNEL) if how == "takeover" else process.kill()
        await eventually(stopped)
    assert process.returncode == (4 if how == "takeover" else -signal.SIGKILL)
