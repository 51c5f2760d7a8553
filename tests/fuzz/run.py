"""Fuzzes the request decoder, the frame splitter, the neutraliser and the policy loader with atheris.

    ./dev fuzz [TARGET ...] [--seconds 30] [--seed 1]

An input that breaks a target is saved in tests/fuzz/found/, where every test run tries it from then on.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from hashlib import sha1
from pathlib import Path

_NAMES = ("decoder", "splitter", "neutraliser", "policy")
_LONGEST = {"neutraliser": 120}
_WORDS = r"\ud800 \u0000 \u001b \u202e 1e999 -0 nan inf null true [[ ]] {} ** .. :// %2e 99999999999999999999".split()  # noqa: SIM905


def fuzz(name, options):
    """Never returns: libFuzzer ends the process."""
    import atheris

    with atheris.instrument_imports(include=["peergate", "tomllib"]):
        from fuzz import targets

    corpus = Path(options.inside) / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(targets.seeds(name)):
        (corpus / str(number)).write_bytes(seed)
    words = corpus.with_name("words")
    words.write_text("".join('"' + word.replace("\\", "\\\\") + '"\n' for word in _WORDS))
    targets.FOUND.mkdir(exist_ok=True)
    flags = {
        "max_total_time": options.seconds,
        "seed": options.seed,
        "max_len": _LONGEST.get(name, 2048),
        "timeout": 10,
        "dict": words,
        "artifact_prefix": f"{targets.FOUND}/{name}-",
    }

    def attempt(data):
        # atheris can end on an exception before libFuzzer has saved the input.
        try:
            targets.TARGETS[name](data)
        except Exception:
            kept = targets.FOUND / f"{name}-crash-{sha1(data, usedforsecurity=False).hexdigest()}"
            kept.write_bytes(data)
            print(f"{data!r} is kept as {kept}", flush=True)
            raise

    atheris.Setup([name, str(corpus), *(f"-{flag}={value}" for flag, value in flags.items())], attempt)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(_NAMES))
    parser.add_argument("--seconds", type=int, default=30, help="for each target")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if set(options.targets) - set(_NAMES) or options.seconds < 1:
        parser.error(f"give a TARGET of {', '.join(_NAMES)}, and at least one second")
    if options.inside:
        fuzz(options.targets[0], options)
    failed = False
    for name in options.targets or _NAMES:
        with tempfile.TemporaryDirectory() as folder:
            flags = [f"--seconds={options.seconds}", f"--seed={options.seed}", f"--inside={folder}"]
            command = [sys.executable, "-m", "fuzz.run", name, *flags]
            done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
        if done.returncode:
            failed = True
            said = [line for line in done.stdout.splitlines() if not line.startswith(("#", "INFO"))]
            print(f"{name:<12} FAILED", *said[-30:], sep="\n    ", flush=True)
        else:
            runs, edges = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", done.stdout).groups()
            print(f"{name:<12} {int(runs):>10,} inputs, {int(edges):,} branches, nothing found", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
