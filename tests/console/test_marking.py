from hypothesis import given
from hypothesis import strategies as st

from peergate.console.review import pieces
from peergate.rules.inert import neutralise

PARTS = [
    "/reset",
    "\n",
    " ",
    "\\",
    "\\x1b",
    "\x1b",
    "\u202e",
    "\u200b",
    "\U000e0041",
    "é",
    "／",
    "!",
    "<system-reminder>",
    "n",
]


def test_text_is_cut_where_a_backslash_is_added():
    text = "In C:\\new \x1b[2J\n/reset now"
    assert pieces(text, neutralise(text).text) == ["In C:\\new \x1b[2J\n", "/reset now"]


@given(st.lists(st.sampled_from(PARTS), max_size=12).map("".join))
def test_what_is_shown_is_the_original_and_accounts_for_every_change(text):
    inert = neutralise(text).text
    cut = pieces(text, inert)
    assert "".join(cut) == text
    spelled = {ord(each): each.encode("unicode_escape").decode() for each in "\x1b\u202e\U000e0041"}
    assert "\\".join(cut).translate(spelled) == inert
