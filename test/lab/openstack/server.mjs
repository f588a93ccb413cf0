// A fake OpenStack on loopback: one project, behind one port. See ../README.md.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as pause } from "node:timers/promises";
import { clientFor } from "./client.mjs";
import { emptyProject, novaError, Refusal, routesOf } from "./routes.mjs";

const UNAUTHORIZED = new Refusal(401, {
  error: { code: 401, message: "The request you have made requires authentication." },
});

export async function startOpenStack({ hosts = false, tls, password = `pw-${randomUUID()}` } = {}) {
  const project = emptyProject({ hosts });
  const [tokens, hooks, pending, requests] = [new Set(), new Set(), new Set(), []];
  function track(work) {
    const tracked = work.finally(() => pending.delete(tracked));
    pending.add(tracked);
    return tracked;
  }

  function logIn({ body: { auth }, reply }) {
    const { password: byPassword, application_credential: credential } = auth.identity;
    const isKnown = credential
      ? !auth.scope &&
        project.credentials.some(({ id, secret }) => id === credential.id && secret === credential.secret)
      : byPassword?.user.name === "demo" &&
        byPassword.user.password === password &&
        auth.scope?.project.name === "demo";
    if (!isKnown) throw UNAUTHORIZED;
    const token = randomUUID();
    tokens.add(token);
    reply.setHeader("x-subject-token", token);
    const paths = {
      identity: "identity/v3",
      compute: "compute/v2.1",
      network: "network",
      image: "image",
      volumev3: `volume/v3/${project.id}`,
    };
    const catalog = Object.entries(paths).map(([type, path]) => ({
      type,
      endpoints: [{ interface: "public", region_id: "RegionOne", url: `${url}/${path}` }],
    }));
    return { token: { project: { id: project.id }, user: { id: "demo" }, catalog } };
  }
  const routes = {
    ...routesOf(project, (ms, work) => track(pause(ms).then(work))),
    "POST /identity/v3/auth/tokens": logIn,
  };
  const patterns = Object.keys(routes).map((route) => [route, new RegExp(`^${route.replaceAll("*", "([^/]+)")}$`)]);

  async function carryOut(route, request) {
    try {
      if (!route) throw new Refusal(404, "<html>Not Found</html>");
      if (routes[route] !== logIn && !tokens.has(request.headers["x-auth-token"])) throw UNAUTHORIZED;
      const body = await routes[route](request);
      return { status: body ? 200 : 204, body };
    } catch (error) {
      if (error instanceof Refusal) return error;
      throw error;
    }
  }

  async function serve(incoming, reply) {
    const { pathname, searchParams } = new URL(incoming.url, url);
    const [route, pattern] = patterns.find(([, one]) => one.test(`${incoming.method} ${pathname}`)) ?? [];
    const ids = pattern?.exec(`${incoming.method} ${pathname}`).slice(1).map(decodeURIComponent);
    const sent = await text(incoming).catch(() => undefined);
    if (sent === undefined) return;
    const operation = route?.replace(/ \/\w+\/v[\d.]+/, " ");
    const request = {
      operation,
      ids,
      query: Object.fromEntries(searchParams),
      headers: incoming.headers,
      body: sent && JSON.parse(sent),
    };
    requests.push(request);
    let fault;
    for (const hook of hooks) fault ??= await hook(request);
    if (fault === "drop-request") return reply.destroy();
    const answer = fault?.status && !fault.after ? undefined : await carryOut(route, { ...request, reply });
    await fault?.holdReply?.();
    if (fault === "drop-reply") return reply.destroy();
    const { status, body } = fault?.status ? { ...novaError(fault.status, "It failed on request."), ...fault } : answer;
    reply.writeHead(status).end(typeof body === "string" ? body : JSON.stringify(body));
  }

  const handle = (incoming, reply) => track(serve(incoming, reply));
  const server = tls ? createTlsServer(tls, handle) : createServer(handle);
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http${tls ? "s" : ""}://127.0.0.1:${server.address().port}`;
  const auth = { auth_url: `${url}/identity/v3`, username: "demo", password, project_name: "demo" };
  const member = tls ? undefined : await clientFor(auth.auth_url, "demo", password);
  const fake = {
    provider: { driver: "openstack", region_name: "RegionOne", auth },
    profile: { image: "debian-12", size: "small", network: "private" },
    member,
    admin: member,
    project,
    requests,
    tokens,
    onRequest(hook) {
      hooks.add(hook);
      return () => hooks.delete(hook);
    },
    fail(operation, fault, times = 1) {
      let left = times;
      return fake.onRequest((request) => (request.operation === operation && left-- > 0 ? fault : undefined));
    },
    async settle() {
      while (pending.size > 0) await Promise.all(pending);
    },
    async stop() {
      server.close().closeAllConnections();
      await fake.settle();
      await Promise.all([...project.insides.values()].map(({ host }) => host?.stop()));
    },
  };
  return fake;
}
