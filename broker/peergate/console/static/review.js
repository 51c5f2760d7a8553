// One hold in full, with what can be done about it.

import { call, change, traceLink } from "./api.js";
import { timelineLink } from "./audit.js";
import { MOST_MARKS, ask, avatar, badge, button, count, facts, fill, h, icon, pair, toast, when } from "./dom.js";
import { allow, deny, release } from "./settle.js";

export const KINDS = { message: "Message", send: "Send", proposal: "Proposal" };

const PROMOTE = "memory.promote";

/** A proposal's preview is its tool and the start of its arguments as JSON, of which a row has room for one. */
export function gist({ kind, preview }) {
  if (kind !== "proposal") return { label: KINDS[kind] ?? kind, text: preview };
  const [tool] = preview.split(" ", 1);
  const value = preview.match(tool === PROMOTE ? /"text":"((?:\\.|[^"\\])*)/ : /^\S+ \{"\w+":"((?:\\.|[^"\\])*)(?:"\})?$/)?.[1];
  if (tool === PROMOTE) return { label: "Promotion", text: value ?? preview };
  return { label: KINDS.proposal, text: value ? `${tool}: ${value}` : preview };
}

// A second click or key press meant for the last hold must not land on this one.
const ARM_AFTER_MS = 350;
const RELEASING = {
  message: ({ to }) => `Releasing lets ${to} read this. It approves nothing that the message asks for.`,
  send: ({ sender }) => `Releasing lets ${sender} post this exact text once. It approves nothing else.`,
};

const part = (title, ...body) => h("section", h("h3", title), body);
const quote = (text) => h("div.quote.prose", text);
const bullets = (title, items) => items?.length > 0 && part(title, h("ul.plain-list", items.map((item) => h("li", h("div.prose", item)))));
const note = (tone, ...text) => h(`p.note.${tone}`, icon("info"), h("span", text));

export function review(hold, { settled, close }) {
  const waiting = hold.state === "held";
  const [actions, body] = [h("div.actions"), h("div.scroll", { tabindex: 0 })];
  const kind = badge(gist(hold).label, "accent");
  const back = button(icon("back"), close, "quiet.close", { "aria-label": "Back to the queue" });
  let armed = false;

  const action = (label, key, style, act) =>
    button([label, h("kbd", { "aria-hidden": "true" }, key.toUpperCase())], async () => {
      if (!armed) return;
      armed = false;
      settled(await act([hold]).finally(() => (armed = true)));
    }, style, { "data-key": key, disabled: true });

  async function load() {
    const [shown, detail] = await Promise.all([
      call("hold.show", { hold: hold.hold }),
      hold.kind === "proposal" && call("proposal.show", { proposal: hold.hold }),
    ]);
    const now = shown.hold;
    if (now.state === "held") {
      fill(actions,
        detail ? action("Approve", "a", "primary", () => approve(detail)) : action("Release", "r", "primary", release),
        action("Deny", "d", "plain", deny),
        hold.kind === "message" && action("Allow pair", "p", "plain", allow),
      );
    } else {
      fill(actions, badge(detail?.proposal?.state ?? now.state), h("span.soft", `by ${now.settled_by}, `, when(now.settled_at), now.note && `: ${now.note}`));
    }
    fill(body,
      now.state === "held" && RELEASING[hold.kind] && note("accent", RELEASING[hold.kind](hold)),
      detail ? proposal(detail) : shown.body ? message(shown.body) : part("Start of the text", quote(hold.preview)),
      part("The hold", origin(now)),
    );
    setTimeout(() => {
      armed = waiting;
      for (const each of actions.querySelectorAll("button")) each.disabled = !waiting;
    }, ARM_AFTER_MS);
  }

  load().catch((error) => fill(body, note("bad", error.message)));
  return [h("header", h("h2", back, avatar(hold.sender), pair(hold.sender, hold.to), kind), actions), body];
}

function origin(hold) {
  const story = hold.kind === "message" ? { timeline: hold.id, sender: hold.sender } : { timeline: hold.hold };
  return facts([
    ["Why", [hold.detail, " ", h("code.soft", hold.rule)]],
    ["Held", when(hold.held_at)],
    ["Expires", hold.state === "held" && when(hold.expires_at)],
    ["Acting for", hold.root],
    ["Hold id", h("code", hold.hold)],
    ["History", h("span.links", timelineLink(story, "Timeline"), hold.traceparent && traceLink(hold.traceparent.slice(3, 35)))],
  ]);
}

