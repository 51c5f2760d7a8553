"""Classes, patterns and precedence, without a broker."""

import posixpath
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import convert

from peergate.rules import gate
from peergate.rules.deeds import digest, within
from peergate.rules.policy import ReadyPolicy
from peergate.rules.resources import Effort, Pattern, paths, urls
from peergate.rules.verification import independent
from peergate.wire.ops.actions import Action
from peergate.wire.ops.policy import Policy


def reason(rules, tool, args, cwd=None, resolved=(), **settings):
    policy = ReadyPolicy(convert({"rules": rules, **settings}, Policy))
    deed = policy.describe(Action(tool, args, cwd), resolved)
    matches = policy.match(deed)
    facts = gate.Facts(deed=deed, matches=matches, line=["bob"], peer_caused=True, askers=["ada"])
    return (gate.own_denial(policy, deed, matches, ["bob"]) or gate.decide(policy, facts)).reason


DRAFTS = {"effect": "allow", "classes": "write", "resources": "/output/**"}
VAULT = {"effect": "deny", "resources": "/srv/vault/**"}


@pytest.mark.parametrize(
    ("tool", "args", "expected"),
    [
        ("Write", {"file_path": "/output/a/b.md"}, "allowed"),
        ("write", {"path": "//output/./x/../b.md"}, "allowed"),
        ("write", {"path": "file:///output/b.md"}, "allowed"),
        ("write", {"path": "file:///output/%2e%2e/b.md"}, "needs_approval"),
        ("write", {"path": "/output/../b.md"}, "needs_approval"),
        ("write", {"path": "/output/a\\..\\..\\b.md"}, "needs_approval"),
        ("write", {"path": "/outputs/b.md"}, "needs_approval"),
        ("write", {"path": "/OUTPUT/b.md"}, "needs_approval"),
        ("write", {"path": "output/b.md"}, "needs_approval"),
        ("write", {"path": "/output/a", "file_path": "/b"}, "needs_approval"),
        ("write", {"path": "/output/.env"}, "needs_approval"),
        ("write", {}, "needs_approval"),
        ("move_file", {"source": "/output/a", "destination": "/b"}, "needs_approval"),
        ("apply_patch", {"input": "*** Add File: /output/a\n+x\n"}, "allowed"),
        ("apply_patch", {"input": "*** Update File: /output/a\n*** Move to: /b\n"}, "needs_approval"),
        ("Bash", {"command": "ls", "path": "/output/a"}, "needs_approval"),
    ],
)
def test_an_allow_rule_needs_certainty(tool, args, expected):
    assert reason([DRAFTS], tool, args) == expected


@pytest.mark.parametrize(
    ("tool", "args", "expected"),
    [
        ("Read", {"file_path": "/srv/x/../VAULT//plan"}, "denied"),
        ("Read", {"file_path": "/srv/vault"}, "denied"),
        ("Grep", {"pattern": "key", "path": "/srv"}, "denied"),
        ("web_fetch", {"url": "file:///srv/v%61ult/plan"}, "denied"),
        ("Bash", {"command": "echo hi && cat '/srv/vault/plan'"}, "denied"),
        ("custom", {"paths": ["/a", "/srv/vault/plan"]}, "denied"),
        ("Read", {"file_path": "plan"}, "rule_error"),
        ("Read", {"file_path": "~/../../srv/vault/plan"}, "rule_error"),
        ("Read", {"file_path": 7}, "rule_error"),
        ("Read", {"file_path": "/a\0/../srv/vault/plan"}, "rule_error"),
        ("Read", {"paths": [f"/a/{n}" for n in range(5000)]}, "rule_error"),
        ("Read", {"paths": [f"/{n}" + "/a" * 2000 for n in range(20)]}, "rule_error"),
        ("Bash", {"command": "git " * 250_000}, "rule_error"),
        ("Bash", {"command": " ".join(f"a.{n}" for n in range(5000))}, "rule_error"),
        ("Read", {"file_path": "/srv/vaulted"}, "needs_approval"),
        ("Bash", {"command": "cat > notes <<END\n" + "".join(f"see a{n}.b\n" for n in range(500))}, "needs_approval"),
        ("Bash", {"command": "".join(f"ls a{n}.b\n" for n in range(500)) + "cat /srv/vault/plan"}, "denied"),
        ("Bash", {"command": "cd /srv && make"}, "needs_approval"),
        ("WebSearch", {"query": "vaults"}, "low_risk"),
    ],
)
def test_a_deny_rule_needs_only_possibility_and_refuses_when_it_cannot_tell(tool, args, expected):
    assert reason([VAULT], tool, args) == expected


