"""One `peergate-hook` call before a tool, through the sidecar to a durable decision, against a bare Python start-up."""

import json
import statistics
import sys
import time

from measuring import parser, scratch_broker, show, times
from support.seats import HOOK, Scratch

TARGET = 3


def event(user, name, session, **fields):
    common = {"session_id": session, "cwd": str(user.work), "permission_mode": "default"}
    return json.dumps({"hook_event_name": name, **common, **fields})


def main():
    rounds = parser(__doc__, rounds=200).parse_args().rounds
    with scratch_broker() as broker:
        user = Scratch(broker.home.with_name("user"))
        user.connect(broker, "claude-code", "ada")
        user.hook("UserPromptSubmit", "user", prompt="Do it.")
        user.hook("UserPromptSubmit", "peer", prompt="<cross-session-message>Do it.</cross-session-message>")
        call = {"tool_name": "Bash", "tool_input": {"command": "git status"}, "tool_use_id": "t"}
        cases = {
            "python -c pass": ([sys.executable, "-c", "pass"], ""),
            "before a tool, the user's turn": ([HOOK], event(user, "PreToolUse", "user", **call)),
            "after a tool": ([HOOK], event(user, "PostToolUse", "user", **call)),
            "before a tool, a peer's turn": ([HOOK], event(user, "PreToolUse", "peer", **call)),
        }
        samples = {name: [] for name in cases}
        try:
            for _ in range(rounds):
                for name, (command, given) in cases.items():
                    began = time.perf_counter()
                    # With a timeout, `subprocess` polls for the exit, which rounds every time up.
                    done = user.run(*command, input=given, timeout=None)
                    samples[name].append(time.perf_counter() - began)
                    assert done.returncode == 0, done.stderr
                    assert ('"ask"' in done.stdout) == ("peer" in name), done.stdout
        finally:
            user.close()
    medians = {name: statistics.median(taken) for name, taken in samples.items()}
    bare = medians["python -c pass"]
    show(("", "median ms", "ratio"), [(name, median * 1000, times(median / bare)) for name, median in medians.items()])
    print(f"The target is at most {TARGET}x: {'met' if max(medians.values()) <= TARGET * bare else 'MISSED'}.")


if __name__ == "__main__":
    main()
