from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from peergate.rules.conversations import advice, capped, turns_left
from peergate.rules.mentions import mentions
from peergate.service.repeats import Repeats
from peergate.wire.ops.limits import Limits


@pytest.mark.parametrize("text", ["@bob", "ask @Bob.", "(@bob)", "@bob: now", "**@bob**", "@bob's turn", "x\n@bob,"])
def test_a_name_after_an_at_sign_is_a_mention(text):
    assert mentions(text) == {"bob"}


@pytest.mark.parametrize("text", ["ada@bob", "@bob.txt", "@bob/notes", "@bobby", "@bob-2", "@bobé", "x.example/@bob"])
def test_addresses_paths_and_longer_names_are_not(text):
    assert "bob" not in mentions(text)


@given(st.integers(1, 100), st.integers(0, 102))
def test_advice_always_gives_the_turns_that_remain(budget, used):
    said = advice(used, budget, 0.85)
    if capped(used, budget):
        assert used >= budget + 2 and "closed" in said
    else:
        assert said.startswith(f"{turns_left(used, budget)} of {budget} turns") and "hand back" in said


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from([0, 1, 7, 14, 29, 30, 61])), max_size=60))
def test_repeats_are_counted_in_an_exact_sliding_window(events):
    repeats, limits, now, passed = Repeats(SimpleNamespace(undo=[])), Limits(), 1000.0, []
    for message, gap in events:
        now += gap
        refused = repeats.check(message, now, limits) is not None
        assert refused == (sum(each == message and now - when < 30 for each, when in passed) >= 3)
        if not refused:
            repeats.note(message, now, limits)
            passed.append((message, now))
