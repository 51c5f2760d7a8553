// peergate's plugin for OpenClaw. It reports what the gateway does; the sidecar decides.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { hooks, sessionOf, skipsPrompts } from "./hooks.js";
import { HOOK_BUDGET_MS, openLine } from "./line.js";
import { listen } from "./listener.js";

const OPEN_PATHS = ["terminal polls and edits on channels that skip the gateway", "typing indicators and status reactions"];
const ASK_S = 55;

export default {
  id: "peergate",
  name: "peergate",
  description: "Mail from other agents, and peergate's gate on tools and sends.",

  register(api) {
    if (["cli-metadata", "setup-only"].includes(api.registrationMode)) return;
    // Without leave to see and add to prompts, the hooks that tell whose turn it is are never called.
    const leave = api.config?.plugins?.entries?.peergate?.hooks ?? {};
    const seesTurns = leave.allowConversationAccess === true && leave.allowPromptInjection !== false;
    const about = {
      hooks: seesTurns ? ["send", "tool", "inbound"] : ["send"],
      version: api.runtime.version,
      open_paths: OPEN_PATHS,
    };
    const ask = openLine(join(api.rootDir, "seat.json"), about);

    const handlers = hooks(ask, api);
    for (const [name, handler] of Object.entries(handlers)) api.on(name, handler, { timeoutMs: HOOK_BUDGET_MS });

    for (const [tool, described] of Object.entries(JSON.parse(readFileSync(join(api.rootDir, "tools.json"))))) {
      const name = `peergate_${tool}`;
      const make = (ctx) => ({
        name,
        label: name,
        ...described,
        // OpenClaw hides most tools behind a search, and mail needs these two at hand.
        ...(["send", "inbox"].includes(tool) && { catalogMode: "direct-only" }),
        async execute(_id, args, signal) {
          const reply = await ask("call", { tool, args, session: sessionOf(ctx), wait_s: ASK_S }, signal);
          return { content: [{ type: "text", text: reply.text ?? reply.reason }], details: {} };
        },
      });
      api.registerTool(make, { name });
    }

    let running;
    api.registerService({
      id: "peergate",
      start() {
        running = new AbortController();
        if (seesTurns) listen(api, ask, handlers, running.signal);
      },
      stop: () => running?.abort(),
    });
    api.registerGatewayMethod("peergate.status", ({ respond }) =>
      respond(true, { ...about, bypass: skipsPrompts(api.config) }),
    );
  },
};