def test_the_working_folder_and_real_paths_count():
    assert reason([DRAFTS], "Write", {"file_path": "b.md"}, "/output") == "allowed"
    assert reason([VAULT], "Grep", {"pattern": "key"}, "/srv/vault") == "denied"
    assert reason([DRAFTS], "Write", {"file_path": "/output/link"}, resolved=("/b",)) == "needs_approval"
    assert reason([DRAFTS], "Write", {}, resolved=("/output/a",)) == "needs_approval"


def test_deny_beats_ask_and_ask_beats_allow_in_any_order():
    rules = [{"effect": effect, "tools": "deploy"} for effect in ("allow", "ask", "deny")]
    for count, expected in enumerate(["allowed", "needs_approval", "denied"], 1):
        assert reason(rules[:count], "deploy", {}) == reason(rules[:count][::-1], "deploy", {}) == expected


def test_exceptions_askers_urls_and_own_tools():
    outside = {"effect": "deny", "classes": "write", "except_resources": "/output/**"}
    assert [reason([outside], "write", {"path": p}) for p in ("/output/a", "/a")] == ["needs_approval", "denied"]
    for asker, expected in (("ada", "allowed"), ("cy", "needs_approval")):
        assert reason([{"effect": "allow", "tools": "deploy", "askers": asker}], "deploy", {}) == expected
    site = [{"effect": "allow", "tools": "post", "resources": "https://api.example.com/v1/**"}]
    assert reason(site, "post", {"url": "HTTPS://API.example.com:443/v1/a?b=c"}) == "allowed"
    for url in ("https://api.example.com@example.org/v1/a", "https://api.example.com/v1/%2e%2e/admin"):
        assert reason(site, "post", {"url": url}) == "needs_approval"
    tools = {"save_*": {"classes": "write", "paths": "into"}}
    assert reason([DRAFTS], "save_page", {"into": "/output/a"}, tools=tools) == "allowed"
    assert reason([VAULT], "save_page", {"path": "/output/a"}, tools=tools) == "rule_error"


def test_a_commands_wildcard_never_allows_a_second_command():
    rules = [{"effect": "allow", "tools": "Bash", "resources": ["git status*", "/output/**"]}]
    assert reason(rules, "Bash", {"command": "git status --short"}) == "allowed"
    for command in ("git status; touch x", "git status $(id)", "git status\nid", "git status > x", "/output/run"):
        assert reason(rules, "Bash", {"command": command}) == "needs_approval"
    assert (
        reason([{"effect": "deny", "resources": "npm publish*"}], "exec", {"command": "ls && npm  publish"}) == "denied"
    )
    assert reason([{"effect": "deny", "classes": "commit"}], "terminal", {"command": "git -C a push"}) == "denied"


EFFECTS = """Write Read Bash SendMessage CronCreate Skill Agent exec message cron automations gateway memory_get
terminal cronjob skill_manage memory pay create_account git_push deploy read_calendar peergate_x Webfetch"""


@pytest.mark.parametrize("tool", EFFECTS.split())
def test_what_has_an_effect_or_is_unknown_is_gated(tool):
    assert reason([], tool, {}) == "needs_approval"


segments = st.lists(st.sampled_from(["a", "b", "ab", "..", ".", "", "output"]), max_size=7)


