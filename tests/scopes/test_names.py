import pytest
from hypothesis import given
from hypothesis import strategies as st

from peergate import InvalidRequest
from peergate.wire.scope_names import lineage, nested, parse_key, parse_scope

words = st.text("abcXYZ019._-", min_size=1, max_size=6).filter(lambda word: word not in (".", ".."))
scopes = st.builds(lambda surface, parts: f"{surface}:{'/'.join(parts)}", words, st.lists(words, max_size=4))


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("slack:c042", ["slack:C042", " SLACK : c042\r\n", "slack://C042/", "slack:#C042", "slack:C042/*"]),
        ("slack:c042", ["ｓｌａｃｋ：Ｃ０４２", "slack:C042\u00a0", "\ufeffslack:C042", "slack:C0\u200b42"]),
        ("slack:c042/thread/17", ["slack:C042:thread:17", "slack:C042//thread/./17"]),
        ("discord:*", ["Discord:*", "discord:", "discord:/*"]),
        ("topic:builds.ci", ["#builds.ci", "topic:#Builds.CI"]),
        ("irc:café", ["irc:CAFÉ", "irc:cafe\u0301"]),
        ("nightly/report", ["Nightly/Report/", "/nightly/report"]),
    ],
)
def test_spellings_of_a_scope_have_one_name(name, spellings):
    assert {parse_scope(each) for each in [name, *spellings]} == {name}


@pytest.mark.parametrize(
    "text",
    [
        "",
        " ",
        "*",
        ":x",
        "*:x",
        "slack:C0*",
        "slack:*/x",
        "a:b/../c",
        "a:two words",
        "a:<b>",
        "a:b\nc",
        "a:\x1b[0m",
        "a:" + "x" * 255,
        "a:" + "x/" * 17,
        "x" * 10**6,
        "topic:builds.*",
        "topic:a..b",
        "a:\ud800",
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_what_is_not_a_scope_is_refused_in_a_short_printable_message(text):
    with pytest.raises(InvalidRequest) as raised:
        parse_scope(text)
    assert raised.value.message.isprintable() and len(raised.value.message) < 300


@given(st.one_of(st.text(max_size=30), st.text("aB:/#*. \u0301\u200bİß", max_size=12)))
def test_a_name_and_all_those_around_it_parse_to_themselves(text):
    try:
        name = parse_scope(text)
    except InvalidRequest:
        return
    assert [parse_scope(each) for each in lineage(name)] == list(lineage(name))


@given(scopes, words)
def test_a_scope_encloses_what_is_below_it_and_not_what_merely_starts_like_it(text, word):
    scope, inner = parse_scope(text), parse_scope(f"{text}/{word}")
    assert lineage(inner)[1:] == lineage(scope)
    assert not nested(inner, parse_scope(f"{inner}x"))


def test_a_key_keeps_its_case_and_loses_the_line_ending_that_a_shell_left():
    assert parse_key("Ev0A\n") == "Ev0A"
