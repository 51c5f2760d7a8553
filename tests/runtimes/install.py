"""Installs the real runtimes into a cache folder, apart from each other and from the project."""

import os
import re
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
NODE = (24, 16)


def node():
    """A Node.js that is new enough for OpenClaw, if there is one."""
    for found in (CACHE / "node" / "bin" / "node", shutil.which("node")):
        if found and Path(found).exists():
            version = subprocess.run([found, "--version"], capture_output=True, text=True, check=True).stdout
            if tuple(map(int, re.findall(r"\d+", version))) >= NODE:
                return Path(found)
    return None


def _once(name, wanted, *commands, env=None):
    stamp = CACHE / name / "installed"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing {wanted} into {stamp.parent}", flush=True)
        for command in commands:
            subprocess.run(command, check=True, env=env, cwd=CACHE.parent)
        stamp.write_text(wanted)


def install():
    CACHE.mkdir(parents=True, exist_ok=True)
    for name, packages in PYTHON_PACKAGES.items():
        pip = [CACHE / name / "bin" / "pip", "install", "--quiet", *packages]
        _once(name, " ".join(packages), [sys.executable, "-m", "venv", CACHE / name], pip)
    if not node():
        if not shutil.which("micromamba"):
            sys.exit("OpenClaw needs Node.js 24.16 or later. Put that, or micromamba, on the PATH.")
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", CACHE / "node", "--channel", "conda-forge"]
        subprocess.run([*create, "nodejs>=24.16,<25"], check=True)
    npm = ["npm", "install", "--prefix", CACHE / "openclaw", "--ignore-scripts", "--no-audit", "--no-fund", OPENCLAW]
    _once("openclaw", OPENCLAW, npm, env=os.environ | {"PATH": f"{node().parent}{os.pathsep}{os.environ['PATH']}"})


if __name__ == "__main__":
    install()
