// Who talks to whom, and outcomes over time.

import { call, live } from "./api.js";
import { count, empty, h, heading, hue, pair, select, when } from "./dom.js";

const OUTCOMES = { accepted: "good", held: "wait", refused: "bad" };
const WINDOWS = [["15", "Last 15 minutes"], ["60", "Last hour"]];
const NODES = 14;
const PAIRS = 7;

const sum = (rows, pick) => rows.reduce((so, row) => so + pick(row), 0);
const total = (tally) => tally.accepted + tally.held + tally.refused;
const spoken = (tally) => Object.keys(OUTCOMES).map((name) => `${tally[name].toLocaleString("en")} ${name}`).join(", ");
const hour = (time) => new Date(time).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit" });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

export function trafficPage(signal, { minutes = "15" }) {
  const onchange = (event) => (location.hash = `#/traffic?minutes=${event.target.value}`);
  const load = () => Promise.all([call("broker.traffic", { minutes: Number(minutes) }), call("broker.status")]);
  const period = select({ "aria-label": "Period", onchange }, WINDOWS, minutes);
  return [heading("Traffic", "Who talks to whom, and what the gate decides.", period), live(signal, load, draw)];
}

function draw([{ minutes, flows, since }, status]) {
  const tile = (label, value, tone, note) => h("div.card.tile", h(`span.dot.${tone}`, label), h("strong", short(value)), h("small", note));
  const all = sum(minutes, total);
  const tiles = Object.entries(OUTCOMES).map(([name, tone]) => {
    const n = sum(minutes, (minute) => minute[name]);
    return tile(name[0].toUpperCase() + name.slice(1), n, tone, all ? `${n && n < all / 100 ? "under 1" : Math.round((100 * n) / all)}% of messages` : "no messages");
  });
  tiles.push(tile("Waiting now", status.holds, "accent", status.oldest_hold_at ? ["oldest from ", when(status.oldest_hold_at)] : "the queue is empty"));
  const panel = (title, ...body) => h("section.card.padded", h("h2", title), body);
  return [
    h("div.tiles", tiles),
    all
      ? [
          h("div.halves", panel("Who talks to whom", graph(flows)), panel("Busiest pairs", busiest(flows))),
          panel("Messages a minute", bars(minutes), h("small", "Counted since this interceptor took over, ", when(since), ".")),
        ]
      : h("div.card", empty("traffic", "No messages in this period", "They are counted here as agents send them.", 'peergate send --as ada bob "Hello"')),
  ];
}

const stack = (tally, whole) =>
  Object.entries(OUTCOMES).map(([name, tone]) => tally[name] > 0 && h(`i.${tone}`, { vars: { share: `${(100 * tally[name]) / whole}%` } }));

function bars(minutes) {
  const peak = Math.max(...minutes.map(total));
  const step = 2 * 10 ** Math.max(0, Math.floor(Math.log10(peak)) - 1);
  const top = Math.ceil(peak / step) * step;
  const columns = minutes.map((minute) => h("div", { title: `${hour(minute.start)}: ${spoken(minute)}` }, stack(minute, top)));
  const times = [minutes[0], minutes[minutes.length >> 1], minutes.at(-1)].map((minute) => h("small", hour(minute.start)));
  return h(
    "div.chart",
    { role: "img", "aria-label": `At most ${count(peak, "message")} a minute` },
    h("div.scale", [top, top / 2, 0].map((n) => h("small", short(n)))),
    h("div.columns", columns),
    h("div.times", times),
  );
}

const busiest = (flows) =>
  h("ol.flows", flows.slice(0, PAIRS).map((flow) =>
    h("li", { title: spoken(flow) }, h("div.between", pair(flow.sender, flow.to), h("small", short(total(flow)))), h("div.meter", stack(flow, total(flows[0])))),
  ));

function graph(flows) {
  const everyone = new Set(flows.flatMap((flow) => [flow.sender, flow.to]));
  const names = [...everyone].slice(0, NODES).sort();
  const at = new Map(names.map((name, index) => {
    const angle = (2 * Math.PI * index) / names.length + Math.PI;
    return [name, [185 * Math.cos(angle), 125 * Math.sin(angle)]];
  }));
  const edges = flows.filter((flow) => at.has(flow.sender) && at.has(flow.to) && flow.sender !== flow.to).map((flow) => {
    const tone = OUTCOMES[Object.keys(OUTCOMES).reduce((most, name) => (flow[name] > flow[most] ? name : most))];
    const width = 1 + 3 * Math.sqrt(total(flow) / total(flows[0]));
    return h(`g.edge.${tone}`, h("title", `${flow.sender} to ${flow.to}: ${spoken(flow)}`), arrow(at.get(flow.sender), at.get(flow.to), width));
  });
  const nodes = [...at].map(([name, [x, y]]) =>
    h("g.node", { vars: { hue: hue(name) }, transform: `translate(${x} ${y})` },
      h("title", name),
      h("circle", { r: 17 }),
      h("text.initial", { y: 5 }, name[0].toUpperCase()),
      h("text", { y: y < -1 ? -25 : 34 }, name.length > 15 ? `${name.slice(0, 14)}…` : name),
    ),
  );
  const label = `${count(names.length, "agent")} and the messages between them`;
  const note = `Each arrow has the colour of its pair's commonest outcome.${everyone.size > NODES ? ` The busiest ${NODES} agents are shown.` : ""}`;
  return [h("svg.graph", { viewBox: "-250 -170 500 340", role: "img", "aria-label": label }, edges, nodes), h("small", note)];
}

/** A curve that bends to its left, so that the two directions of a pair stay apart. */
function arrow([x1, y1], [x2, y2], width) {
  const bend = [(x1 + x2) / 2 + (y2 - y1) * 0.13, (y1 + y2) / 2 - (x2 - x1) * 0.13];
  const towardsBend = (x, y, by) => {
    const length = Math.hypot(bend[0] - x, bend[1] - y);
    return [x + ((bend[0] - x) * by) / length, y + ((bend[1] - y) * by) / length];
  };
  const end = towardsBend(x2, y2, 29);
  const turn = (Math.atan2(y2 - bend[1], x2 - bend[0]) * 180) / Math.PI;
  return [
    h("path", { d: `M${towardsBend(x1, y1, 21)}Q${bend} ${end}`, "stroke-width": width }),
    h("path.head", { d: "M0-4.5 8 0 0 4.5z", transform: `translate(${end}) rotate(${turn})` }),
  ];
}
