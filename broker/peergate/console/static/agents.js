// Agents, with their presence and inbound modes.

import { call, change, live } from "./api.js";
import { ask, badge, button, empty, field, h, heading, pair, select, table, toast, when, who } from "./dom.js";
import { freezeToggle } from "./freeze.js";

const PAGE = 200;
const MODES = [["", "Default"], ["accept", "Accept"], ["hold", "Hold"], ["refuse", "Refuse"]];
const PRESENCE = { idle: "good", busy: "wait", offline: "off" };

export function agentsPage(signal, { after }) {
  const page = { after, limit: PAGE };
  const load = () => Promise.all([call("agent.list", page), call("roster.list", page), call("inbound.list"), call("freeze.list")]);
  return [heading("Agents", "Who is here, and what reaches each of them."), live(signal, load, draw)];
}

function draw([{ agents, more }, roster, { settings, pairs }, { freezes }]) {
  if (!agents.length) {
    return h("div.card", empty("agents", "No agents yet", "Each agent gets a credential of its own. Add the first:", "peergate agent add ada"));
  }
  const presence = new Map(roster.agents.map((peer) => [peer.name, peer]));
  const layers = new Map(settings.map((each) => [each.agent, each]));
  const frozen = new Set(freezes.filter((each) => each.kind === "agent").map((each) => each.target));
  const fallback = layers.get("*")?.operator?.inbound;
  const rows = agents.map((agent) => row(agent, presence.get(agent.name) ?? { state: "offline" }, layers.get(agent.name) ?? {}, frozen.has(agent.name)));
  return [
    table(["Agent", "Presence", "Permissions", "Inbound", "Unread", ""], rows),
    more && button("Next page", () => (location.hash = `#/agents?after=${agents.at(-1).name}`)),
    h("p.soft", fallback ? `The tenant's default is to ${fallback}.` : "By default, mail between agents of the same permission mode is accepted, and other mail is held."),
    pairs.length > 0 && [h("h2", "Pairs with a setting of their own"), table(["Pair", "Operator's mode", "Agent's own", "Allowed", ""], pairs.slice(0, PAGE).map(pairRow))],
  ];
}

function row(agent, peer, { operator, own, project }, frozen) {
  const { name } = agent;
  async function setMode() {
    const modes = field("Mail to this agent", select({ name: "mode" }, MODES, operator?.inbound ?? ""));
    const form = await ask(`Inbound mode of ${name}`, [modes, h("p.soft", "A pair's own setting comes first, and the agent may tighten this.")], "Save");
    if (!form) return;
    await (form.mode ? change("inbound.set", { agent: name, mode: form.mode }) : change("inbound.clear", { agent: name }));
    toast(`Inbound mode of ${name}: ${form.mode || "default"}.`);
  }
  const about = [peer.role, peer.runtime, agent.host, agent.parent && `for ${agent.parent}`].filter(Boolean).join(" · ");
  const mismatch = agent.reported_mode && agent.reported_mode !== agent.permission_mode;
  return [
    [h("span.chips", who(name), frozen && badge("frozen")), about && h("small.under", about)],
    [h(`span.dot.${PRESENCE[peer.state]}`, peer.state), peer.since && h("small", when(peer.since))],
    [badge(agent.permission_mode), mismatch && h("small", `reports ${agent.reported_mode}`)],
    [
      button([badge(operator?.inbound ?? "default"), "Change"], setMode, "quiet.small.mode", { "aria-label": `Change the inbound mode of ${name}` }),
      own?.inbound && h("small", `tightened to ${own.inbound} by itself`),
      project?.inbound && h("small", `its project asks for ${project.inbound}`),
    ],
    agent.unread.toLocaleString("en"),
    freezeToggle({ agent: name }, frozen),
  ];
}

function pairRow({ agent, sender, operator, own, allowed_until, allowed_by }) {
  const clear = () => change("inbound.clear", { agent, sender }).then(() => toast(`Cleared the setting from ${sender} to ${agent}.`));
  return [
    pair(sender, agent),
    operator && badge(operator),
    own && badge(own),
    allowed_until && [`by ${allowed_by}, ends `, when(allowed_until)],
    button("Clear", clear, "plain.small", { "aria-label": `Clear ${sender} to ${agent}` }),
  ];
}
