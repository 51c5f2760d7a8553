// Building elements. A string only ever becomes a text node, with its invisible characters spelled out.

const SVG = new Set(["svg", "g", "path", "rect", "circle", "line", "text", "title"]);
const INVISIBLE = /(?:(?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])+/gu;
const EMOJI_JOINT = /(?<=[\p{Extended_Pictographic}\p{Emoji_Modifier}])(?:\ufe0f?\u200d(?=\p{Extended_Pictographic})|\ufe0f)/uy;
const CODES_SHOWN = 4;
/** Past this many marks in one text, the rest are written into it, since elements would take seconds to lay out. */
export const MOST_MARKS = 500;

export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (properties?.constructor !== Object) [properties, children] = [{}, [properties, ...children]];
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "vars") Object.entries(value).forEach(([key, each]) => node.style.setProperty(`--${key}`, each));
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) node.classList.add(...classes);
  return fill(node, children);
}

export function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) node.append(child);
    else if (child || child === 0) reveal(node, String(child));
  }
  return node;
}

function reveal(node, text) {
  let [from, marks, plain] = [0, 0, ""];
  for (const { 0: run, index } of text.matchAll(INVISIBLE)) {
    EMOJI_JOINT.lastIndex = index;
    if (EMOJI_JOINT.exec(text)?.[0] === run) continue;
    const spelled = spell([...run].map((each) => each.codePointAt(0)));
    const mark = { className: "invisible", title: "Invisible characters", textContent: spelled };
    if (++marks > MOST_MARKS) plain += `${text.slice(from, index)}‹${spelled}›`;
    else node.append(text.slice(from, index), Object.assign(document.createElement("span"), mark));
    from = index + run.length;
  }
  node.append(plain + text.slice(from));
}

function spell(codes) {
  // Tag characters mirror ASCII, and models read them.
  const tags = codes.filter((code) => code >= 0xe0020 && code < 0xe007f);
  const rest = codes.filter((code) => code < 0xe0020 || code >= 0xe007f);
  const parts = rest.slice(0, CODES_SHOWN).map((code) => `U+${code.toString(16).toUpperCase().padStart(4, "0")}`);
  if (rest.length > CODES_SHOWN) parts.push(`+${rest.length - CODES_SHOWN} more`);
  if (tags.length) parts.push(`hidden: ${tags.map((code) => String.fromCharCode(code - 0xe0000)).join("")}`);
  return parts.join(" ");
}

const ICONS = {
  queue: "M4 13h4.5l1.5 3h4l1.5-3H20M4 13l2.5-8h11L20 13v6H4z",
  traffic: "M3 13h4l3-8 4 14 3-6h4",
  agents: "M6 8h12a1 1 0 0 1 1 1v9a1 1 0 0 1-1 1H6a1 1 0 0 1-1-1V9a1 1 0 0 1 1-1zM12 8V4M9.5 12.5v2M14.5 12.5v2",
  scopes: "M6 11h12v9H6zM8.5 11V8a3.5 3.5 0 0 1 7 0v3M12 14.5v2",
  conversations: "M4 5h12v9H9l-3 3v-3H4zM19 9h1v9h-2v3l-3-3h-4v-1",
  delegations: "M9.5 4h5v4h-5zM4 16h5v4H4zM15 16h5v4h-5zM12 8v4M6.5 16v-4h11v4",
  memory: "M7 4h10v16l-5-4-5 4z",
  audit: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM15.5 15.5 20 20",
  freeze: "M12 3v18M4.2 7.5l15.6 9M4.2 16.5l15.6-9M10 4l2 2 2-2M10 20l2-2 2 2",
  theme: "M19 14.5A7.5 7.5 0 0 1 9.5 5 7.5 7.5 0 1 0 19 14.5z",
  leave: "M10 5H5v14h5M10 12h10M16.5 8.5 20 12l-3.5 3.5",
  check: "M5 12.5 10 17l9-10",
  arrow: "M5 12h14M14 7l5 5-5 5",
  back: "M14.5 6l-6 6 6 6",
  out: "M9 7h8v8M17 7 7 17",
  info: "M12 3.5a8.5 8.5 0 1 0 0 17 8.5 8.5 0 0 0 0-17zM12 11v5M12 8v.1",
};

