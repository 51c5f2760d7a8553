// Scopes: who may write where, and how that was last proved.

import { call, live } from "./api.js";
import { badge, button, count, empty, h, heading, table, when, who } from "./dom.js";
import { freezeToggle } from "./freeze.js";

const STATES = { enforce: "good", observe: "wait", frozen: "bad", leased: "accent" };

export function scopesPage(signal, query) {
  const draw = ({ scopes, more }) => {
    if (!scopes.length) {
      const advice = "A protected scope, such as a chat channel, has one writer at a time.";
      return h("div.card", empty("scopes", "No scope is protected", advice, "peergate scope protect slack:C042 --owner ada"));
    }
    const next = () => (location.hash = `#/scopes?${new URLSearchParams({ after: scopes.at(-1).scope })}`);
    return [table(["Scope", "State", "Owner", "Lease", "Last proof", ""], scopes.map(row)), more && button("Next page", next)];
  };
  return [
    heading("Scopes", "Shared places with one writer at a time."),
    live(signal, () => call("scope.list", { after: query.after, limit: 200 }), draw),
  ];
}

function row({ scope, state, others, policy, lease, freeze, proof, uncertain }) {
  const inherited = freeze && (freeze.kind !== "scope" || freeze.target !== scope);
  return [
    [h("code", scope), h("small", others)],
    h("span.chips", badge(state, STATES[state]), uncertain > 0 && badge(count(uncertain, "uncertain send"), "wait")),
    policy?.owner ? [who(policy.owner), policy.owner_revoked && h("small", "revoked")] : h("span.soft", "First claimant"),
    lease ? [h("b", lease.holder), h("small", lease.offered ? "offered, ends " : "ends ", when(lease.expires_at))] : h("span.soft", "Free"),
    proof
      ? [proof.outdated ? badge("outdated", "wait") : badge(proof.passed ? "passed" : "failed"), h("small", when(proof.at), ` by ${proof.by}`)]
      : h("span.soft", { title: "Run peergate verify" }, "Never"),
    !inherited && freezeToggle({ scope }, Boolean(freeze)),
  ];
}
