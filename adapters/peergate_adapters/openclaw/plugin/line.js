// How the plugin asks its sidecar: one line of JSON each way, over a Unix socket.

import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { connect } from "node:net";

const PATIENCE_MS = 6_000;
const RESCUE_MS = 20_000;

// OpenClaw lets a message go when a hook outlasts its budget, so hooks ask for more than `ask` can take.
export const HOOK_BUDGET_MS = PATIENCE_MS + RESCUE_MS + 10_000;

async function exchange(path, text, waitMs, signal) {
  const socket = connect({ path, signal }, () => socket.write(`${text}\n`));
  socket.setTimeout(PATIENCE_MS + waitMs, () => socket.destroy(Object.assign(new Error("no answer"), { hung: true })));
  const reply = Buffer.concat(await socket.toArray());
  if (!reply.length) throw new Error("the sidecar hung up");
  return reply;
}

// A new process starts the sidecar, or answers in its place by the rules for an outage.
function rescue([program, ...args], text, waitMs, signal) {
  const { promise, resolve, reject } = Promise.withResolvers();
  const options = { timeout: RESCUE_MS + waitMs, killSignal: "SIGKILL", maxBuffer: 1 << 26, signal };
  const child = execFile(program, args, options, (error, stdout) => (error ? reject(error) : resolve(stdout)));
  child.stdin.on("error", reject).end(text);
  return promise;
}

// The function that this returns never throws. Whatever goes wrong, the reply's verdict is "deny".
export function openLine(seatFile, about) {
  return async function ask(op, fields, signal) {
    try {
      const seat = JSON.parse(readFileSync(seatFile, "utf8"));
      const text = JSON.stringify({ op, about, id: randomBytes(12).toString("hex"), ...fields });
      const waitMs = (fields.wait_s ?? 0) * 1000;
      const reply = await exchange(seat.socket, text, waitMs, signal).catch((error) => {
        signal?.throwIfAborted();
        return rescue([...seat.command, error.hung ? "offline" : "start", seatFile], text, waitMs, signal);
      });
      return JSON.parse(reply);
    } catch (error) {
      return { verdict: "deny", failed: true, reason: `peergate's sidecar cannot be reached: ${error.message}` };
    }
  };
}
