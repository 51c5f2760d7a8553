"""The inputs that `./dev fuzz` starts from, and each one with which it has broken a target."""

import pytest

from fuzz.targets import FOUND, TARGETS, seeds


@pytest.mark.parametrize("name", TARGETS)
def test_the_starting_inputs_pass(name):
    assert seeds(name)
    for seed in seeds(name):
        TARGETS[name](seed)


@pytest.mark.parametrize("path", sorted(FOUND.glob("*-*")), ids=lambda path: path.name)
def test_what_was_found_stays_fixed(path):
    TARGETS[path.name.partition("-")[0]](path.read_bytes())
