import pytest

from peergate.client.policy_file import load
from peergate.client.project import BadProjectFile

CLEAN = """\
[agent]
inbound = "hold"

[policy.tools]
ship = "deploy"

[[policy.rules]]
effect = "deny"
classes = ["payment"]

[[policy.rules]]
effect = "allow"
agents = ["writer"]
classes = ["write"]
resources = ["/output/**"]
"""


def saved(tmp_path, text):
    path = tmp_path / "peergate.toml"
    path.write_bytes(text.encode())
    return path


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    clean = load(saved(tmp_path, CLEAN))
    assert [rule.effect for rule in clean.rules] == ["deny", "allow"]
    assert load(saved(tmp_path, "\ufeff" + CLEAN.replace("\n", "  \r\n"))) == clean


def test_a_rule_may_be_named_in_any_language(tmp_path):
    assert load(saved(tmp_path, CLEAN + 'name = "草稿, café"')).rules[1].name == "草稿, café"


@pytest.mark.parametrize(
    ("right", "wrong", "told"),
    [
        ('"allow"', '"Allow"', ":12: policy.rules[1].effect: Invalid enum value 'Allow'"),
        ('["write"]', '["writes"]', ":14: policy.rules[1].classes: there is no class 'writes': did you mean write?"),
        ("resources =", "resource =", ":15: policy.rules[1].resource: Object contains unknown field"),
        ('"/output/**"', '"output/**"', ":15: policy.rules[1].resources: the pattern 'output/**' is relative"),
        ('"/output/**"', '"~/output"', "is relative"),
        ('"/output/**"', '"/output/**, /tmp/**"', "looks like several patterns"),
        ('["writer"]', '"writer, editor"', ":13: policy.rules[1].agents:"),
        ('classes = ["payment"]', 'tools = "Bash, Write"', ":9: policy.rules[0].tools: 'Bash, Write' is not one tool"),
        ('classes = ["payment"]', "classes = []", ":9: policy.rules[0].classes:"),
        ('classes = ["write"]\n', "", ":11: policy.rules[1]: an allow rule must name"),
        ('"deploy"', '"deplyo"', ":5: policy.tools.ship: there is no class 'deplyo'"),
        ('"deploy"', "{ class = 1 }", "policy.tools.ship.class: Object contains unknown field"),
        ("[policy.tools]", "[policy.tool]", ":4: policy.tool: Object contains unknown field"),
        ('[policy.tools]\nship = "deploy"', '[policy.classes]\nshell = "low"', ":5: policy.classes.shell:"),
        ('"deny"', "deny", "line 8"),
        (CLEAN, "[agent]\n", "has no [policy] table"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, right, wrong, told):
    with pytest.raises(BadProjectFile) as caught:
        load(saved(tmp_path, CLEAN.replace(right, wrong)))
    assert told in caught.value.message
