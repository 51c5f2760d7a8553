// The session, calls to the broker, and keeping a page current.

import { fill, h } from "./dom.js";

const TOKEN = "peergate.session";
const REFRESH_MS = 2000;
const RETRY_MS = 8000;

/** Fires `pulse` with each answer of `broker.pulse`, `acted` after a change, and `ended` when the session is over. */
export const events = new EventTarget();
export const session = {};

export async function post(path, body = {}, token = localStorage.getItem(TOKEN)) {
  const options = { method: "POST", headers: { authorization: `Bearer ${token}` }, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("The broker cannot be reached.");
  });
  const reply = await response.json().catch(() => ({ error: { message: `the console answered ${response.status}` } }));
  if (response.ok) return reply;
  if (response.status === 401 && token === localStorage.getItem(TOKEN)) {
    localStorage.removeItem(TOKEN);
    events.dispatchEvent(new Event("ended"));
  }
  const { message, hint } = reply.error;
  throw new Error(`${message[0].toUpperCase()}${message.slice(1)}. ${hint ?? ""}`.trim());
}

export const call = (operation, body) => post(`call/${operation}`, body);

export const change = (operation, body) => call(operation, body).finally(() => events.dispatchEvent(new Event("acted")));

export const hasToken = () => localStorage.getItem(TOKEN) !== null;

export async function logIn(ticket) {
  localStorage.setItem(TOKEN, (await post("login", {}, ticket)).token);
}

export async function logOut() {
  await post("logout");
  localStorage.removeItem(TOKEN);
  location.reload();
}

export function traceLink(traceId) {
  const properties = { href: session.trace_url.replace("{trace_id}", traceId), target: "_blank", rel: "noreferrer" };
  return /^[0-9a-f]{32}$/.test(traceId) && h("a", properties, "Trace ↗");
}

/** An element that shows `draw(await load())`, and draws again when that changes, though never under someone's hand. */
export function live(signal, load, draw) {
  const root = h("div.live", { "aria-busy": "true" });
  let [shown, loadedAt, turn, loading] = ["", 0, 0, false];
  const inUse = () =>
    root.querySelector("tr:hover :is(a, button), :is(a, button):hover") ||
    (!getSelection().isCollapsed && root.contains(getSelection().anchorNode));

  async function refresh(forced) {
    if (!forced && (loading || document.hidden || Date.now() - loadedAt < REFRESH_MS)) return;
    const mine = ++turn;
    loading = true;
    const data = await load().catch((error) => error);
    if (mine !== turn) return;
    [loading, loadedAt] = [false, Date.now()];
    root.removeAttribute("aria-busy");
    if (data instanceof Error) {
      // A failed request is audited, so it is not repeated at once.
      loadedAt += RETRY_MS;
      shown = "";
      fill(root, h("p.note.bad", data.message));
      return;
    }
    const text = JSON.stringify(data);
    if (!forced && (text === shown || inUse())) return;
    const focused = root.contains(document.activeElement) && identity(document.activeElement);
    shown = text;
    fill(root, draw(data));
    if (focused) [...root.querySelectorAll("a, button")].find((each) => identity(each) === focused)?.focus();
  }

  events.addEventListener("pulse", () => refresh(false), { signal });
  events.addEventListener("acted", () => refresh(true), { signal });
  refresh(true);
  return Object.assign(root, { refresh: () => refresh(true) });
}

const identity = (node) => node.getAttribute("aria-label") ?? node.getAttribute("href") ?? node.textContent;
