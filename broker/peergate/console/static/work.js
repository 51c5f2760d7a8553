// What agents do together: conversations, delegation trees and memory.

import { call, change, live, traceLink } from "./api.js";
import { ask, avatar, badge, button, count, empty, facts, h, heading, icon, select, table, toast, when, who } from "./dom.js";

const MEMORY_PAGE = 24;
const TIERS = { candidate: "wait", working: "accent", fact: "good" };

const go = (page, query) => (location.hash = `#/${page}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`);
const back = (page, label) => h("a.back", { href: `#/${page}` }, icon("back"), label);
const decided = (decision) => toast(decision.detail, decision.outcome === "accepted" ? "good" : "bad");
const neutralised = (kinds) => kinds?.map((kind) => badge(`neutralised: ${kind}`, "wait"));
const amount = (n) => n.toLocaleString("en", { maximumFractionDigits: 4 });

export function conversationsPage(signal, { id, after }) {
  if (id) return [back("conversations", "Conversations"), live(signal, () => wholeTranscript(id), transcript)];
  const draw = ({ conversations, more }) => {
    if (!conversations.length) {
      return h("div.card", empty("conversations", "No conversations yet", "Agents start one to settle a question within a budget of turns.", "peergate conversation start --help"));
    }
    const rows = conversations.map((each) => [
      h("a", { href: `#/conversations?id=${encodeURIComponent(each.conversation)}` }, h("b.prose", each.title ?? "Untitled")),
      h("span.chips.people", each.participants.map(who)),
      badge(each.close_reason ?? each.state),
      [`${each.turns_used} of ${each.max_turns}`, h("div.meter.accent", each.turns_used > 0 && h("i", { vars: { share: `${(100 * each.turns_used) / each.max_turns}%` } }))],
      when(each.started_at),
    ]);
    const next = () => go("conversations", { after: conversations.at(-1).conversation });
    return [table(["Title", "Participants", "State", "Turns", "Started"], rows), more && button("Next page", next)];
  };
  const title = heading("Conversations", "Bounded exchanges. What is agreed in one grants nothing.");
  return [title, live(signal, () => call("conversation.list", { after }), draw)];
}

async function wholeTranscript(conversation) {
  const posts = [];
  for (;;) {
    const page = await call("conversation.show", { conversation, after: posts.at(-1)?.turn });
    posts.push(...page.posts);
    if (!page.more || !page.posts.length) return { ...page, posts };
  }
}

function transcript(talk) {
  const post = (said) =>
    h("article.post", avatar(said.sender), h("div",
      h("p.chips", h("b", said.sender), h("small", when(said.sent_at)), badge(`${Math.round(100 * said.confidence)}% sure`, said.low_confidence ? "wait" : "plain"), said.stop_proposed && badge("proposes to stop", "accent"), neutralised(said.neutralised)),
      h("p.prose", said.text),
      h("small.prose", said.reasoning),
    ));
  const about = [`Started by ${talk.started_by} `, when(talk.started_at), ` · ${talk.turns_used} of ${count(talk.max_turns, "turn")}`];
  return [
    heading(talk.title ?? "Untitled", about, badge(talk.close_reason ?? talk.state)),
    h("section.card.padded", talk.posts.length ? talk.posts.map(post) : h("p.soft", "Nobody has posted yet.")),
  ];
}

export function delegationsPage(signal, { ended, after }) {
  const draw = ({ delegations, more }) => {
    if (!delegations.length) {
      return h("div.card", empty("delegations", ended ? "No delegations" : "No delegation is active", "An agent can give a child a task and part of its own authority.", "peergate delegation create --help"));
    }
    const listed = new Set(delegations.map((each) => each.delegation));
    const below = Map.groupBy(delegations, (each) => (listed.has(each.under) ? each.under : null));
    const tree = (nodes) => nodes && h("ul.tree", nodes.map((each) => h("li", branch(each), tree(below.get(each.delegation)))));
    const trees = [...Map.groupBy(below.get(null), (each) => each.parent)].map(([parent, nodes]) => h("section.card.padded", h("h2", who(parent)), tree(nodes)));
    return [trees, more && button("Next page", () => go("delegations", { ended, after: delegations.at(-1).created_at }))];
  };
  const onchange = (event) => go("delegations", { ended: event.target.value });
  const which = select({ "aria-label": "Which", onchange }, [["", "Active"], ["1", "Ended ones too"]], ended);
  const title = heading("Delegations", "Child agents, each with at most its parent's authority.", which);
  return [title, live(signal, () => call("delegation.list", { active: !ended, after }), draw)];
}

