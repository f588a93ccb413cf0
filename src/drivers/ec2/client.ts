import { EC2Client, type EC2ClientConfig } from "@aws-sdk/client-ec2";
import { ConfigError } from "../../common/errors.js";
import { httpRequest } from "../../common/http.js";
import { registerSecret } from "../../common/secrets.js";
import type { Ec2Provider } from "./settings.js";

const INSTANCE_ROLE = "use-instance-role-credentials";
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
const requestHandler = {
  async handle(request: WireRequest, { abortSignal }: { abortSignal?: AbortSignal } = {}) {
    const { protocol, hostname, port, path, query, method, headers, body } = request;
    const search = new URLSearchParams(query).toString();
    const reply = await httpRequest(
      `${protocol}//${hostname}${port ? `:${port}` : ""}${path}${search && `?${search}`}`,
      {
        method,
        headers,
        body: body && Buffer.from(body).toString(),
        timeoutMs: REPLY_TIMEOUT_MS,
        signal: abortSignal ?? new AbortController().signal,
      },
    );
    return { response: { statusCode: reply.status, headers: reply.headers, body: reply.body, bytes: reply.body } };
  },
} as EC2ClientConfig["requestHandler"];

/** `undefined` leaves the address to the SDK, which knows each region's and reads `AWS_ENDPOINT_URL`. */
function endpointOf({ settings, positionOf }: Ec2Provider, region: string): string | undefined {
  const { endpoint, service_url } = settings;
  const written = endpoint ?? (service_url && `ec2.${region}.${service_url}`);
  if (!written) return undefined;
  const url = written.includes("://") ? written : `https://${written}`;
  if (/^https?:/.test(url) && URL.canParse(url)) return url;
  throw new ConfigError({
    code: "bad-setting",
    at: positionOf(endpoint ? "endpoint" : "service_url"),
    message: `"${written}" is not an address for EC2.`,
    fix: "Give a host name, or a URL that starts with http:// or https://.",
  });
}

/** Throws if the provider's own settings cannot work. */
export function checkProvider(provider: Ec2Provider): void {
  const { id, key, location } = provider.settings;
  endpointOf(provider, location);
  if (Boolean(id) === Boolean(key) || id === INSTANCE_ROLE || key === INSTANCE_ROLE) return;
  throw new ConfigError({
    code: "missing-setting",
    at: provider.positionOf(id ? "id" : "key"),
    message: `Provider "${provider.alias}" sets ${id ? "id but no key" : "key but no id"}.`,
    fix: "Set both, or neither to use the standard AWS credentials.",
  });
}

type Credentials = Extract<EC2ClientConfig["credentials"], (...args: never[]) => unknown>;

async function credentialsOf({ settings }: Ec2Provider, region: string): Promise<Credentials> {
  const { id, key, session_token, role_arn, endpoint } = settings;
  const sources = () => import("./credential-sources.js");
  let own: Credentials;
  if (id === INSTANCE_ROLE || key === INSTANCE_ROLE) own = (await sources()).fromInstanceMetadata({ maxRetries: 2 });
  else if (id && key) own = async () => ({ accessKeyId: id, secretAccessKey: key, sessionToken: session_token });
  else own = (await sources()).fromNodeProviderChain({ clientConfig: { requestHandler } });
  if (!role_arn) return masked(own);
  // A plain-HTTP endpoint is a stand-in for all of AWS, and credentials meant for it should not go to the real STS.
  const sts = endpoint?.startsWith("http://") ? endpoint : undefined;
  return masked(
    (await sources()).fromTemporaryCredentials({
      masterCredentials: masked(own),
      params: { RoleArn: role_arn, RoleSessionName: "saltern" },
      clientConfig: { region, requestHandler, endpoint: sts, maxAttempts: 1 },
    }),
  );
}

function masked(source: Credentials): Credentials {
  return async (properties) => {
    const credentials = await source(properties);
    registerSecret(credentials.secretAccessKey);
    registerSecret(credentials.sessionToken);
    return credentials;
  };
}

export async function makeClient(provider: Ec2Provider, region: string): Promise<EC2Client> {
  // The SDK is bundled, so its warning about later releases and Node 20 is nothing that a user can act on.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const credentials = await credentialsOf(provider, region);
  return new EC2Client({ region, credentials, requestHandler, endpoint: endpointOf(provider, region), maxAttempts: 1 });
}
