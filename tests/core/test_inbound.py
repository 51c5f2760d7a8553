from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import peergate
from peergate.rules import inbound
from peergate.wire.decision import strictness
from peergate.wire.ops.identity import PermissionMode
from peergate.wire.ops.settings import Layer, Mode, Pair, Settings
from support.team import eventually

NOW = datetime(2030, 1, 1, tzinfo=UTC)


async def verdict(sender, to="bob"):
    verdict.count = getattr(verdict, "count", 0) + 1
    receipt = await sender.send(to, f"note {verdict.count}")
    return receipt["outcome"], receipt["rule"]


async def test_by_default_the_same_permission_mode_accepts_and_different_ones_hold(team):
    modes = {"p1": "prompting", "p2": "prompting", "b1": "bypass", "b2": "bypass"}
    agents = {name: await team.stock(name, permission_mode=mode) for name, mode in modes.items()}
    for sender in modes:
        for to in modes:
            expected = "refused" if sender == to else "accepted" if modes[sender] == modes[to] else "held"
            assert (await verdict(agents[sender], to))[0] == expected, (sender, to)


async def test_the_operators_most_specific_setting_counts(team):
    ada, carol, operator = await team.stock("ada"), await team.stock("carol"), await team.stock("operator")
    await team.add("bob")
    await operator.call("inbound.set", agent="*", mode="refuse")
    assert await verdict(ada) == ("refused", "operator.tenant")
    await operator.call("inbound.set", agent="bob", mode="hold")
    assert await verdict(ada) == ("held", "operator.agent")
    await operator.call("inbound.set", agent="bob", sender="ada", mode="accept")
    assert await verdict(ada) == ("accepted", "operator.pair")
    assert await verdict(carol) == ("held", "operator.agent")
    assert (await operator.call("inbound.check", agent="bob", sender="carol"))["rule"] == "operator.agent"
    await operator.call("inbound.clear", agent="bob")
    assert await verdict(carol) == ("refused", "operator.tenant")
    assert len(await team.audit(op="inbound.")) == 4


async def test_an_agent_can_only_tighten_and_only_an_operator_loosens(team):
    ada, bob, operator = await team.stock("ada"), await team.stock("bob"), await team.stock("operator")
    await operator.call("inbound.set", agent="bob", sender="ada", mode="accept")
    assert await bob.call("inbound.set", agent="bob", mode="refuse") == {}
    assert await verdict(ada) == ("refused", "own.agent")
    for request in (
        {"agent": "bob", "mode": "hold"},
        {"agent": "bob", "mode": "accept"},
        {"agent": "bob", "mode": "accept", "sender": "ada"},
        {"agent": "ada", "mode": "refuse"},
        {"agent": "*", "mode": "refuse"},
    ):
        assert (await bob.call("inbound.set", **request))["error"]["code"] == "forbidden", request
    await bob.call("inbound.set", agent="bob", sender="ada", mode="hold")
    assert await verdict(ada) == ("refused", "own.agent")
    await operator.call("inbound.set", agent="bob", mode="accept")
    assert await verdict(ada) == ("held", "own.pair")
    await operator.call("inbound.set", agent="bob", sender="ada", mode="accept")
    assert await verdict(ada) == ("accepted", "operator.pair")


async def test_a_runtime_that_reports_another_mode_is_held_both_ways(team):
    ada, bob = await team.stock("ada"), await team.stock("bob")
    await team.add("root", permission_mode="bypass")
    await ada.call("agent.report", permission_mode="bypass")
    for sender, to in ((ada, "bob"), (bob, "ada"), (ada, "root")):
        assert (await sender.send(to))["reason"] == "mode_misreported"
    await ada.call("agent.report", permission_mode="prompting")
    assert (await verdict(ada))[0] == "accepted"


async def test_a_project_file_tightens_until_an_operator_clears_it(team, tmp_path):
    ada, creds = await team.stock("ada"), await team.add("bob")
    (tmp_path / "src").mkdir()

    async def connect_with(text):
        (tmp_path / "peergate.toml").write_bytes(text)
        async with peergate.connect(creds, url=team.broker.url, project=tmp_path / "src"):
            pass

    await connect_with(b'\xef\xbb\xbf[agent]\r\ninbound = "hold"\r\n')
    assert await verdict(ada) == ("held", "project")
    await connect_with(b'[agent]\ninbound = "accept"\n')
    assert await verdict(ada) == ("held", "project")
    await team.operator.set_inbound("bob", "accept")
    assert await verdict(ada) == ("accepted", "operator.agent")
    for text, cause in ((b'[agent]\ninbund = "hold"', "inbund"), (b'inbound = "hold"', "inbound"), (b"[agent", "TOML")):
        with pytest.raises(peergate.PeergateError, match=cause):
            await connect_with(text)


async def test_an_inner_project_file_does_not_hide_an_outer_one(team, tmp_path):
    ada, creds = await team.stock("ada"), await team.add("bob")
    for folder, text in (
        ("repo", 'inbound = "hold"'),
        ("repo/inner", "may_list = false"),
        ("far", 'inbound = "refuse"'),
    ):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "peergate.toml").write_text(f"[agent]\n{text}")
    async with peergate.connect(creds, url=team.broker.url, project=tmp_path / "far/../repo/inner") as bob:
        with pytest.raises(peergate.Forbidden):
            await bob.peers()
    assert await verdict(ada) == ("held", "project")
    with pytest.raises(peergate.PeergateError, match="does not exist"):
        async with peergate.connect(creds, url=team.broker.url, project=tmp_path / "rpeo"):
            pass


