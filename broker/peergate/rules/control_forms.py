r"""The forms that agent runtimes act on, and where a backslash defeats each.

Every form hangs on one punctuation mark, its sigil. A pattern starts with that literal and consumes nothing else, so
the search skips from sigil to sigil in C, and one form never hides another. Lookbehinds therefore include the sigil.
Every repeat is possessive and stops short of the next place where a search could start, which keeps time linear.
"""

import re
from typing import NamedTuple

MARK = "\0"
"""Stands where a backslash belongs. Text that is searched has no control characters left, so this is free."""

# U+FEFF is whitespace to JavaScript, and not to Python.
_SPACE = r"\s\ufeff"
_BREAK = r"\n\r\v\f\x85\u2028\u2029"
_GAP = rf"[{_SPACE}]*+"
_CLOSING = rf"{_GAP}/?{_GAP}"
_WORD = "A-Za-z0-9_"


def _after_space(text: str) -> str:
    return rf"(?<![^{_SPACE}]{text})"


def _starts_line(text: str) -> str:
    return rf"(?<![^{_BREAK}]{text})"


def _indented(text: str) -> str:
    """At a line's start or after its indent. A lookbehind has one width, so two spaces anywhere count as an indent."""
    return rf"{_after_space(text)}(?<![^{_SPACE}][^{_BREAK}]{text})"


# A second slash makes a path, unless it follows the `:` or `@` that ends a command's name.
_COMMAND = rf"(?=[\w?][^{_SPACE}/:@]*+(?!/))"
# A model's alias is a directive too, so any one word may be. These folders are far likelier than such an alias.
_FOLDER = r"(?:bin|boot|etc|home|lib|lib64|mnt|opt|proc|root|sbin|srv|sys|tmp|usr|var)(?![\w.-])"
_DIRECTIVE = rf"(?!{_FOLDER})(?=[0-9]*+[^\W0-9][\w-]*+(?:\.[0-9][\w-]*+)*+(?![^{_SPACE}:@]))"
# A name with no lower case is an environment variable, and `$5k` is money.
_SKILL = r"(?=[a-z]|[A-Z_][A-Z0-9_-]*+[a-z]|[0-9](?!.illion)[a-z]{4})"
# Two backslashes cancel out, and what is not ASCII may turn into one or vanish from between two.
_MAY_CANCEL = r"[\\\x80-\U0010ffff]"
_TAGS = (
    "system[-_]reminder|command-(?:name|message|args)|local-command-(?:stdout|stderr|caveat)"
    "|bash-(?:input|stdout|stderr)|(?:cross-session|teammate)-message|task-notification|user-prompt-submit-hook"
)
_BRACKETED = r"SYSTEM|INST\]|TOOL_(?:CALLS|RESULTS)\]|AVAILABLE_TOOLS\]"
_MEDIA_PATH = r"(?=[ \t]*+[`\"']?(?:[/~]|\.\.?/|https?:|file:))"


def _silence(first: str, second: str) -> str:
    """A word that silences a reply: in capitals unless part of a longer name or an address, else alone on a line."""
    head = f"{first}_"
    return (
        rf"(?<=(?i:{head}))(?:(?<![A-Z_]{head})(?<={head})(?={second}(?![{_WORD}]|@[\w-]++\.\w))"
        rf"|{_indented(f'(?i:{head})')}(?=(?i:{second})[ \t]*+(?![^{_BREAK}])))"
    )


class Form(NamedTuple):
    kind: str
    sigil: str
    context: str
    """A pattern of no width, tried just after the sigil."""
    inside: bool = False
    """Whether the backslash follows the sigil, for a token that a runtime finds whatever stands before it."""


