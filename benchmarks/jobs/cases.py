"""The table that `operations.py` times. Its `Case` says how to read a line."""

from functools import partial

import msgspec

import peergate
from jobs.tenant import CHANNEL, READ
from jobs.tenant import Tenant as New
from jobs.ways import Case

ada, cy, doer, reader, operator = (partial(Case, by=name) for name in ("ada", "cy", "doer", "reader", "operator"))
_SAID = {"text": "{text}", "confidence": 0.9, "reasoning": "Measured."}
_TOOL = {"tool_name": "Read", "tool_input": READ["args"]}

UNTIMED = {
    "CLI up": "`./dev bench startup` times it",
    "CLI serve": "it is the interceptor that `up` starts",
    "CLI init": "it writes a new home's files and reads no tenant",
    "CLI demo": "it is a paced story on a broker of its own",
    "CLI restore": "it needs a stopped broker with an empty store",
    "CLI verify": "it waits for real runtimes; its operations are timed one by one",
    "CLI mcp": "it is the server behind every MCP row",
    "SDK Mail.ack_soon": "it returns before anything is sent",
    "SDK Mail.watch": "it is `inbox` and `notices` in one stream",
    "SDK Actions.gated": "it is `act` as a decorator",
}


async def _inside(manager):
    async with manager:
        pass


async def _all(items):
    return [item async for item in items]


async def _first(items):
    try:
        return await anext(items)
    finally:
        await items.aclose()