async def test_host_isolation_holds_across_hosts_even_in_bypass_mode(team):
    hosts = {"ada": "one", "bob": "one", "far": "two", "lost": None, "stray": None}
    agents = {name: await team.stock(name, host=host, permission_mode="bypass") for name, host in hosts.items()}
    operator = await team.stock("operator")
    assert (await verdict(agents["far"]))[0] == "accepted"
    await agents["bob"].call("agent.report", project={"isolate_hosts": True})
    await agents["bob"].call("agent.report", project={"isolate_hosts": False})
    assert await verdict(agents["far"]) == ("held", "project.isolate_hosts")
    assert await verdict(agents["bob"], "far") == ("held", "project.isolate_hosts")

    await operator.call("switches.set", agent="*", isolate_hosts=True)
    await operator.call("switches.set", agent="bob", isolate_hosts=False)
    await operator.call("inbound.set", agent="bob", mode="accept")
    assert (await verdict(agents["ada"]))[0] == "accepted"
    assert (await verdict(agents["far"]))[0] == "held"
    assert (await verdict(agents["lost"], "stray"))[0] == "held"


async def test_sending_and_listing_are_separate_switches(team):
    ada, bob, operator = await team.stock("ada"), await team.stock("bob"), await team.stock("operator")
    await bob.call("topic.join", topic="#news")
    await operator.call("switches.set", agent="ada", may_list=False)
    assert (await ada.call("agent.list"))["error"]["code"] == "forbidden"
    assert "bob" not in (await ada.send("bobb"))["detail"].replace("bobb", "")
    assert "bob" not in str(await ada.send("#news"))
    assert (await verdict(ada))[0] == "accepted"

    await operator.call("switches.set", agent="ada", may_list=True, may_send=False)
    assert [agent["name"] for agent in (await ada.call("agent.list"))["agents"]] == ["ada", "bob"]
    assert await verdict(ada) == await verdict(ada, "#news") == ("refused", "operator.agent.may_send")
    assert (await verdict(bob, "ada"))[0] == "accepted"
    assert (await ada.call("switches.set", agent="ada", may_send=True))["error"]["code"] == "forbidden"
    await bob.call("switches.set", agent="bob", may_send=False)
    assert await verdict(bob, "ada") == ("refused", "own.may_send")


async def test_allowing_a_pair_releases_its_holds_and_ends_by_itself(team):
    ada, carol, bob = await team.stock("ada"), await team.stock("carol"), await team.stock("bob")
    await team.operator.set_inbound("bob", "hold")
    for text in ("one", "two"):
        await ada.send("bob", text)
    await carol.send("bob", "not allowed")

    assert (await team.operator.allow("bob", sender="ada")).released == 2
    assert (await ada.send("bob", "three"))["reason"] == "pair_allowed"
    assert [message["text"] for message in await bob.messages()] == ["one", "two", "three"]

    await team.operator.allow("bob", sender="ada", for_s=1)
    await eventually(lambda: team.audit(op="inbound.allowance_end"))
    assert await verdict(ada) == ("held", "operator.agent")

    await team.operator.allow("bob", sender="ada")
    await bob.call("inbound.set", agent="bob", mode="hold")
    assert (await verdict(ada))[0] == "held"


_MODES = st.none() | st.sampled_from(Mode)
_FLAGS = st.none() | st.booleans()
_LAYERS = st.builds(Layer, inbound=_MODES, isolate_hosts=_FLAGS, may_send=st.sampled_from([None, None, True, False]))


def _party(name):
    modes = st.sampled_from(PermissionMode)
    hosts = st.sampled_from([None, "one", "two"])
    return st.builds(
        SimpleNamespace, name=st.just(name), permission_mode=modes, reported_mode=st.none() | modes, host=hosts
    )


_SETTINGS = st.builds(Settings, agent=st.just(""), operator=_LAYERS)
_FACTS = st.builds(
    inbound.Facts,
    sender=_party("ada"),
    recipient=_party("bob"),
    sender_settings=_SETTINGS,
    recipient_settings=_SETTINGS,
    tenant_settings=_SETTINGS,
    pair=st.builds(Pair, agent=st.just("bob"), sender=st.just("ada"), operator=_MODES),
)


@settings(max_examples=300)
@given(_FACTS, _LAYERS, _LAYERS, _MODES)
def test_nothing_that_an_agent_or_a_project_says_loosens_a_decision(facts, own, project, own_pair):
    changed = replace(
        facts,
        sender_settings=replace(facts.sender_settings, own=own, project=project),
        recipient_settings=replace(facts.recipient_settings, own=own, project=project),
        pair=replace(facts.pair, own=own_pair),
    )
    assert strictness(inbound.decide(changed, NOW)) >= strictness(inbound.decide(facts, NOW))


@given(_FACTS)
def test_an_allowance_overrides_a_hold_and_never_a_refusal(facts):
    allowed = replace(facts, pair=replace(facts.pair, allowed_until=NOW + timedelta(seconds=1), allowed_by="grace"))
    assert inbound.decide(allowed, NOW).outcome == ("refused" if inbound.decide(facts, NOW).refused else "accepted")
    assert inbound.decide(allowed, NOW + timedelta(seconds=1)) == inbound.decide(facts, NOW)
