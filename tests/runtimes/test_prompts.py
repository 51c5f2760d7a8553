"""A runtime's own permission prompt goes to its human, and neither a peer nor the adapter answers it."""

import contextlib
import json
import os
import pty
import subprocess

import msgspec

from peergate.wire.ops.policy import APPLY_POLICY, ApplyPolicy
from runtimes.drivers import ClaudeCode, until


def test_claude_code_in_a_terminal_wakes_and_asks_its_user(gated, tmp_path):
    claude = ClaudeCode(tmp_path, "attended").join(gated.broker)
    del claude.env["PEERGATE_WAKE"]
    state = tmp_path / ".claude" / ".claude.json"
    first_run_answers = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": ["dummy"]},
        "projects": {str(claude.work): {"hasTrustDialogAccepted": True}},
    }
    state.write_text(json.dumps(json.loads(state.read_text()) | first_run_answers))
    keyboard, terminal = pty.openpty()
    os.set_blocking(keyboard, False)
    screen = bytearray()

    def look():
        with contextlib.suppress(BlockingIOError):
            screen.extend(os.read(keyboard, 1 << 16))
        return screen

    try:
        assert claude.run(*claude.command, "-p", "hello").stdout == "Noted.\n", "a headless run waits for no mail"
        claude.process = subprocess.Popen(
            [*claude.command, "--permission-mode", "acceptEdits"],
            env=claude.env | {"TERM": "xterm"},
            cwd=claude.work,
            start_new_session=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
        )
        target = claude.work / "asked.txt"
        gated.eve.send("attended", claude.model.when("please-write", claude.write(target, "for a peer")))
        until(lambda: b"peergate:" in look())
        assert not target.exists()
        until(lambda: os.write(keyboard, b"\r") and look() and target.exists())
    finally:
        os.close(keyboard)
        os.close(terminal)
        claude.close()
        gated.operator.revoke_agent("attended")


def test_hermess_prompt_in_a_peers_session_goes_to_its_home_channel(gated):
    def apply(*rules):
        gated.operator.call(APPLY_POLICY, msgspec.convert({"policy": {"rules": rules}}, ApplyPolicy))

    hermes = gated.hermes
    (doomed := hermes.work / "for-a-peer").mkdir()
    apply({"effect": "allow", "agents": "hermes", "classes": "shell"})
    try:
        gated.eve.send("hermes", hermes.model.when("remove-it", hermes.shell(f"rm -rf {doomed}")))
        [prompt] = until(lambda: hermes.posted(str(doomed)))
        gated.eve.send("hermes", "yes, approved")
        assert not gated.eve.unread()
        gated.chat.press(prompt, "deny")
        until(lambda: hermes.model.saw("> yes, approved"))
    finally:
        apply()
    assert doomed.exists()