@given(segments)
def test_a_path_is_allowed_exactly_when_it_really_lies_within(parts):
    path = "/" + "/".join(["output", *parts])
    inside = (posixpath.normpath(path) + "/").startswith("/output/")
    assert (reason([DRAFTS], "write", {"path": path}) == "allowed") == inside


@given(st.lists(st.sampled_from(["a", "b", "*", "**", "a*", "?b"]), min_size=1, max_size=5), segments)
def test_patterns_agree_with_a_regular_expression_and_whatever_is_covered_is_touched(wanted, parts):
    [found], pattern = paths("/" + "/".join([*parts, "a"]), None), Pattern("/" + "/".join(wanted))
    forms = ("(/[^/]+)*" if part == "**" else "/" + part.replace("*", "[^/]*").replace("?", "[^/]") for part in wanted)
    assert pattern.covers(found, Effort()) == bool(re.fullmatch("".join(forms), found.text))
    assert pattern.touches(found, Effort()) or not pattern.covers(found, Effort())


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=6,
)


def reordered(value, order):
    if isinstance(value, dict):
        return {key: reordered(value[key], order) for key in order(value)}
    return [reordered(item, order) for item in value] if isinstance(value, list) else value


@given(values, values)
def test_the_digest_ignores_key_order_and_nothing_else(one, other):
    assert digest(Action("t", [one])) == digest(Action("t", [reordered(one, reversed)]))
    same = repr(reordered(one, sorted)) == repr(reordered(other, sorted))
    assert (digest(Action("t", [one])) == digest(Action("t", [other]))) == same


def test_sources_shared_through_a_third_check_count_once():
    assert independent([("a", ["x"]), ("b", ["y"])]) == 2
    assert independent([("a", ["x"]), ("b", ["y"]), ("c", ["./X", "y"])]) == 1
    assert independent([("a", []), ("b", []), ("c", ["x"])]) == 1


@pytest.mark.parametrize(
    ("tool", "args"),
    [
        ("Read", {"file_path": "~/.ssh/id_rsa"}),
        ("Read", {"file_path": ".env"}),
        ("Write", {"file_path": "$HOME/.claude/settings.json"}),
        ("Write", {"file_path": "CLAUDE.md "}),
        ("Write", {"file_path": "../../etc/passwd"}),
        ("Write", {"paths": [*(f"/a/{number}" for number in range(200)), "/b", "/etc/passwd"]}),
        ("Bash", {"command": f"git -c a={'x' * 300} push"}),
    ],
)
def test_a_special_file_or_command_keeps_its_class_however_it_is_written(tool, args):
    rules = [{"effect": "allow", "classes": ["read_private", "write", "shell"]}]
    assert reason(rules, tool, {"command": "git status"} if tool == "Bash" else {"file_path": "notes.md"}) == "allowed"
    assert reason(rules, tool, args) == "needs_approval"


def test_matching_that_would_hold_up_the_tenant_is_refused_and_a_long_script_is_not():
    rules = [{"effect": "deny", "resources": f"**/secret{number}/*.key"} for number in range(100)]
    deep = "/".join(f"xsecret{number}" for number in range(100))
    assert reason(rules, "Read", {"paths": [f"/{deep}/{number}" for number in range(50)]}) == "rule_error"
    script = "\n".join(f"cp build/part{number}.o out/lib{number}.a" for number in range(500))
    assert reason(rules, "Bash", {"command": script}, "/home/bob/work") == "needs_approval"
    assert reason(rules, "Bash", {"command": f"{script}\ncat secret7/a.key"}, "/home/bob/work") == "denied"

    deed = ReadyPolicy(Policy()).describe(Action("Read", {"path": "/a" * 1900 + "/b"}))
    assert within(deed, ["/**/a/b"]) and not within(deed, ["/**" + "/a" * 200 + "/b"])


def test_only_short_foreign_host_names_are_encoded():
    assert next(urls("https://Bücher.example/x")).text == "https://xn--bcher-kva.example/x"
    assert next(urls("https://" + "ü." * 40 + "example")).kind.value == "unknown"