export const icon = (name) => h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: ICONS[name] }));

export const hue = (name) => [...name].reduce((sum, letter) => (sum * 131 + letter.charCodeAt(0) * 47) % 359, 7);

export const avatar = (name) =>
  h("span.avatar", { vars: { hue: hue(name) }, "aria-hidden": "true" }, name.match(/\w/)?.[0] ?? "?");

export const who = (name) => h("span.who", avatar(name), h("span", name));

export const pair = (sender, to) =>
  h("span.pair", h("b", sender), to && to !== sender && [icon("arrow"), h("span.spoken", " to "), h("b", to)]);

const TONES = Object.entries({
  good: "accepted accept released approved done idle online live open active verified succeeded passed gated sent",
  wait: "held hold pending busy candidate stale running uncertain bypass",
  bad: "refused refuse denied error failed revoked frozen expired overwritten",
});

export function badge(word, tone = TONES.find(([, words]) => words.split(" ").includes(word))?.[0] ?? "plain") {
  return h(`span.badge.${tone}`, word.replaceAll("_", " "));
}

export const count = (n, one, many = `${one}s`) => `${n.toLocaleString("en")} ${n === 1 ? one : many}`;

export const clock = { skew: 0 };

export function relative(time) {
  const seconds = (Date.now() + clock.skew - Date.parse(time)) / 1000;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "m"]].find(([n]) => Math.abs(seconds) >= n) ?? [1, "s"];
  const amount = Math.floor(Math.abs(seconds) / size);
  return amount === 0 ? "now" : seconds > 0 ? `${amount}${unit} ago` : `in ${amount}${unit}`;
}

export const when = (time) =>
  time && h("time.relative", { datetime: time, title: new Date(time).toLocaleString() }, relative(time));

export const button = (label, onclick, kind = "plain", more = {}) =>
  h(`button.${kind}`, { type: "button", onclick, ...more }, label);

export const select = (properties, options, chosen) =>
  h("select", properties, options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));

export const field = (label, control) => h("label.field", h("span", label), control);

export const heading = (title, about, ...tools) =>
  h("header.heading", h("div", h("h1", title), h("p", about)), tools.length > 0 && h("div.tools", tools));

export const empty = (name, title, advice, command) =>
  h("div.empty", h("span.emblem", icon(name)), h("h2", title), h("p", advice), command && h("code", command));

/** Rows of [label, value]. One with no value is left out. */
export const facts = (rows) =>
  h("dl.facts", rows.filter(([, value]) => value || value === 0).map(([label, value]) => [h("dt", label), h("dd", value)]));

/** On a phone each row becomes a card, whose cells carry their column's name. */
export function table(columns, rows) {
  const cell = (value, column) => h("td", { "data-label": columns[column] }, (value || value === 0) && h("div", value));
  const head = h("thead", h("tr", columns.map((name) => h("th", { scope: "col" }, name))));
  return h("div.card.sheet", h("table", head, h("tbody", rows.map((row) => h("tr", row.map(cell))))));
}

export function toast(text, tone = "good") {
  const note = h(`div.toast.${tone}`, text);
  const tray = document.getElementById("toasts");
  tray.replaceChildren(...[...tray.children].slice(-2), note);
  setTimeout(() => note.remove(), tone === "good" ? 3500 : 9000);
}

/** Resolves to the form's fields, or to null if it is dismissed. */
export function ask(title, body, verb, kind = "primary") {
  const dismiss = button(verb ? "Not now" : "Close", () => dialog.close());
  const confirm = verb && h(`button.${kind}`, { value: "yes" }, verb);
  const form = h("form", { method: "dialog" }, h("h2", title), body, h("footer", dismiss, confirm));
  const dialog = h("dialog", { "aria-label": title }, form);
  // Enter confirms from a text field by itself, but not from a list.
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !confirm || !event.target.matches("select")) return;
    event.preventDefault();
    confirm.click();
  });
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      resolve(dialog.returnValue === "yes" ? Object.fromEntries(new FormData(form)) : null);
      dialog.remove();
    }),
  );
}
