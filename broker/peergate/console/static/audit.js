// Searching the audit trail, and one message's timeline.

import { call, events, traceLink } from "./api.js";
import { badge, button, count, empty, facts, fill, h, heading, icon, pair, select, table, when } from "./dom.js";

const PAGE = 50;
const LONGEST_STORY = 500;
const OUTCOMES = ["accepted", "held", "refused", "error", "done", "overwritten"];

export const timelineLink = (fields, label) => h("a", { href: `#/audit?${new URLSearchParams(fields)}` }, label);

export const auditPage = (signal, query) => (query.timeline ? timeline(signal, query) : search(signal, query));

const exactly = (time) =>
  h("time.soft", { datetime: time, title: time }, new Date(time).toLocaleString([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" }));

// The outcome of a denial is "accepted", meaning that it took effect. What became of the hold says more.
const outcomeOf = (record) => (record.op.startsWith("hold.") && record.outcome === "accepted" && record.facts?.state) || record.outcome;
const senderOf = (record) => record.sender ?? record.actor;

function search(signal, { about, agent, op, outcome }) {
  const records = [];
  let [cursor, head] = [undefined, null];
  const results = h("div");
  const progress = h("p.soft", { role: "status" });
  const older = button("Show older", () => load(), "plain", { hidden: true });
  const newer = button("", () => dispatchEvent(new HashChangeEvent("hashchange")), "quiet.small", { hidden: true });

  async function load() {
    const wanted = records.length + PAGE;
    older.hidden = true;
    do {
      const page = await call("audit.read", { about, agent, op, outcome, before: cursor, limit: wanted - records.length });
      if (signal.aborted) return;
      [cursor, head] = [page.cursor, head ?? page.head_seq];
      records.push(...page.records.reverse());
      if (page.records.length) fill(results, table(["Time", "Operation", "Who", "Outcome", "Why", ""], records.map(row)));
      fill(progress, `Searched ${(head - (cursor ?? 1) + 1).toLocaleString("en")} of ${count(head, "record")}…`);
    } while (cursor && records.length < wanted);
    fill(progress, `${count(records.length, "record")} shown, of ${head.toLocaleString("en")} in the trail`);
    older.hidden = !cursor;
    if (!records.length) fill(results, h("div.card", empty("audit", "No record matches", "An id or an operation matches by its start, and an agent by its whole name.")));
  }

  events.addEventListener("pulse", ({ detail }) => {
    newer.hidden = head === null || detail.audit_seq <= head;
    fill(newer, `${(detail.audit_seq - head).toLocaleString("en")} newer · refresh`);
  }, { signal });
  load().catch((error) => fill(results, h("p.note.bad", error.message)));

  const onsubmit = (event) => {
    event.preventDefault();
    const chosen = [...new FormData(form)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value);
    location.hash = `#/audit?${new URLSearchParams(chosen)}`;
  };
  const box = (selector, name, value, label) => h(selector, { name, value, placeholder: label, "aria-label": label, autocapitalize: "none" });
  const form = h("form.filters", { role: "search", onsubmit },
    box("input.wide", "about", about, "Message, hold or proposal id"),
    box("input", "agent", agent, "Agent"),
    box("input", "op", op, "Operation"),
    select({ name: "outcome", "aria-label": "Outcome" }, [["", "Any outcome"], ...OUTCOMES.map((each) => [each, each])], outcome),
    h("button.primary", "Search"),
  );
  const title = heading("Audit", "Every decision and change, newest first. It holds digests, never text.");
  return [title, form, h("div.between.tally", progress, newer), results, older];
}

function row(record) {
  const isMessage = /^(message|conversation\.post)/.test(record.op) || record.facts?.kind === "message";
  const story = isMessage ? record.id && { timeline: record.id, sender: senderOf(record) } : record.ref && { timeline: record.ref };
  return [
    exactly(record.at),
    h("code.op", record.op),
    [pair(senderOf(record), record.to), record.sender && record.sender !== record.actor && h("small", `by ${record.actor}`)],
    badge(outcomeOf(record)),
    record.detail && h("span.soft", record.detail),
    (story || record.trace_id) && h("span.links", story && timelineLink({ ...story, at: record.seq }, "Timeline"), record.trace_id && traceLink(record.trace_id)),
  ];
}

/** With `sender`, the id is a message's. The search runs both ways from the record `at`, and shows what it finds as it goes. */
function timeline(signal, { timeline: id, sender, at }) {
  const found = new Map();
  const [steps, trace, progress] = [h("ol.timeline"), h("span"), h("p.soft", { role: "status" }, "Searching…")];
  const belongs = (record) => (sender ? record.id === id && senderOf(record) === sender : record.ref === id || record.id === id);

  async function scan(direction, from) {
    let cursor = from;
    do {
      const page = await call("audit.read", { about: id, [direction]: cursor, limit: 200 });
      for (const record of page.records.filter(belongs)) found.set(record.seq, record);
      const records = [...found.values()].sort((one, other) => one.seq - other.seq);
      if (page.records.length) fill(steps, records.map(step));
      const traced = records.find((record) => record.trace_id);
      if (page.records.length && traced) fill(trace, traceLink(traced.trace_id));
      cursor = page.cursor;
    } while (cursor && !signal.aborted && found.size < LONGEST_STORY);
  }

  async function conclude() {
    const delivered = [...found.values()].filter((record) => record.inbox_seq && record.to);
    if (!found.size) return fill(progress, "The audit trail has no record of this id.");
    if (found.size >= LONGEST_STORY) return fill(progress, "There may be more steps than these.");
    if (delivered.length !== 1) return fill(progress);
    const [{ to, inbox_seq }] = delivered;
    const { unread } = await call("inbox.check", { agent: to, seqs: [inbox_seq] });
    fill(progress, unread.length ? `It waits unread in the mailbox of ${to}.` : `It has left the mailbox of ${to}.`);
  }

  const searches = at ? [scan("before", Number(at) + 1), scan("after", Number(at))] : [scan("before")];
  Promise.all(searches).then(conclude).catch((error) => fill(progress, error.message));
  const back = h("a.back", { href: "#/audit" }, icon("back"), "Audit");
  return [back, heading("Timeline", [h("code", id), sender && ` from ${sender}`], trace), h("section.card.padded", steps, progress)];
}

function step(record) {
  const extra = Object.entries(record.facts ?? {}).map(([name, value]) => [name.replaceAll("_", " "), typeof value === "string" ? value : JSON.stringify(value)]);
  const mark = badge(outcomeOf(record));
  return h(`li.${mark.classList[1]}`,
    h("div.between", h("span.chips", h("b", record.op), mark, h("span.soft", `by ${record.actor}`)), h("span.chips", exactly(record.at), h("small", "(", when(record.at), ")"))),
    record.detail && h("p", record.detail),
    facts([["to", record.to], ["rule", record.rule && h("code", record.rule)], ["inbox number", record.inbox_seq], ...extra, ["digest", record.digest && h("code", record.digest)], ["record", record.seq]]),
  );
}
