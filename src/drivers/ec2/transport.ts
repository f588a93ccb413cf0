import type { EC2ClientConfig } from "@aws-sdk/client-ec2";
import { httpRequest } from "../kit/index.js";

const REPLY_TIMEOUT_MS = 60_000;

interface WireRequest {
  protocol: string;
  hostname: string;
  port?: number;
  path: string;
  query?: Record<string, string>;
  method: string;
  headers: Record<string, string>;
  body?: string | Uint8Array;
}

/** The SDK's requests, those for credentials too, go through our own HTTP code, which knows the proxy variables. */
export const requestHandler = {
  async handle(request: WireRequest, { abortSignal }: { abortSignal?: AbortSignal } = {}) {
    const { protocol, hostname, port, path, query, method, headers, body } = request;
    const search = new URLSearchParams(query).toString();
    const url = `${protocol}//${hostname}${port ? `:${port}` : ""}${path}${search && `?${search}`}`;
    const reply = await httpRequest(url, {
      method,
      headers,
      body: body && Buffer.from(body).toString(),
      timeoutMs: REPLY_TIMEOUT_MS,
      signal: abortSignal ?? new AbortController().signal,
    });
    // The SDK turns the body into a class of its own, so the text is taken first.
    const text = reply.body.toString();
    return { response: { statusCode: reply.status, headers: reply.headers, body: reply.body, text, url } };
  },
} as EC2ClientConfig["requestHandler"];
