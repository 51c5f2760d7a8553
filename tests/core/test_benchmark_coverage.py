import subprocess
import sys
from os import environ
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_everything_that_an_interface_offers_is_timed_or_has_a_reason_not_to_be():
    command = [sys.executable, ROOT / "benchmarks" / "operations.py", "--check"]
    done = subprocess.run(command, env=environ | {"PYTHONPATH": str(ROOT / "tests")}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
