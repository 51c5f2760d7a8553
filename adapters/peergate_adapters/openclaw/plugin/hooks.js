// OpenClaw's hooks, each turned into one question for the sidecar.

const LANE = /^agent:[^:]+:peergate:(.+)$/;

export const onlyReads = (action) => /^(read|search|list|reactions|permissions|download|.*-(list|info|get))/.test(action);
export const laneKey = (agent, session) => `agent:${agent}:peergate:${session.replace(/^peer:/, "")}`;

export function sessionOf(ctx) {
  const key = ctx?.sessionKey ?? ctx?.sessionId ?? "";
  const lane = LANE.exec(key);
  return lane ? `peer:${lane[1]}` : key;
}

export function skipsPrompts(config) {
  const exec = config?.tools?.exec ?? {};
  return exec.mode === "full" || (exec.security === "full" && exec.ask === "off");
}

// OpenClaw attaches any local image whose path stands in a prompt. `./x.\png` is as readable, and is no image's path.
export function withoutImages(text) {
  const isLink = (word) => /^https?:\/\/[^"'`(]*$/.test(word) && !/file:/i.test(word);
  const broken = (word) => word.replace(/\.(?=png|jpe?g|gif|webp|bmp|tif|hei[cf]|avif)/gi, ".\\");
  return text.replace(/\S+/g, (word) => (/[\\/~]/.test(word) && !isLink(word) ? broken(word) : word));
}

function sourceOf(ctx) {
  const origin = ctx.inputProvenance?.kind;
  if ((ctx.channel ?? ctx.messageProvider) === "a2a") return "peer";
  if (origin === "inter_session" || ctx.sessionKey?.includes(":subagent:")) return "spawn";
  return ctx.trigger === "user" && origin !== "internal_system" ? "user" : "system";
}

// The message tool's polls, edits and reactions never reach `message_sending`, so they are checked as a tool.
function postsOf({ toolName, params }, ctx) {
  if (toolName !== "message" || params.action === "send" || onlyReads(params.action)) return null;
  const [, platform, chat] = /^agent:[^:]+:([^:]+):(?:[^:]+:)?(?:group|channel|direct):(.+)$/.exec(ctx.sessionKey) ?? [];
  return {
    platform: params.channel ?? ctx.requester?.channel ?? platform ?? "unknown",
    chat: params.target ?? params.to ?? params.chatId ?? params.channelId ?? chat ?? ctx.channelId,
    thread: params.threadId,
  };
}

function jobMadeBy({ toolName, params, result }) {
  if (!["automations", "cron"].includes(toolName) || !["add", "update"].includes(params?.action)) return undefined;
  return result?.details?.id ?? result?.details?.job?.id ?? params.jobId ?? params.id;
}

// Queued reminders join a turn after its prompt is built: in the last message, or for a CLI backend in the prompt.
// Each one's first line has a time too.
function remindersIn({ prompt, messages }) {
  const texts = [prompt, ...(messages?.at(-1)?.details?.fragments ?? []).map((fragment) => fragment?.text)];
  const queued = texts.join("\n").match(/(?<=(?:^|\n)System: )[^\n]+/g) ?? [];
  return queued.flatMap((line) => [line, line.replace(/^\[.*?\] /, "")]).join("\n");
}

// OpenClaw loads a plugin more than once in a process, and a send may end in another copy than it began in.
const shared = (globalThis[Symbol.for("peergate")] ??= { sending: [], workspaces: new Map(), parents: new Map() });
const SUBAGENTS = 1000;

export function hooks(ask, api) {
  return {
    async before_prompt_build(event, ctx) {
      shared.workspaces.set(ctx.agentId, ctx.workspaceDir);
      const origin = ctx.inputProvenance ?? {};
      const { context } = await ask("prompt", {
        session: sessionOf(ctx),
        text: (event.currentUserMessage ?? event.prompt)?.replace(/^\[cron:.*?\] /, ""),
        source: sourceOf(ctx),
        result: /^subagent_/.test(origin.sourceTool),
        job: ctx.jobId ?? origin.jobId,
        turn: ctx.runId,
        bypass: skipsPrompts(api.config),
      });
      return context ? { prependContext: withoutImages(context) } : undefined;
    },

    async before_agent_run(event, ctx) {
      const text = remindersIn(event);
      const reply = text && (await ask("reminded", { session: sessionOf(ctx), text }));
      // Were the run to go on unreported, a sidecar that came back would take it for the user's.
      return !reply || reply.verdict === "go" ? { outcome: "pass" } : { outcome: "block", reason: reply.reason };
    },

    async before_tool_call(event, ctx) {
      const reply = await ask("tool", {
        session: sessionOf(ctx),
        tool: event.toolName,
        args: event.params ?? {},
        call: event.toolCallId ?? "",
        cwd: shared.workspaces.get(ctx.agentId),
        posts: postsOf(event, ctx),
      });
      return reply.verdict === "go" ? undefined : { block: true, blockReason: reply.reason };
    },

    async after_tool_call(event, ctx) {
      await ask("done", { session: sessionOf(ctx), call: event.toolCallId ?? "", ok: !event.error, job: jobMadeBy(event) });
    },

    async agent_end(event, ctx) {
      const session = sessionOf(ctx);
      await ask("idle", { session, turn: ctx.runId, ok: event.success, parent: shared.parents.get(session) });
    },

    // A peer's own session is run as a subagent too, but reports to nobody.
    async subagent_spawned({ childSessionKey: session }, ctx) {
      if (LANE.test(session) || !ctx.requesterSessionKey) return;
      const parent = sessionOf({ sessionKey: ctx.requesterSessionKey });
      shared.parents.set(session, parent);
      if (shared.parents.size > SUBAGENTS) shared.parents.delete(shared.parents.keys().next().value);
      await ask("hello", { session, parent });
    },

    async before_dispatch(event, ctx) {
      if (!ctx.conversationId || event.content?.startsWith("/")) return undefined;
      const place = { platform: ctx.channelId ?? event.channel, chat: ctx.conversationId };
      const reply = await ask("inbound", { place, event: event.messageId, session: sessionOf(ctx) });
      return reply.verdict === "go" || reply.failed ? undefined : { handled: true };
    },

    // OpenClaw sends the message if this throws.
    async message_sending(event, ctx) {
      try {
        const media = event.metadata?.mediaUrls ?? [];
        const reply = await ask("send", {
          place: { platform: ctx.channelId, chat: event.to, thread: event.threadId ?? event.metadata?.threadId },
          text: [event.content, ...media].join("\n"),
          plain: media.length === 0,
          account: ctx.accountId,
        });
        if (reply.verdict !== "go") return { cancel: true, cancelReason: reply.reason };
        if (reply.reservation) {
          shared.sending = [...shared.sending.slice(-999), { ...event, reservation: reply.reservation }];
        }
        return undefined;
      } catch (error) {
        return { cancel: true, cancelReason: `peergate's plugin failed: ${error}` };
      }
    },

    // This shares no id with `message_sending`. A reservation that finds no match becomes uncertain.
    async message_sent(event) {
      const toChat = shared.sending.filter((send) => send.to === event.to);
      const send = toChat.find(({ content }) => content === event.content) ?? (toChat.length === 1 && toChat[0]);
      if (!send) return;
      shared.sending = shared.sending.filter((other) => other !== send);
      const result = event.success ? "sent" : /time/i.test(event.error ?? "") ? "uncertain" : "failed";
      await ask("sent", { reservation: send.reservation, result });
    },
  };
}
