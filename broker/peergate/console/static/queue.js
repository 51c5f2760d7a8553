// The queue. New rows join at the end and settled ones keep their place, so no row moves under the pointer.

import { call, events } from "./api.js";
import { avatar, badge, button, count, empty, fill, h, heading, pair, select, when } from "./dom.js";
import { KINDS, gist, review } from "./review.js";
import { allow, deny, release } from "./settle.js";

const PAGE = 100;
const MOST = 1000;
const TIDY_AFTER_MS = 8000;

export function queuePage(signal, query) {
  const rows = new Map();
  const filter = { kind: query.kind, sender: query.sender, to: query.to };
  let [limit, total, version, current, turn, touched] = [PAGE, 0, null, null, 0, Date.now()];

  const all = h("input", { type: "checkbox", "aria-label": "Select all", onchange: () => tickAll(all.checked) });
  const bar = h("div.bulk");
  const list = h("ul.rows", { "aria-label": "Holds" });
  const more = button("Show more", () => sync((limit = Math.min(limit + 2 * PAGE, MOST))), "plain.more", { hidden: true });
  const pane = h("section.card.review", { "aria-label": "Review" });
  const nothing = h("div.card", { hidden: true });
  const desk = h("div.desk", { hidden: true }, h("section.card.list", h("div.bar", h("label.tick", all), bar), h("div.scroll", list, more)), pane);

  const pending = () => [...rows.values()].filter((row) => row.hold.state === "held");
  const ticked = () => pending().filter((row) => row.box.checked);

  async function sync() {
    const mine = ++turn;
    const page = await call("hold.list", { ...filter, limit });
    if (mine !== turn) return;
    const listed = new Set(page.holds.map((hold) => hold.hold));
    for (const row of pending()) if (!listed.has(row.hold.hold)) mark(row.hold.hold, "settled");
    for (const hold of page.holds) if (!rows.has(hold.hold)) add(hold);
    total = page.total;
    more.hidden = !page.more || limit === MOST;
    if (!current && rows.size) show(rows.get(query.hold) ?? pending()[0]);
    redraw();
  }

  function add(hold) {
    const box = h("input", { type: "checkbox", "aria-label": `Select ${hold.sender} to ${hold.to}`, onchange: redraw });
    const { label, text } = gist(hold);
    const state = h("span.state", hold.kind !== "message" && badge(label, "accent"));
    const top = h("span.line", pair(hold.sender, hold.to), when(hold.held_at));
    const why = h("span.line.why", h("span", hold.reason.replaceAll("_", " "), " · expires ", when(hold.expires_at)), state);
    const opener = button([avatar(hold.sender), h("span.lines", top, h("span.preview", text), why)], () => show(row, true), "row");
    const row = { hold, box, state, opener, node: h("li", h("label.tick", box), opener) };
    rows.set(hold.hold, row);
    list.append(row.node);
  }

  function mark(id, state) {
    const row = rows.get(id);
    if (!row || state === "held" || row.hold.state === state) return;
    row.hold = { ...row.hold, state };
    Object.assign(row.box, { checked: false, disabled: true });
    row.node.classList.add("settled");
    fill(row.state, badge(state));
    if (row === current) show(row);
  }

  function settled(results) {
    for (const { hold, state } of results) mark(hold, state ?? "settled");
    if (current?.hold.state !== "held" && results.some(({ hold }) => hold === current?.hold.hold)) {
      const next = pending().find((row) => row.hold.held_at > current.hold.held_at) ?? pending()[0];
      if (next) show(next);
      else desk.classList.remove("open");
      current.opener.focus({ preventScroll: list.matches(":hover") });
    }
    redraw();
  }

  function show(row, chosen = false) {
    if (current) current.opener.ariaCurrent = null;
    current = row;
    if (!row) return fill(pane);
    row.opener.ariaCurrent = "true";
    if (chosen) desk.classList.add("open");
    fill(pane, review(row.hold, { settled, close }));
  }

  function close() {
    desk.classList.remove("open");
    current?.opener.focus({ preventScroll: true });
  }

  function step(by) {
    const order = [...rows.values()];
    const row = order[order.indexOf(current) + by];
    if (!row) return;
    show(row);
    row.opener.focus();
  }

  function tickAll(on) {
    for (const row of pending()) row.box.checked = on;
    redraw();
  }

  function tidy() {
    for (const [id, row] of rows) if (row.hold.state !== "held" && rows.delete(id)) row.node.remove();
    if (current && !rows.has(current.hold.hold)) show(pending()[0]);
    redraw();
  }

  const each = (action) => async () => settled(await action(ticked().map((row) => row.hold)));
  const summary = h("span.summary");
  const clear = button("Clear settled", tidy, "quiet.small");
  const actions = [
    button("Release", each(release), "primary.small", { "data-key": "r", "aria-label": "Release selected" }),
    button("Deny", each(deny), "plain.small", { "data-key": "d", "aria-label": "Deny selected" }),
    button("Allow pairs", each(allow), "plain.small", { "data-key": "p" }),
  ];
  fill(bar, summary, clear, actions);

  function redraw() {
    const [chosen, shown] = [ticked().length, pending().length];
    Object.assign(all, { checked: chosen > 0 && chosen === shown, indeterminate: chosen > 0 && chosen < shown });
    fill(summary, chosen ? `${chosen} selected` : total > shown ? `Oldest ${shown} of ${count(total, "hold")}` : `${shown} waiting`);
    clear.hidden = chosen > 0 || shown === rows.size;
    for (const action of actions) action.hidden = !chosen;
    [desk.hidden, nothing.hidden] = [!rows.size, rows.size > 0];
  }

  function press(key) {
    const target = (ticked().length ? bar : pane).querySelector(`[data-key=${key}]`);
    if (target?.checkVisibility({ visibilityProperty: true })) target.click();
  }

  function onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog")) return;
    if (event.target.matches("select, input:not([type=checkbox])")) return;
    const moves = { j: 1, k: -1, ...(list.contains(event.target) && { ArrowDown: 1, ArrowUp: -1 }) };
    if (event.key in moves) step(moves[event.key]);
    else if (event.repeat) return;
    else if (event.key === "x") current?.box.click();
    else if (event.key === "Escape" && ticked().length) tickAll(false);
    else if (event.key === "Escape") close();
    else if (/^[rdpa]$/.test(event.key)) press(event.key);
    else return;
    event.preventDefault();
  }

  function onPulse({ detail }) {
    if (detail.queue_version !== version) {
      version = detail.queue_version;
      sync().catch(() => (version = null));
    }
    const idle = Date.now() - touched > TIDY_AFTER_MS && !desk.matches(":hover") && !document.querySelector("dialog");
    if (!clear.hidden && rows.size && (idle || document.hidden)) tidy();
  }

  events.addEventListener("pulse", onPulse, { signal });
  addEventListener("keydown", onKey, { signal });
  for (const type of ["keydown", "pointerdown", "pointermove", "scroll"]) {
    addEventListener(type, () => (touched = Date.now()), { signal, capture: true });
  }
  sync();

  const filtered = Object.values(filter).some(Boolean);
  fill(nothing, filtered
    ? empty("queue", "Nothing like that is waiting", "Clear the filters to see the whole queue.")
    : empty("check", "Nothing is waiting for you", "Held messages, held sends and proposals appear here as they arrive. To try it, hold an agent's mail:", "peergate inbound set bob hold"));
  return [heading("Queue", "What waits for an operator, oldest first.", filters(filter)), desk, nothing];
}

function filters(filter) {
  const apply = (event) => {
    event.preventDefault();
    const chosen = [...new FormData(form)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value);
    location.hash = `#/queue?${new URLSearchParams(chosen)}`;
  };
  const name = (key, label) => h("input", { name: key, value: filter[key], placeholder: label, "aria-label": label, autocapitalize: "none" });
  const kinds = select({ name: "kind", "aria-label": "Kind" }, [["", "Any kind"], ...Object.entries(KINDS)], filter.kind);
  const form = h("form.filters", { onchange: apply, onsubmit: apply }, kinds, name("sender", "From"), name("to", "To"));
  return form;
}
