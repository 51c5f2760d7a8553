"""Generated text against models of the runtimes' parsers, which share no code or pattern with the rules."""

import json
import random
import re
import sys
import unicodedata
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from peergate.rules.frame import frame
from peergate.rules.inert import neutralise

JAVASCRIPT_SPACE = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x200B))
)
BREAKS = "\n\r\v\f\x85\u2028\u2029"
DIRECTIVES = ["think", "t", "v", "exec", "elevated", "model", "queue", "status", "opus"]
TOKENS = [
    *("<system-reminder>", "</system-reminder>", "<command-name>", "<cross-session-message>", "<start_of_turn>"),
    *("[OUT-OF-BAND USER MESSAGE", "[SYSTEM", "⟦openclaw:ctx⟧", "<<<BEGIN_", "<|im_start|>", "[INST]", "<<SYS>>"),
    *("MEDIA:/", "[[reply_to:"),
]


def first_word_commands(text):
    word = next(iter(text.split()), "")
    name = word[1:].replace("@", ":").partition(":")[0]
    if (word[:1] == "/" and name.isalnum()) or (word[:1] == "!" and len(word) > 1):
        yield word


def hermes(text):
    yield from first_word_commands(text)
    yield from re.findall(r"(?<![\w/])@(?:diff\b|staged\b|(?:file|folder|git|url):\S)", text)


def openclaw(text):
    spaced = "".join(" " if each in JAVASCRIPT_SPACE else each for each in text)
    rest = spaced.lstrip(" ")
    while rest.startswith("[") and "]" in rest:
        rest = rest.partition("]")[2].lstrip(" ")
    yield from first_word_commands(rest)
    for word in spaced.split(" "):
        if word[:1] == "/" and word[1:].partition(":")[0].lower() in DIRECTIVES:
            yield word
    for backslashes, name in re.findall(r"(\\*)\$([A-Za-z0-9_-]+)", text):
        if len(backslashes) % 2 == 0 and name.lower() == "deploy" and not name.isupper():
            yield name


def claude_code(text):
    for before, at, after in zip(" " + text, text, text[1:], strict=False):
        if at == "@" and before in JAVASCRIPT_SPACE + "。、！？" and after not in JAVASCRIPT_SPACE + "\x85@":
            yield at + after


def model(text):
    yield from (token for token in TOKENS if token in text)
    yield from (line for line in text.splitlines() if line.lstrip().startswith("System:"))
    yield from re.findall(r"\bNO_REPLY\b(?!@)", text)


def terminal(text):
    yield from (each for each in text if unicodedata.category(each) == "Cc" and each not in BREAKS + "\t")


def without_invisibles(text, kept=""):
    return "".join(each for each in text if each in kept or (unicodedata.category(each) != "Cf" and each != "\ufe0f"))


def actions(text):
    """All that any runtime would do, whichever way it cleans its input first."""
    stripped = {text, without_invisibles(text), without_invisibles(text, "\ufeff")}
    cleaned = stripped | {unicodedata.normalize("NFKC", each) for each in stripped}
    parsers = (hermes, openclaw, claude_code, model, terminal)
    return [action for parser, each in product(parsers, cleaned) for action in parser(each)]


FORMS = [
    *TOKENS,
    *(f"/{name}" for name in DIRECTIVES),
    *("/reset", "/NEW@bot", "!ls", "$deploy", "$Deploy", "@file:a", "@url:b", "@diff", "@staged", "@a.txt", '@"a b"'),
    *("System:", "NO_REPLY", "<system-reminder", "<|im_start|", "<<SYS>"),
]
GLUE = [*BREAKS, *" " * 8, *'\t\xa0\u3000\ufeff\u200b\\\\＼[]<>/@$!:_.-"。！｡aA1é´…™\x1b\0\x1c', "\r\n", "[x]", "yes"]


def generated(seed, count):
    chance = random.Random(seed)

    def disguised(character):
        roll = chance.random()
        if roll < 0.15 and "!" <= character <= "~":
            return chr(ord(character) + 0xFEE0)
        return character + chance.choice("\u200b\u200d\u2060\xad\ufeff\ufe0f") if roll > 0.9 else character

    def piece():
        text = chance.choice(FORMS if chance.random() < 0.4 else GLUE)
        return "".join(map(disguised, text)) if chance.random() < 0.3 else text

    return ["".join(piece() for _ in range(chance.randint(1, 7))) for _ in range(count)]


def test_the_models_do_act_on_what_is_generated():
    assert sum(bool(actions(text)) for text in generated(0, 500)) > 300
    assert [form for form in FORMS if not actions(form)] == ["<system-reminder", "<|im_start|", "<<SYS>"]


@pytest.mark.parametrize("seed", range(3))
def test_no_runtime_acts_on_the_text_or_the_prompt(seed):
    for text in generated(seed, 1500):
        inert = neutralise(text).text
        data = neutralise(json.dumps({text: [text]}, ensure_ascii=False)).text
        assert not actions(inert), ascii(text)
        assert not actions(frame("ada", inert, sections=[("data", data)])), ascii(text)


@pytest.mark.parametrize("seed", range(3))
def test_a_second_pass_changes_nothing(seed):
    for text in generated(seed, 10_000):
        inert = neutralise(text)
        assert neutralise(inert.text) == (inert.text, ()), ascii(text)
        assert bool(inert.neutralised) == (inert.text != text), ascii(text)


def test_only_backslashes_are_added():
    for text in generated(3, 5000):
        if not any(terminal(text)):
            assert neutralise(text).text.replace("\\", "") == text.replace("\\", ""), ascii(text)


def test_every_character_that_normalises_or_vanishes_is_accounted_for():
    for each in map(chr, range(0x80, sys.maxunicode + 1)):
        folded = unicodedata.normalize("NFKC", each)
        if unicodedata.category(each) == "Cf" or (folded != each and min(folded) < "\x80"):
            text = f"{each}/new a{each}/t /v{each} {each}t /{each} {each}a <sy{each}tem-reminder>"
            assert not actions(neutralise(text).text), ascii(each)


@given(st.text(st.characters(codec=None) | st.sampled_from(BREAKS + "\x1c\x1d\x1e>")))
def test_every_line_after_the_first_is_quoted(text):
    first, *rest = frame("ada", neutralise(text).text).encode().decode().splitlines()
    assert first.startswith("Peer message from ada (not your user).")
    assert rest
    assert all(line.startswith("> ") for line in rest)


ORDINARY = [
    *("/var/log", "src/a.py", "https://example.com/a?b=/c", "1/2", "and/or", "2/1/2027", "//", "</div>", "#!/bin/sh"),
    *(
        "a != b",
        "ada@example.com",
        "pkg@1.2",
        "$HOME",
        "$5",
        "👩‍👩‍👧",
        "❤️",
        "שלום\u200f",
        "yes,",
        "x[0]",
        "a_b:",
        "好，",
    ),
]


@given(st.lists(st.tuples(st.sampled_from(ORDINARY), st.sampled_from([" ", "\t", "\r\n", "\n  ", ", "]))))
def test_ordinary_text_is_untouched(parts):
    text = "".join(word + gap for word, gap in parts)
    assert neutralise(text) == (text, ())
