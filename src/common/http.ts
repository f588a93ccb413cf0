import type { Agent, IncomingMessage } from "node:http";
import type { ConnectionOptions } from "node:tls";
import { messageOf, SalternError } from "./errors.js";
import { type Deadline, withDeadline } from "./wait.js";

export interface HttpRequest extends Deadline {
  method?: string;
  headers?: Record<string, string>;
  body?: string;
  /** PEM certificates to trust in place of the system's. */
  ca?: string;
  /** A client certificate and its key, and whether the server's certificate is checked. */
  tls?: { cert?: string; key?: string; rejectUnauthorized?: boolean };
}

export interface HttpReply {
  status: number;
  statusMessage: string;
  headers: IncomingMessage["headers"];
  body: Buffer;
}

const LARGEST_REPLY = 256 * 1024 * 1024;
const proxyAgents = new Map<string, Agent>();

/** The agent that `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` ask for, or `undefined` to connect directly. */
async function proxyAgentFor(url: string): Promise<Agent | undefined> {
  const proxy = (await import("proxy-from-env")).getProxyForUrl(url);
  if (!proxy) return undefined;
  // In the bundle, a CommonJS package that is imported late has only a default export.
  const { HttpsProxyAgent } = (await import("https-proxy-agent")).default;
  if (!proxyAgents.has(proxy)) proxyAgents.set(proxy, new HttpsProxyAgent(proxy, { keepAlive: true }));
  return proxyAgents.get(proxy);
}

/** Names the proxy, if there is one, without its login. */
async function routeTo(url: string): Promise<string> {
  const proxy = (await import("proxy-from-env")).getProxyForUrl(url);
  return URL.canParse(proxy) ? ` through the proxy ${new URL(proxy).host}` : "";
}

/** Left to itself, the proxy agent checks the certificate of a bare IP address against the name `localhost`. */
async function identityCheckFor(url: string): Promise<Pick<ConnectionOptions, "checkServerIdentity">> {
  const { checkServerIdentity } = await import("node:tls");
  const host = new URL(url).hostname.replace(/^\[|\]$/g, "");
  return { checkServerIdentity: (_name, certificate) => checkServerIdentity(host, certificate) };
}

/** Sends one request and resolves once the reply's headers are in. The caller reads or destroys the stream. */
export async function openHttp(url: string, request: Omit<HttpRequest, "timeoutMs">): Promise<IncomingMessage> {
  const { method = "GET", headers, body, ca, tls, signal } = request;
  const transport = url.startsWith("https:") ? await import("node:https") : await import("node:http");
  const agent = await proxyAgentFor(url);
  const options = { method, headers, agent, ca, ...tls, signal, ...(agent && (await identityCheckFor(url))) };
  return new Promise((resolve, reject) => {
    transport.request(url, options, resolve).on("error", reject).end(body);
  });
}

/** Any status is a reply. Throws `http-unreachable` or `timeout` when there is none. Follows no redirect. */
export function httpRequest(url: string, request: HttpRequest): Promise<HttpReply> {
  const { origin } = new URL(url);
  return withDeadline(`a reply from ${origin}`, request, async (signal) => {
    try {
      const reply = await openHttp(url, { ...request, signal });
      const chunks: Buffer[] = [];
      let size = 0;
      for await (const chunk of reply as AsyncIterable<Buffer>) {
        size += chunk.length;
        if (size > LARGEST_REPLY) throw new Error("the reply is larger than 256 MiB");
        chunks.push(chunk);
      }
      const { statusCode: status = 0, statusMessage = "", headers } = reply;
      return { status, statusMessage, headers, body: Buffer.concat(chunks) };
    } catch (cause) {
      const message = `No reply from ${origin}${await routeTo(url)}: ${messageOf(cause)}.`;
      throw new SalternError("http-unreachable", message, { cause });
    }
  });
}
