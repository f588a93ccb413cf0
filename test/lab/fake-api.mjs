// The HTTP side of the fake Hetzner, Proxmox and vCenter: it records requests, and fails those that a test names.
import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as pause } from "node:timers/promises";

/** Every fake of this process, so that a test can stop them, or judge all that they exchanged. */
export const fakeApis = [];

/** Thrown by a fake to refuse a request. `reason` is the cloud's own code for it. */
export class Refusal extends Error {
  constructor(status, reason, message = reason, details = undefined) {
    super(message);
    Object.assign(this, { status, reason, details });
  }
}

/** Finds the handler for `METHOD /path` in a table whose keys have a `*` for each variable part. */
export function routeIn(routes, method, path) {
  for (const [operation, run] of Object.entries(routes)) {
    const found = new RegExp(`^${operation.replaceAll("*", "([^/]+)")}$`).exec(`${method} ${path}`);
    if (found) return { operation, run: (request) => run(request, ...found.slice(1).map(decodeURIComponent)) };
  }
  const run = () => {
    throw new Refusal(501, "not_implemented", `The fake has no ${method} ${path}.`);
  };
  return { operation: `${method} ${path}`, run };
}

/**
 * `read(request)` gives its `operation`, its `body` and `run(request)`, which gives the reply: `{status, message,
 * headers, text}`. `refuse(refusal)` gives the reply for a `Refusal`.
 */
export async function startFakeApi({ tls, hosts, read, refuse }) {
  const [hooks, requests, work, started] = [new Set(), [], new Set(), new Set()];

  async function answer(request) {
    let fault;
    for (const hook of [...hooks]) if (!fault) fault = await hook(request);
    if (fault === "drop-request") return undefined;
    const refusal = fault?.status && new Refusal(fault.status, fault.reason, fault.message ?? "Server Error");
    if (refusal && !fault.after) throw refusal;
    const reply = await request.run(request);
    await fault?.holdReply;
    if (refusal) throw refusal;
    return fault === "drop-reply" ? undefined : reply;
  }

  async function serve(incoming, outgoing) {
    const sent = await text(incoming).catch(() => undefined);
    if (sent === undefined) return;
    const { pathname, searchParams } = new URL(incoming.url, "http://fake");
    const { method, headers } = incoming;
    const request = { method, headers, path: pathname, query: Object.fromEntries(searchParams), text: sent };
    requests.push(Object.assign(request, read(request)));
    request.reply = await answer(request).catch((error) => {
      if (error instanceof Refusal) return refuse(error);
      throw error;
    });
    request.status = request.reply?.status ?? "dropped";
    if (!request.reply) return incoming.socket.destroy();
    outgoing.writeHead(request.status, request.reply.message, request.reply.headers).end(request.reply.text);
  }

  const server = (tls ? createTlsServer(tls, serve) : createServer(serve)).listen(0, "127.0.0.1");
  server.keepAliveTimeout = 120_000;
  await once(server, "listening");
  const { port } = server.address();
  let addresses = 0;

  const fake = {
    port,
    origin: `http${tls ? "s" : ""}://127.0.0.1:${port}`,
    requests,
    sent: (operation) => requests.filter((request) => request.operation === operation),
    /** The hook sees each request, may wait, and may give a fault. Gives a function that removes it. */
    onRequest(hook) {
      hooks.add(hook);
      return () => hooks.delete(hook);
    },
    /** A fault is "drop-request", "drop-reply" or `{status, reason, message, after}`; `after` carries it out first. */
    fail(operation, fault, times = 1) {
      let left = times;
      return fake.onRequest((request) => (request.operation === operation && left-- > 0 ? fault : undefined));
    },
    /** Runs `job` after a pause, as the cloud's own background work. */
    later(ms, job) {
      const done = pause(ms).then(job);
      work.add(done);
      done.finally(() => work.delete(done));
    },
    async settle() {
      while (work.size > 0 || requests.some(({ status }) => status === undefined)) await pause(10);
    },
    /** With `hosts`, a real SSH host that admits these keys. Without, an address that leads nowhere. */
    async boot(name, user, authorizedKeys) {
      if (!hosts) return { address: `10.77.${++addresses >> 8}.${addresses & 255}`, stop() {} };
      const { startHost } = await import("./host.mjs");
      const users = { [user]: { authorizedKeys, sudo: user !== "root" } };
      const host = await startHost({ hostname: name.slice(0, 63), users, ...(hosts === true ? {} : hosts) });
      started.add(host);
      return host;
    },
    async stop() {
      server.close();
      server.closeAllConnections();
      await Promise.all(work);
      await Promise.all([...started].map((host) => host.stop()));
    },
  };
  fakeApis.push(fake);
  return fake;
}
