"""Node.js for the tests."""

import os
import shutil

import pytest


def node_environment():
    if not shutil.which("npm"):
        pytest.skip("Node.js 26 is not installed")
    return dict(os.environ)