function message(body) {
  const [first, ...rest] = body.pieces ?? [body.text];
  if (rest.length > MOST_MARKS) rest.push(rest.splice(MOST_MARKS).join("\\"));
  const marked = rest.map((piece) => {
    const [word] = piece.match(/^\S{0,40}/u);
    return [h("mark", { title: "Arrives as plain text, with this backslash" }, `\\${word}`), piece.slice(word.length)];
  });
  const kinds = body.neutralised ?? [];
  return [
    part("Text",
      first || rest.length ? quote([first, marked]) : h("p.soft", "No text was given."),
      kinds.length > 0 && h("p.chips", h("small", "Arrives neutralised:"), kinds.map((kind) => badge(kind, "wait"))),
    ),
    body.reasoning && part("Reasoning", quote(body.reasoning)),
    bullets("Requested actions, not approved by a release", body.requested_actions),
    bullets("Evidence", body.evidence),
    body.data && part("Data", h("pre.quote.prose", body.data)),
    (body.scope || body.in_reply_to || body.title || body.to?.startsWith("#")) &&
      facts([["Scope", body.scope], ["Key", body.key], ["Topic", body.to?.startsWith("#") && body.to], ["Conversation", body.title], ["In reply to", body.in_reply_to]]),
  ];
}

const approving = ({ tool, executor }) =>
  tool === PROMOTE ? "Approving gives exactly this text the tier shown, for every agent that may recall it." : `Approving lets ${executor} run exactly this action, once.`;

const denial = ({ agent, by, rule }) => `This action was denied to ${agent} by ${by ?? `the rule ${rule}`}.`;

const exactAction = (action) =>
  h("div.quote.action", h("code", h("b", action.tool)), facts([...action.args, ["(folder)", action.cwd]].map(([name, value]) => [name, value !== undefined && h("pre.prose", value)])));

function proposal({ proposal: row, text, verifications }) {
  const risk = badge(`${row.risk} risk`, { low: "good", medium: "wait" }[row.risk] ?? "bad");
  const checked = ({ verifier, supports, method, note: remark, sources = [] }) =>
    [h("b", verifier), " ", badge(supports ? "supports" : "refutes", supports ? "good" : "bad"), " ", [method, remark, ...sources].filter(Boolean).join(" · ")];
  return [
    row.state === "pending" && note("wait", approving(row)),
    row.denials?.map((each) => note("bad", denial(each))),
    text && [
      part(row.tool === PROMOTE ? "Memory promotion" : "Exact action",
        exactAction(text.action),
        h("p.chips", risk, row.classes.map((name) => badge(name, "plain")), badge(row.durability, "plain")),
        h("details", h("summary", "As JSON"), h("pre.quote.prose", text.action.json)),
      ),
      part("Claim", h("p.prose", text.claim)),
      text.interpretation && part("Interpretation", h("p.prose", text.interpretation)),
      bullets("Evidence", text.evidence),
      bullets("Risks", text.risks),
    ],
    part("Provenance", facts([
      ["Proposed by", row.proposer],
      ["Through", row.origin !== "proposal" && row.origin],
      ["Asked for by", row.askers?.join(", ")],
      ["Also heard", row.influences?.join(", ")],
      ["Messages", text?.sources?.length && h("span.chips", text.sources.map(({ sender, id }) => timelineLink({ timeline: id, sender }, `${id} from ${sender}`)))],
      ["Verified", `${count(row.verified, "independent check")}${row.verifications_needed ? ` of ${row.verifications_needed} needed` : ""}${row.refuted ? `, ${row.refuted} against` : ""}`],
    ])),
    bullets("Verifications", verifications.map(checked)),
  ];
}

async function approve({ proposal: row, text }) {
  const overrule = h("input", { type: "checkbox", name: "despite", required: true });
  const body = [
    h("p.soft", approving(row)),
    exactAction(text.action),
    row.denials?.length > 0 && [note("bad", row.denials.map(denial).join(" ")), h("label.check", overrule, "Approve it despite that")],
  ];
  const form = await ask("Approve this action", body, "Approve");
  if (!form) return [];
  const decision = await change("proposal.approve", { proposal: row.proposal, despite_denial: "despite" in form });
  const approved = decision.outcome === "accepted";
  toast(approved ? decision.detail : `Not approved. ${decision.detail}`, approved ? "good" : "bad");
  return approved ? [{ hold: row.proposal, state: "approved" }] : [];
}
