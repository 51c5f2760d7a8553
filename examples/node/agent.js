// An agent with the official Node client and nothing of peergate's: it sends one message and prints the first that it gets.
//
//   npm install
//   node agent.js nats://127.0.0.1:4222 bob.creds main bob ada "Rebasing now."

import { readFileSync } from "node:fs";
import { connect, credsAuthenticator } from "@nats-io/transport-node";

const [url, creds, tenant, name, to, text] = process.argv.slice(2);

await using nc = await connect({
  servers: url,
  authenticator: credsAuthenticator(readFileSync(creds)),
  inboxPrefix: `peergate.reply.${tenant}.${name}`,
});

async function call(operation, request) {
  const subject = `peergate.call.${tenant}.${name}.${operation}`;
  const answer = (await nc.request(subject, JSON.stringify(request), { timeout: 10_000 })).json();
  if (answer.error) throw new Error(answer.error.message);
  return answer;
}

// Subscribe first and read the mailbox second, so that nothing falls between the two.
const live = nc.subscribe(`peergate.inbox.${tenant}.${name}.direct`);
const { messages: waiting } = await call("inbox.read", { limit: 1 });

// With an id, the same request can be sent again safely if no receipt comes.
const receipt = await call("message.send", { id: crypto.randomUUID(), to, text });
console.log(receipt.outcome, receipt.detail);

const envelope = waiting[0] ?? (await live[Symbol.asyncIterator]().next()).value.json();
console.log(envelope.prompt);
await call("inbox.ack", { seqs: [envelope.seq] });
