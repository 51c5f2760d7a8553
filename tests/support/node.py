"""Node.js for the tests: the machine's own, or else the package manager's."""

import os
import shutil
import subprocess

import pytest


def node_environment():
    if not shutil.which("npm"):
        if shutil.which("brew"):
            subprocess.run(["brew", "install", "node"], check=True)
        elif shutil.which("apt-get") and os.geteuid() == 0:
            subprocess.run(
                "apt-get update && apt-get install -y --no-install-recommends nodejs npm", shell=True, check=True
            )
        else:
            pytest.skip("Node.js is not installed: run `sudo apt-get install nodejs npm`")
    return dict(os.environ)
