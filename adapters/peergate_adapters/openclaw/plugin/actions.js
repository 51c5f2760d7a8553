// Polls, edits and reactions never reach `message_sending`. In the gateway they end in a channel's own `handleAction`,
// and older polls in its `sendPoll`, so those two are wrapped. That is private API, and `peergate verify` tries it.

import { onlyReads } from "./hooks.js";

const ORIGINAL = Symbol.for("peergate.original");

function wrap(owner, name, check) {
  if (!owner?.[name]) return;
  const original = owner[name][ORIGINAL] ?? owner[name];
  owner[name] = async function (request) {
    const reply = await check(request);
    if (reply && reply.verdict !== "go") throw Object.assign(new Error(reply.reason), { gated: true });
    return original.call(this, request);
  };
  owner[name][ORIGINAL] = original;
}

export async function liveChannels() {
  const sdk = await import("openclaw/plugin-sdk/plugin-runtime").catch(() => ({}));
  return sdk.getPluginRuntimeGatewayRequestScope?.()?.pluginRegistry?.channels?.map(({ plugin }) => plugin) ?? [];
}

export function gateActions(channel, ask) {
  const check = (chat, thread) => ask("send", { place: { platform: channel.id, chat, thread }, edit: true });
  wrap(channel.actions, "handleAction", ({ action, params, toolContext }) => {
    const chat = params.to ?? params.target ?? params.chatId ?? params.channelId ?? toolContext?.currentChannelId;
    return onlyReads(action) ? null : check(chat, params.threadId);
  });
  wrap(channel.outbound, "sendPoll", ({ to, threadId }) => check(to, threadId));
}
