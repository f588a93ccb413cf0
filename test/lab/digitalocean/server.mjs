// A stateful fake of DigitalOcean's API. Nothing here depends on the test runner.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { text } from "node:stream/consumers";
import { Limits, throttled } from "./limits.mjs";
import { route } from "./routes.mjs";
import { Account, Refusal } from "./state.mjs";

const DEFAULTS = { bootMs: 20, actionMs: 10, lagMs: 0, throttleEvery: 0, dropletLimit: Infinity, failActions: [] };

function hostStarter(hosts) {
  return async (name, authorizedKeys) => {
    const { startHost } = await import("../host.mjs");
    const own = typeof hosts === "function" ? hosts(name) : {};
    return startHost({ hostname: name.slice(0, 63), users: { root: { authorizedKeys } }, ...own });
  };
}

/** See "A fake DigitalOcean" in ../README.md. */
export async function startDigitalOcean({ hosts, rateLimits, tls, ...given } = {}) {
  const options = { ...DEFAULTS, ...given, startHost: hosts && hostStarter(hosts) };
  const accounts = new Map();
  const hooks = new Set();
  const requests = [];

  function authorize(request) {
    const account = accounts.get(request.token);
    if (!account) throw new Refusal(401, "Unable to authenticate you");
    if (options.throttleEvery > 0 && request.number % options.throttleEvery === 0) throw throttled();
    return [account, account.limits?.admit(request.operation)];
  }

  async function answer(request, run) {
    const [account, headers] = authorize(request);
    let fault;
    for (const hook of [...hooks]) if (!fault) fault = await hook(request);
    if (fault === "drop-request") return undefined;
    if (fault?.status && !fault.after) throw new Refusal(fault.status, fault.message ?? "Refused.", fault.headers);
    const [status, body] = run(account, request);
    const reply = { status, headers, json: body && JSON.stringify(body) };
    await fault?.holdReply;
    if (fault?.after) throw new Refusal(fault.status, fault.message ?? "Server Error", fault.headers);
    return fault === "drop-reply" ? undefined : reply;
  }

  function refused(error) {
    if (!(error instanceof Refusal)) throw error;
    const json = JSON.stringify({ id: error.id, message: error.message, request_id: randomUUID() });
    return { status: error.status, headers: error.headers, json };
  }

  async function serve(incoming, outgoing) {
    const sent = await text(incoming).catch(() => undefined);
    if (sent === undefined) return;
    const url = new URL(incoming.url, fake.url);
    const path = url.pathname.startsWith("/v2/") ? url.pathname.slice(3) : `(outside /v2) ${url.pathname}`;
    const { name, run } = route(incoming.method, path);
    const request = {
      number: requests.length + 1,
      operation: name,
      path,
      url,
      query: Object.fromEntries(url.searchParams),
      body: sent ? JSON.parse(sent) : {},
      token: incoming.headers.authorization?.replace(/^Bearer /, ""),
    };
    requests.push(request);
    const reply = await answer(request, run).catch(refused);
    request.status = reply?.status ?? "dropped";
    if (reply)
      outgoing.writeHead(reply.status, { "content-type": "application/json", ...reply.headers }).end(reply.json);
    else incoming.socket.destroy();
  }

  const server = (tls ? createTlsServer(tls, serve) : createServer(serve)).listen(0, "127.0.0.1");
  server.keepAliveTimeout = 120_000;
  await once(server, "listening");

  const fake = {
    url: `http${tls ? "s" : ""}://127.0.0.1:${server.address().port}/v2`,
    options,
    requests,
    addAccount(token = `dop_v1_${randomUUID().replaceAll("-", "")}`) {
      const provider = { driver: "digitalocean", personal_access_token: token, api_root: fake.url };
      const limits = rateLimits && new Limits(rateLimits);
      function rotateToken() {
        const [account, next] = [accounts.get(token), `dop_v1_${randomUUID().replaceAll("-", "")}`];
        accounts.delete(token);
        accounts.set(next, account);
        token = next;
        return Object.assign(account, { token, provider: { ...provider, personal_access_token: token } }).provider;
      }
      accounts.set(token, Object.assign(new Account(options), { token, provider, limits, rotateToken }));
      return accounts.get(token);
    },
    count: (operation) => requests.filter((request) => request.operation === operation).length,
    onRequest(hook) {
      hooks.add(hook);
      return () => hooks.delete(hook);
    },
    fail(operation, fault, times = 1) {
      let left = times;
      return fake.onRequest((request) => (request.operation === operation && left-- > 0 ? fault : undefined));
    },
    hold(operation, { reply = false } = {}) {
      let release;
      const released = new Promise((resolve) => {
        release = resolve;
      });
      const arrived = new Promise((resolve) => {
        const remove = fake.onRequest((request) => {
          if (request.operation !== operation) return undefined;
          remove();
          setImmediate(resolve, request);
          return reply ? { holdReply: released } : released;
        });
      });
      return { arrived, release: (fault) => release(fault) };
    },
    async stop() {
      server.close();
      server.closeAllConnections();
      await Promise.all([...accounts.values()].map((account) => account.stop()));
    },
  };
  fake.account = fake.addAccount();
  return fake;
}
