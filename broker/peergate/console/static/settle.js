// Releasing, denying and allowing, for one hold or many. Each resolves to a list of {hold, state}.

import { change } from "./api.js";
import { ask, count, field, h, pair, select, toast } from "./dom.js";

const DURATIONS = [["900", "15 minutes"], ["3600", "1 hour"], ["28800", "8 hours"], ["86400", "1 day"]];
const PAIRS_SHOWN = 6;
// A request is decided whole, and its tenant waits meanwhile.
const A_REQUEST = 100;

async function settle(operation, holds, state, more) {
  const results = [];
  for (let start = 0; start < holds.length; start += A_REQUEST) {
    const some = holds.slice(start, start + A_REQUEST).map((each) => each.hold);
    results.push(...(await change(operation, { holds: some, ...more })).results);
  }
  const stopped = results.filter((result) => result.outcome !== "accepted");
  const done = results.length - stopped.length;
  if (done) toast(`${count(done, "hold")} ${state}.${state === "released" ? " Nothing was approved." : ""}`);
  if (stopped.length) toast(`${count(stopped.length, "hold")} not ${state}. ${stopped[0].detail}`, "bad");
  return results;
}

export async function release(holds) {
  const releasable = holds.filter((each) => each.kind !== "proposal");
  if (releasable.length < holds.length) {
    toast(`Left ${count(holds.length - releasable.length, "proposal")} waiting: each is approved on its own.`, "wait");
  }
  return releasable.length ? settle("hold.release", releasable, "released") : [];
}

export async function deny(holds) {
  const reason = field("Reason", h("input", { name: "note", maxlength: 1000, autocomplete: "off", placeholder: "Optional" }));
  const about = h("p.soft", "Nothing is delivered or carried out. The sender is told, with your reason.");
  const form = await ask(`Deny ${count(holds.length, "hold")}`, [about, reason], "Deny", "danger");
  return form ? settle("hold.deny", holds, "denied", { note: form.note.trim() || undefined }) : [];
}

export async function allow(holds) {
  const messages = holds.filter((each) => each.kind === "message");
  const pairs = [...new Map(messages.map((each) => [`${each.sender} ${each.to}`, each])).values()];
  if (!pairs.length) {
    toast("Only the sender and recipient of a message can be allowed.", "wait");
    return [];
  }
  const body = [
    h("p.soft", "Releases all that is held from the sender to the recipient, and holds nothing more for a time. It approves nothing."),
    pairs.slice(0, PAIRS_SHOWN).map((each) => pair(each.sender, each.to)),
    pairs.length > PAIRS_SHOWN && h("p", `and ${pairs.length - PAIRS_SHOWN} more`),
    field("For", select({ name: "for_s" }, DURATIONS, "3600")),
  ];
  const form = await ask(`Allow ${count(pairs.length, "pair")}`, body, "Allow");
  if (!form) return [];
  let [released, left] = [0, 0];
  const results = [];
  for (const { sender, to } of pairs) {
    const reply = await change("inbound.allow", { agent: to, sender, for_s: Number(form.for_s) });
    [released, left] = [released + reply.released, left + reply.still_held];
    const theirs = messages.filter((each) => each.sender === sender && each.to === to);
    if (!reply.still_held) results.push(...theirs.map(({ hold }) => ({ hold, state: "settled" })));
  }
  toast(`Allowed. ${count(released, "hold")} released${left ? `, ${left} still held` : ""}.`, left ? "wait" : "good");
  return results;
}