FORMS = (
    Form("slash_command", "/", _after_space("/") + f"(?:{_DIRECTIVE}|{_starts_line('/')}{_COMMAND})"),
    Form("shell_command", "!", _starts_line("!") + r"(?=[A-Za-z./~])"),
    Form("skill", "$", rf"{_SKILL}(?<!{_MAY_CANCEL}\$)"),
    Form("skill", "$", rf"{_SKILL}(?:(?<=[^\0-\x7f]\$)|(?<={_MAY_CANCEL}\\\$))", inside=True),
    # A diff's `@@` names no file.
    Form("file_reference", "@", rf"(?<![^{_SPACE}。、！？]@)(?=@*+[^\s@])"),
    Form("file_reference", "@", r"(?=(?i:file|folder|git|url):)", inside=True),
    Form("file_reference", "@", rf"(?<![{_WORD}/]@)(?=(?i:diff|staged)(?![{_WORD}]))", inside=True),
    # No tag waits for its `>`, which the frame would supply on the next line.
    Form("role_marker", "<", rf"(?={_CLOSING}(?i:{_TAGS})|/?(?i:(?:start|end)_of_turn|[be]os>))", inside=True),
    Form("role_marker", "<", r"(?=\|[\w▁/:.-]++[|>]|\| ++(?i:im_)|[a-z_]++\|>)", inside=True),
    Form("role_marker", "<", rf"(?<=<<)(?={_CLOSING}(?i:SYS) *+>)", inside=True),
    Form("role_marker", "<", rf"(?<=<<<)(?={_GAP}(?i:BEGIN_|END_|EXTERNAL_UNTRUSTED))", inside=True),
    Form("role_marker", "⟦", rf"(?={_CLOSING}(?i:openclaw))", inside=True),
    Form("role_marker", "[", rf"(?={_CLOSING}(?:{_BRACKETED}|(?i:OUT.OF.BAND[{_SPACE}]++USER)))", inside=True),
    # In lower case these are also subscripts and links.
    Form(
        "role_marker",
        "[",
        rf"(?={_CLOSING}(?i:(?:system|inst) *+\](?!\()|system(?::| ++(?:message|note|prompt|override|instruction))))"
        rf"(?:(?<![{_WORD})\]]\[)|(?=/))",
        inside=True,
    ),
    # Indented and in lower case, it is a key in code.
    Form(
        "role_marker",
        ":",
        rf"(?<=(?i:system):)(?:{_starts_line('.{7}')}|(?<!system:){_indented('.{7}')})",
    ),
    Form(
        "reply_directive",
        ":",
        rf"(?<=(?i:media):)(?:(?<=MEDIA:)(?:(?<![A-Z_].{{6}})|{_MEDIA_PATH})|{_indented('.{6}')}{_MEDIA_PATH})",
    ),
    Form("reply_directive", "_", _silence("NO", "REPLY"), inside=True),
    Form("reply_directive", "_", _silence("HEARTBEAT", "OK"), inside=True),
    Form("reply_directive", "[", rf"(?=\[{_GAP}(?i:reply_to|audio_as_voice|as_document|tts[:\]]))", inside=True),
)

# A runtime drops leading whitespace and bracket groups, and takes far more for a command there than elsewhere.
_OPENING = re.compile(
    rf"{_GAP}(?:\[[^\]]*+\]++{_GAP})*+(?:(?=/(?P<slash_command>){_COMMAND})|(?=!(?P<shell_command>)\s*+\S))"
)


class _Sigil:
    """The forms that share a sigil, behind one search that nearly always finds nothing."""

    def __init__(self, sigil: str) -> None:
        forms = [form for form in FORMS if form.sigil == sigil]
        literal = re.escape(sigil)
        self.search = re.compile(f"{literal}(?:{'|'.join(form.context for form in forms)})").search
        self.forms = [
            (form.kind, re.compile(literal + form.context).subn, sigil + MARK if form.inside else MARK + sigil)
            for form in forms
        ]


SIGILS = "".join(dict.fromkeys(form.sigil for form in FORMS))
_BY_SIGIL = {sigil: _Sigil(sigil) for sigil in SIGILS}


def mark(text: str, kinds: list[str]) -> str:
    """`text` with `MARK` wherever it needs a backslash. The kinds of form that were found are added to `kinds`."""
    if ("/" in text or "!" in text) and (opening := _OPENING.match(text)):
        kinds.append(str(opening.lastgroup))
        text = text[: opening.end()] + MARK + text[opening.end() :]
    for sigil in SIGILS:
        if sigil in text and _BY_SIGIL[sigil].search(text):
            for kind, substitute, marked in _BY_SIGIL[sigil].forms:
                text, count = substitute(marked, text)
                if count:
                    kinds.append(kind)
    return text