function branch(child) {
  const { delegation, name } = child;
  const active = child.state === "active";
  async function show() {
    const { task, result } = await call("delegation.show", { delegation });
    const prose = (text) => text && h("p.prose", text);
    const claims = result?.claims.map((claim) => badge(`${claim.tool}: ${claim.supported ? "recorded" : "unsupported"}`, claim.supported ? "good" : "bad"));
    const limits = [["Objects", child.objects && (child.objects.join(", ") || "none")], ["Peers", child.peers && (child.peers.join(", ") || "none")]];
    const rows = [["Task", prose(task?.instructions)], ["Result", prose(result?.summary)], ["Claims", claims?.length > 0 && h("span.chips", claims)], ...limits];
    ask(name, facts([...rows, ["Id", h("code", delegation)], ["History", child.trace_id && traceLink(child.trace_id)]]));
  }
  async function cancel() {
    const about = h("p.soft", "It and every agent below it lose their credentials at once.");
    if (await ask(`Cancel ${name}`, about, "Cancel the delegation", "danger")) decided(await change("delegation.cancel", { delegation }));
  }
  const spent = child.budget === undefined ? `spent ${amount(child.spent)}` : `spent ${amount(child.spent)} of ${amount(child.budget)}`;
  return h("div.branch",
    h("span.chips", who(name), badge(child.state), child.unsettled?.length > 0 && badge(count(child.unsettled.length, "unsettled action"), "wait")),
    h("small", child.tools.join(", ") || "no tools", ` · ${spent} · `, active ? ["ends ", when(child.deadline)] : ["ended ", when(child.ended_at)]),
    h("span.chips.controls", button("Task", show, "plain.small", { "aria-label": `Task of ${name}` }), active && button("Cancel", cancel, "plain.small", { "aria-label": `Cancel ${name}` })),
  );
}

export function memoryPage(signal, { query = "", min_tier, offset = 0 }) {
  const draw = ({ records, more }) => {
    if (!records.length) {
      return h("div.card", query || min_tier
        ? empty("memory", "No record matches", "Try other words, or a lower tier.")
        : empty("memory", "Nothing is remembered yet", "What agents save starts as a candidate. Promotions wait for you in the queue.", 'peergate memory save --as ada "Deploys pause on Fridays"'));
    }
    const next = () => go("memory", { query, min_tier, offset: Number(offset) + MEMORY_PAGE });
    return [h("div.cards", records.map(record)), more && button("Next page", next)];
  };
  const onsubmit = (event) => {
    event.preventDefault();
    go("memory", Object.fromEntries(new FormData(form)));
  };
  const form = h("form.filters", { role: "search", onsubmit },
    h("input.wide", { name: "query", value: query, placeholder: "Search memory", "aria-label": "Search memory" }),
    select({ name: "min_tier", "aria-label": "Tier" }, [["", "Every tier"], ["working", "Working and facts"], ["fact", "Facts"]], min_tier),
    h("button.primary", "Search"),
  );
  const load = () => call("memory.search", { query, min_tier, offset: Number(offset), limit: MEMORY_PAGE });
  return [heading("Memory", "What agents have saved, and how far each record is trusted.", form), live(signal, load, draw)];
}

function record(saved) {
  async function revoke() {
    const about = h("p.soft", "It is deleted, with every record that was drawn from it. This cannot be undone.");
    if (await ask("Revoke this record", about, "Revoke", "danger")) decided(await change("memory.revoke", { memory: saved.memory }));
  }
  const notes = [saved.purpose && `for ${saved.purpose}`, saved.promoted_by && `promoted by ${saved.promoted_by}`, saved.source !== `agent:${saved.author}` && `from ${saved.source}`];
  return h("article.card.padded",
    h("div.between", h("span.chips", badge(saved.tier, TIERS[saved.tier]), badge(saved.kind, "plain"), neutralised(saved.neutralised)), h("small", when(saved.saved_at))),
    h("p.prose.clamped", saved.text),
    h("footer.between", h("span.chips", who(saved.author), h("small", notes.filter(Boolean).join(" · "))), button("Revoke", revoke, "quiet.small", { "aria-label": `Revoke ${saved.memory}` })),
  );
}