# fmt: off
CASES = [
    ada("message.send", sdk="send", cli="send cy {text}", mcp="send", to="cy", text="{text}"),
    ada("ask", New.answerer, sdk="ask", cli="ask echo {text}", mcp="ask", to="echo", text="{text}"),
    reader("message.original", New.message),
    reader("inbox.read", sdk="unread"),
    ada("take one message", New.addressee, sdk=lambda c, v: _first(c.inbox()), cli="listen --count 1", mcp="inbox"),
    ada("take one notice", New.challenge, sdk=lambda c, v: _first(c.notices())),
    reader("inbox.ack", New.message, sdk=lambda c, v: c.ack(v.seq)),
    reader("inbox.triage", sdk="triage", cli="inbox"),
    operator("inbox.check", New.message, agent="reader"),
    ada("topic.join", sdk="join", cli="topic join #news-{n}", topic="#news-{n}"),
    ada("topic.leave", New.joined, sdk="leave", cli="topic leave {topic}"),
    operator("topic.list", cli="topic list"),
    cy("topic.list, of a light agent"),
    cy("roster.list", sdk="roster", cli="roster list", mcp="roster"),
    ada("presence.set", sdk="set_presence", cli="roster set busy", state="busy"),
    cy("presence.watch", sdk="tell_when_idle", cli="roster watch ada", mcp="tell_when_idle", agent="ada"),

    ada("conversation.start", sdk="start_conversation", cli="conversation start bob --title {n}",
        mcp="conversation_start", participants=["bob"], title="Plan {n}"),
    ada("conversation.post", New.discussion, sdk="post", mcp="conversation_post", **_SAID,
        cli="conversation post {conversation} {text} --confidence 0.9 --reasoning Measured."),
    ada("conversation.add", New.discussion, sdk="add_participant", cli="conversation add {conversation} cy", agent="cy"),
    ada("conversation.mute", New.discussion, sdk="mute", cli="conversation mute {conversation}"),
    ada("conversation.close", New.discussion, sdk="close_conversation", mcp="conversation_close", reason="consensus",
        cli="conversation close {conversation} --reason consensus"),
    ada("conversation.show", New.discussion, sdk="transcript", cli="conversation show {conversation}",
        mcp="conversation_show"),
    ada("conversation.list", sdk="conversations", cli="conversation list"),
    cy("conversation.list, of a light agent"),
    ada("conversation.propose", New.outcome, sdk=lambda c, v: c.propose_outcome(v.conversation, "Write", v.args),
        cli="conversation propose {conversation} Write --args {json}", expect="held"),
    ada("conversation.remember", New.outcome, sdk="remember_outcome", cli="conversation remember {conversation}"),

    operator("hold.list", sdk="holds", cli="hold list"),
    ada("hold.sent"),
    cy("hold.sent, of a light agent"),
    operator("hold.show", New.pair, cli="hold show {hold}"),
    operator("hold.release", New.pair, sdk="release", cli="hold release {hold}"),
    operator("hold.deny", New.pair, sdk="deny", cli="hold deny {hold}"),
    operator("review one hold", New.pair, cli="hold review --to {agent}", typed="r\n"),
    operator("allow a hold's pair", New.pair, cli="hold allow {hold}"),
    operator("inbound.allow", New.pair, sdk="allow", cli="inbound allow {agent} --from ada"),
    operator("inbound.set", New.pair, sdk="set_inbound", cli="inbound set {agent} refuse --from ada", mode="refuse"),
    ada("inbound.set, its own", New.agent, sdk=lambda c, v: c.tighten("hold"), mode="hold"),
    operator("inbound.clear", New.pair, cli="inbound clear {agent} --from ada"),
    operator("inbound.check", cli="inbound check cy --from ada", agent="cy", sender="ada"),
    operator("inbound.list", cli="inbound list"),
    cy("inbound.list, of a light agent"),
    operator("switches.set", New.agent, cli="agent switch {agent} --isolate", isolate_hosts=True),
    ada("agent.report", permission_mode="prompting"),

    ada("scope.claim", New.scope, sdk="claim", cli="scope claim {scope}", mcp="scope_claim"),
    ada("scope.renew", New.lease, sdk="renew", cli="scope renew {scope} --fence {fence}"),
    ada("scope.release", New.lease, sdk="release_scope", cli="scope release {scope} --fence {fence}",
        mcp="scope_release"),
    ada("scope.leave", New.waiter),
    ada("scope.handover", New.lease, sdk="hand_over", cli="scope handover {scope} --fence {fence} --to bob", to="bob"),
    operator("scope.takeover", New.lease, sdk="take_over", cli="scope takeover {scope}"),
    ada("own a scope", New.scope, sdk=lambda c, v: _inside(c.own(v.scope)), cli="scope run {scope} true"),
    ada("send once", New.scope, sdk=lambda c, v: _inside(c.once(v.scope, key=f"key-{v.n}"))),
    ada("scope.reserve", New.lease, sdk="reserve", cli="scope reserve {scope} --fence {fence} --key {n}", key="{n}"),
    ada("scope.guard", New.scope, sdk="guard", key="{n}"),
    ada("scope.probe", New.scope, sdk="probe"),
    ada("scope.complete", New.reservation, sdk="complete", cli="scope complete {reservation} sent"),
    operator("scope.settle", New.uncertain, sdk="settle_send", cli="scope settle {reservation} sent", result="sent"),
    operator("scope.reservations", sdk="uncertain_sends", cli="scope sends", scope=CHANNEL),
    ada("scope.reservations, its own", sdk="uncertain_sends"),
    operator("scope.protect", sdk="protect", cli="scope protect slack:n{n} --owner ada", scope="slack:n{n}", owner="ada"),
    operator("scope.protect, with an alias", scope="slack:n{n}", aliases=["slack:alias{n}"]),
    operator("scope.unprotect", New.protected, sdk="unprotect", cli="scope unprotect {scope}"),
    operator("scope.show", sdk="show_scope", cli=f"scope show {CHANNEL}", scope=CHANNEL),
    ada("scope.show, to an agent", sdk="show_scope", mcp="scope_show", scope=CHANNEL),
    operator("scope.list", sdk="scopes", cli="scope list"),
    operator("what was observed", cli="scope observed"),
    ada("scope.protected", sdk="protected_scopes"),
    operator("scope.prove", New.protected, runtimes=[{"agent": "ada", "runtime": "hermes", "passed": True}]),
    ada("adapter.attest", sdk="attest", runtime="hermes", hooks=["send"]),
    operator("adapter.declare", New.agent, runtime="hermes"),
    operator("adapter.forget", New.runtime, cli="scope forget {agent} hermes"),
    operator("adapter.list", sdk="adapters", cli="scope runtimes"),
    operator("adapter.challenge", agent="ada", runtime="hermes", scopes=[CHANNEL]),
    operator("adapter.findings", New.challenge),
    ada("adapter.answer", New.challenge, findings={"loaded": True}),
    operator("freeze.set", New.scope, sdk="freeze", cli="freeze --scope {scope}"),
    operator("freeze.clear", New.frozen, sdk="unfreeze", cli="unfreeze --scope {scope}"),
    operator("freeze.list", sdk="freezes", cli="freeze --list"),

    doer("action.begin", sdk=lambda c, v: c.begin(**READ), cli="action begin Read", action=READ),
    doer("act", sdk=lambda c, v: _inside(c.act(**READ))),
    doer("action.finish", New.run, sdk="finish", cli="action finish {run} succeeded"),
    operator("action.settle", New.run, cli="action settle {run} succeeded"),
    operator("action.show", New.run, cli="action show {run}"),
    operator("action.list", cli="action list"),
    doer("action.list, its own"),
    operator("action.allow", New.agent, sdk=lambda c, v: c.allow_class(v.agent, "write", asker="ada"),
             cli="action allow {agent} write --asker ada", asker="ada", **{"class": "write"}),
    operator("action.allowances", cli="action allowances"),
    operator("action.reset", New.agent, cli="action reset {agent}"),
    operator("capability.set", New.agent, sdk="set_capabilities", cli="policy capabilities {agent} --take record",
             record=False),
    operator("capability.list", cli="policy capabilities"),
    operator("policy.get", cli="policy show"),
    operator("policy.apply", New.policy, sdk=lambda c, v: c.apply_policy(msgspec.convert(v.policy, peergate.Policy)),
             cli="policy apply {file}", grows=10),
    operator("check a policy", New.policy, cli="policy check {file}", grows=10),
    operator("policy.explain", cli="policy explain doer Read", agent="doer", action=READ),
    operator("policy.review", cli="policy review", grows=10),
    ada("proposal.create", New.action, sdk=lambda c, v: c.propose("Ready.", "Write", v.args), mcp="propose",
        cli="proposal create Ready. Write {json}", claim="Ready.", expect="held"),
    reader("proposal.adopt", New.message, sdk="adopt", cli="proposal adopt {message}", expect="held"),
    cy("proposal.verify", New.proposal, sdk="verify", cli="proposal verify {proposal} Reread.", mcp="proposal_verify",
       method="Reread."),
    operator("proposal.approve", New.proposal, sdk="approve", cli="proposal approve {proposal}"),
    operator("proposal.deny", New.proposal, cli="proposal deny {proposal}"),
    ada("proposal.withdraw", New.proposal, cli="proposal withdraw {proposal}"),
    operator("proposal.show", New.proposal, sdk="proposal", cli="proposal show {proposal}"),
    ada("proposal.show, its own", New.proposal, sdk="proposal", mcp="proposal_show"),
    ada("proposal.status", New.grant, sdk="verdict", cli="proposal wait {proposal}"),
    operator("proposal.list", sdk="proposals", cli="proposal list"),
    Case("proposal.list, of a gatekeeper", by="keeper", cli="proposal list"),
    ada("proposal.list, of a new agent", New.agent),
    operator("grant.list", cli="grant list"),
    Case("grant.list, its own", by="bob"),
    operator("grant.revoke", New.grant, sdk="revoke_grant", cli="grant revoke {grant}"),

    ada("delegation.create", sdk="delegate", cli="delegation create {text}", mcp="delegate", task="{text}"),
    ada("work with a child", sdk=lambda c, v: _inside(c.child(v.text))),
    ada("delegation.spend", New.as_child, sdk="spend", cli="delegation spend 1", amount=1),
    ada("delegation.bundle", New.as_child, sdk="bundle", cli="delegation bundle", mcp="task_read"),
    ada("delegation.finish", New.as_child, sdk="hand_back", cli="delegation finish Done.", mcp="task_finish",
        summary="Done."),
    ada("delegation.cancel", New.child, sdk="cancel_delegation", cli="delegation cancel {delegation}",
        mcp="delegation_cancel"),
    ada("delegation.show", New.child, sdk="delegation", cli="delegation show {delegation}", mcp="delegation_show"),
    ada("see a delegation end", New.cancelled, sdk=lambda c, v: c.delegation_ended(v.delegation)),
    operator("delegation.list", sdk="delegations", cli="delegation tree"),

    ada("memory.save", sdk="remember", cli="memory save {text}", mcp="memory_save", text="{text}"),
    ada("memory.edit", New.memory, sdk="edit_memory", cli="memory edit {memory} --text {text}", text="{text}"),
    ada("memory.search", sdk="recall", cli="memory search default value", mcp="memory_search", query="default value"),
    ada("memory.show", New.memory, sdk="memory", cli="memory show {memory}"),
    operator("memory.promote", New.memory, sdk="promote", cli="memory promote {memory} fact", tier="fact"),
    ada("memory.revoke", New.memory, sdk="revoke_memory", cli="memory revoke {memory}"),
    operator("memory.revoke, a source", New.source, sdk="revoke_source", cli="memory revoke-source {source}"),
    operator("memory.restore", New.revoked_source, sdk="restore_source", cli="memory restore-source {source}"),

    operator("agent.add", New.new_name, sdk="add_agent", cli="agent add {name}"),
    operator("agent.update", New.agent, cli="agent update {name} --budget 5", budget=5),
    operator("agent.list", sdk="agents", cli="agent list"),
    cy("agent.list, by an agent", sdk="peers"),
    operator("agent.rotate", New.agent, cli="agent rotate {name}"),
    operator("agent.revoke", New.agent, sdk="revoke_agent", cli="agent revoke {name}"),
    operator("operator.add", New.new_name, cli="operator add {name}"),
    operator("operator.list", cli="operator list"),
    operator("operator.rotate", New.operator, cli="operator rotate {name}"),
    operator("operator.revoke", New.operator, cli="operator revoke {name}"),
    operator("tenant.add", New.new_name, cli="tenant add {name}"),
    operator("tenant.list", cli="tenant list"),
    operator("limits.set", sdk="set_limits", cli="limits set notice_depth=1000", notice_depth=1000),
    operator("reset a limit", cli="limits reset notice_depth"),
    operator("limits.get", cli="limits list"),
    ada("broker.whoami"),
    operator("broker.status", cli="status"),
    operator("broker.pulse"),
    operator("broker.traffic"),
    operator("console.invite", New.secrets, cli="console"),
    operator("console.login", New.ticket),
    operator("console.logout", New.session),
    operator("audit.read", cli="audit tail"),
    operator("audit.checkpoints", cli="audit checkpoint"),
    operator("search the audit", sdk=lambda c, v: _all(c.audit(op="tenant.found")), grows=10),
    operator("explain a message", New.message, cli="explain {message}", grows=10),
    operator("export the audit", New.file, cli="audit export --out {file}", grows=10),
    operator("verify the audit", cli="audit verify", grows=10),
    operator("back up", New.file, cli="backup {file}", grows=10),
    operator("check the deployment", cli="doctor"),
    operator("plan to join a runtime", New.new_name, cli="connect langchain --name {name} --dry-run"),
    operator("complete in a shell", cli="completion bash"),

    Case("start a session", hook="SessionStart", session="session-{n}"),
    Case("take a prompt", New.turn, hook="UserPromptSubmit", prompt="Go on."),
    Case("begin a tool", New.turn, hook="PreToolUse", tool_use_id="second", **_TOOL),
    Case("end a tool", New.turn, hook="PostToolUse", **_TOOL),
    Case("fail in a tool", New.turn, hook="PostToolUseFailure", **_TOOL),
    Case("start a subagent", New.turn, hook="SubagentStart", agent_id="helper"),
    Case("end a subagent", New.turn, hook="SubagentStop", agent_id="helper"),
    Case("end a turn", New.turn, hook="Stop"),
    Case("fail in a turn", New.turn, hook="StopFailure"),
    Case("end a session", New.turn, hook="SessionEnd"),
]
# fmt: on
