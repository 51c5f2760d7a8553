// The frame around every page: login, navigation, and the pulse that keeps things live.

import { agentsPage } from "./agents.js";
import { call, events, hasToken, logIn, logOut, post, session } from "./api.js";
import { auditPage } from "./audit.js";
import { avatar, button, clock, fill, h, icon, relative, toast } from "./dom.js";
import { freezeButton } from "./freeze.js";
import { queuePage } from "./queue.js";
import { scopesPage } from "./scopes.js";
import { trafficPage } from "./traffic.js";
import { conversationsPage, delegationsPage, memoryPage } from "./work.js";

const PAGES = {
  queue: ["Queue", queuePage],
  traffic: ["Traffic", trafficPage],
  agents: ["Agents", agentsPage],
  scopes: ["Scopes", scopesPage],
  conversations: ["Conversations", conversationsPage],
  delegations: ["Delegations", delegationsPage],
  memory: ["Memory", memoryPage],
  audit: ["Audit", auditPage],
};
const PULSE_MS = 1000;

const app = document.getElementById("app");
const main = h("main", { tabindex: -1 });
const waiting = h("span.waiting");
const status = h("span.status", "Connecting");
let visit = new AbortController();
let open = false;

const brand = () => h("span.brand", h("img", { src: "icon.svg", alt: "" }), "peergate");

function leavePage() {
  visit.abort();
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
}

function showLogin(problem) {
  open = false;
  leavePage();
  document.title = "Log in · peergate";
  const how = h("p", "Run this where you operate the broker, and open the link that it prints. Each link works once.");
  const card = h("div.card", brand(), h("h1", "Log in"), problem && h("p.note.wait", problem), how);
  card.append(h("code", "peergate console"));
  fill(app, h("main.login", card));
}

function showFrame() {
  const links = Object.entries(PAGES).map(([name, [title]]) =>
    h("a", { href: `#/${name}` }, icon(name), title, name === "queue" && waiting),
  );
  const tool = (name, label, action) => button(icon(name), action, "quiet", { "aria-label": label, title: label });
  const operator = h("span.operator", avatar(session.name), h("span", h("b", session.name), h("small", session.tenant)));
  const account = h("div.account", operator, tool("theme", "Light or dark", switchTheme), tool("leave", "Log out", logOut));
  const side = h("aside", h("div.top", brand(), status), h("nav", { "aria-label": "Pages" }, links), freezeButton(), account);
  fill(app, h("div.frame", button("Skip to the page", () => main.focus(), "skip"), side, main));
}

function route() {
  const [path, query] = location.hash.slice(2).split("?");
  const name = Object.hasOwn(PAGES, path) ? path : "queue";
  leavePage();
  visit = new AbortController();
  for (const link of app.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
    if (link.ariaCurrent) link.parentNode.scrollLeft = link.offsetLeft - 80;
  }
  // A filter is applied by drawing the page again, which must not cost a keyboard its place.
  const control = main.dataset.page === name && main.contains(document.activeElement) && document.activeElement.ariaLabel;
  main.dataset.page = name;
  fill(main, PAGES[name][1](visit.signal, Object.fromEntries(new URLSearchParams(query))));
  main.scrollTop = 0;
  ([...main.querySelectorAll("select, input")].find((each) => each.ariaLabel === control) ?? main).focus({ preventScroll: true });
  retitle();
}

function retitle() {
  document.title = `${waiting.textContent && `(${waiting.textContent}) `}${PAGES[main.dataset.page][0]} · peergate`;
}

async function pulse() {
  const detail = await call("broker.pulse").catch(() => null);
  if (!open) return;
  status.textContent = detail ? "Live" : "Offline";
  status.dataset.state = status.textContent;
  if (!detail) return;
  clock.skew = Date.parse(detail.now) - Date.now();
  const total = Object.values(detail.waiting).reduce((sum, n) => sum + n, 0);
  waiting.textContent = total ? total.toLocaleString("en") : "";
  retitle();
  for (const time of document.querySelectorAll("time.relative")) {
    const text = relative(time.dateTime);
    if (time.textContent !== text) time.textContent = text;
  }
  events.dispatchEvent(new CustomEvent("pulse", { detail }));
}

function switchTheme() {
  const dark = (document.documentElement.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "")) === "dark";
  localStorage.setItem("peergate.theme", (document.documentElement.dataset.theme = dark ? "light" : "dark"));
}

async function start() {
  const ticket = location.hash.match(/^#login=([\w.-]*)/)?.[1];
  try {
    if (ticket !== undefined) {
      history.replaceState(null, "", "#/queue");
      await logIn(ticket);
    }
    if (!hasToken()) return showLogin();
    Object.assign(session, await post("session"));
  } catch (error) {
    return showLogin(error.message.replace(/ Run `peergate console`.*/, ""));
  }
  open = true;
  showFrame();
  route();
  while (open) {
    await pulse();
    await new Promise((resolve) => setTimeout(resolve, PULSE_MS));
  }
}

const theme = localStorage.getItem("peergate.theme");
if (theme) document.documentElement.dataset.theme = theme;
addEventListener("hashchange", () => (open && !location.hash.startsWith("#login=") ? route() : location.reload()));
// Another tab has logged in or out, perhaps as someone else.
addEventListener("storage", (event) => event.key === "peergate.session" && location.reload());
addEventListener("unhandledrejection", (event) => open && toast(event.reason.message, "bad"));
events.addEventListener("ended", () => showLogin("Your session has ended."));
events.addEventListener("acted", pulse);
start();
