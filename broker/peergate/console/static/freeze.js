// Freezing the tenant, an agent or a scope.

import { call, change, events } from "./api.js";
import { ask, button, field, fill, h, icon, toast } from "./dom.js";

/** `target` is {tenant: true}, {agent} or {scope}. */
export async function switchFreeze(target, frozen) {
  const name = target.agent ?? target.scope ?? "every agent";
  const about = frozen
    ? h("p.soft", "Messages, sends and actions pass the usual rules again.")
    : [
        h("p.soft", "Messages, sends and actions are refused at once, until an operator lifts the freeze. What is held stays held."),
        field("Note for other operators", h("input", { name: "note", maxlength: 500, autocomplete: "off", placeholder: "Optional" })),
      ];
  const verb = frozen ? "Unfreeze" : "Freeze";
  const form = await ask(`${verb} ${name}`, about, verb, frozen ? "primary" : "danger");
  if (!form) return;
  await change(frozen ? "freeze.clear" : "freeze.set", { ...target, note: form.note?.trim() || undefined });
  toast(`${frozen ? "Unfroze" : "Froze"} ${name}.`);
}

export const freezeToggle = (target, frozen) =>
  button(frozen ? "Unfreeze" : "Freeze", () => switchFreeze(target, frozen), "plain.small", {
    "aria-label": `${frozen ? "Unfreeze" : "Freeze"} ${target.agent ?? target.scope}`,
  });

export function freezeButton() {
  let [frozen, seen] = [false, null];
  const node = button([icon("freeze"), "Freeze all"], () => switchFreeze({ tenant: true }, frozen), "freeze");
  events.addEventListener("pulse", async ({ detail }) => {
    if (detail.audit_seq === seen) return;
    const reply = await call("freeze.list").catch(() => null);
    if (!reply) return;
    seen = detail.audit_seq;
    if (frozen === reply.freezes.some((each) => each.kind === "tenant")) return;
    frozen = !frozen;
    node.classList.toggle("danger", frozen);
    fill(node, icon("freeze"), frozen ? "Frozen · lift" : "Freeze all");
  });
  return node;
}
