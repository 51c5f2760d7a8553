"""Installs the real runtimes into a cache folder, apart from each other and from the project."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import platformdirs

CACHE = Path(os.environ.get("PEERGATE_RUNTIMES_CACHE") or platformdirs.user_cache_path("peergate-runtimes"))
PYTHON_PACKAGES = {
    # Claude Code's own build comes inside its SDK.
    "claude": ["claude-agent-sdk>=0.2,<0.3"],
    "hermes": ["hermes-agent>=0.19,<0.20", "python-telegram-bot[webhooks]==22.6", "aiohttp"],
}
OPENCLAW = "openclaw@2026.9"
_HERMES_PYTHONS = ("python3.13", "python3.12", "python3.11")


def python_for(name):
    if name != "hermes":
        return sys.executable
    for found in filter(None, map(shutil.which, _HERMES_PYTHONS)):
        if subprocess.run([found, "-c", "import ensurepip"], capture_output=True, cwd=CACHE).returncode == 0:
            return found
    sys.exit("Hermes runs on Python 3.11 to 3.13 only. Put one of those on the PATH.")


def _once(name, wanted, *commands):
    stamp = CACHE / name / "installed"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing {wanted} into {stamp.parent}", flush=True)
        for command in commands:
            subprocess.run(command, check=True, cwd=CACHE.parent)
        stamp.write_text(wanted)


def install():
    CACHE.mkdir(parents=True, exist_ok=True)
    for name, packages in PYTHON_PACKAGES.items():
        pip = [CACHE / name / "bin" / "pip", "install", "--quiet", *packages]
        _once(name, " ".join(packages), [python_for(name), "-m", "venv", "--clear", CACHE / name], pip)
    npm = ["npm", "install", "--prefix", CACHE / "openclaw", "--ignore-scripts", "--no-audit", "--no-fund", OPENCLAW]
    _once("openclaw", OPENCLAW, npm)


if __name__ == "__main__":
    install()
