// Runs in the gateway: waits on the sidecar for mail to wake for, probes to try, and held sends that were released.

import { setTimeout as sleep } from "node:timers/promises";
import { gateActions, liveChannels } from "./actions.js";
import { laneKey, skipsPrompts, withoutImages } from "./hooks.js";

async function deliver(cfg, { platform, chat, thread }, text, accountId) {
  const { sendDurableMessageBatch } = await import("openclaw/plugin-sdk/channel-outbound");
  const to = String(chat);
  return sendDurableMessageBatch({ cfg, channel: platform, to, threadId: thread, accountId, payloads: [{ text }] });
}

async function probe(cfg, chat, handlers) {
  const stopped = {};
  const live = await liveChannels();
  for (const [platform, settings] of Object.entries(cfg.channels ?? {})) {
    if (platform === "defaults" || platform === "modelByChannel" || settings?.enabled === false) continue;
    // Replies, the message tool, cron and `openclaw message send` all end in this delivery.
    const result = await deliver(cfg, { platform, chat }, "probe").catch(() => ({}));
    stopped[`${platform} delivery`] = result.status === "suppressed" && /message_sending/.test(result.reason);
    const channel = live.find(({ id }) => id === platform);
    for (const action of channel && !channel.actions?.handleAction ? [] : ["poll", "edit"]) {
      const attempt = async () => channel.actions.handleAction({ channel: platform, action, cfg, params: { to: chat } });
      stopped[`${platform} ${action}`] = await attempt().then(() => false, (error) => error.gated === true);
    }
  }
  const poll = { toolName: "message", params: { action: "poll", channel: "probe", target: chat } };
  stopped["message tool poll"] = Boolean((await handlers.before_tool_call(poll, { sessionKey: "probe" }))?.block);
  // A receipt holds 32 paths, and any that leaked come first.
  return Object.fromEntries(Object.entries(stopped).sort((a, b) => a[1] - b[1]).slice(0, 32));
}

function defaultAgent(cfg) {
  const agents = cfg.agents?.list ?? Object.entries(cfg.agents?.entries ?? {}).map(([id, rest]) => ({ id, ...rest }));
  return (agents.find((agent) => agent.default) ?? agents[0])?.id ?? "main";
}

// This run is no chat message, so no command is looked for in it. Unlike a hook's context, it stays in the history.
async function wake(api, ask, sessionKey, { session, wake: text }) {
  const { context, empty } = await ask("prompt", { session, text, source: "peer" });
  let run;
  try {
    if (context && !empty) {
      run = await api.runtime.subagent.run({ sessionKey, message: withoutImages(context), deliver: false });
    }
  } finally {
    if (!run) await ask("idle", { session, ok: false });
  }
}

export async function listen(api, ask, handlers, signal) {
  while (!signal.aborted) {
    try {
      const cfg = api.runtime.config?.current?.() ?? api.config;
      for (const channel of await liveChannels()) gateActions(channel, ask);
      const task = await ask("wait", { wait_s: 20, since: performance.timeOrigin / 1000, bypass: skipsPrompts(cfg) }, signal);
      if (task.failed) {
        await sleep(2000);
      } else if (task.probe) {
        await ask("probed", { probe: task.probe, stopped: await probe(cfg, task.probe, handlers) });
      } else if (task.resend) {
        await deliver(cfg, task.resend.place, task.resend.text, task.resend.account ?? undefined);
      } else if (task.wake) {
        await wake(api, ask, laneKey(defaultAgent(cfg), task.session), task);
      }
    } catch (error) {
      api.logger.warn(`peergate: ${error}`);
      await sleep(2000);
    }
  }
}
