import { EC2Client } from "@aws-sdk/client-ec2";
import { STSClient } from "@aws-sdk/client-sts";
import { settingError } from "../kit/index.js";
import { credentialsOf, stsEndpoint, usesInstanceRole } from "./credentials.js";
import type { Ec2Provider } from "./settings.js";
import { requestHandler } from "./transport.js";

/** `undefined` leaves the address to the SDK, which knows each region's and reads `AWS_ENDPOINT_URL`. */
function endpointOf(provider: Ec2Provider, region: string): string | undefined {
  const { endpoint, service_url } = provider.settings;
  const written = endpoint ?? (service_url && `ec2.${region}.${service_url}`);
  if (!written) return undefined;
  const url = written.includes("://") ? written : `https://${written}`;
  if (/^https?:/.test(url) && URL.canParse(url)) return url;
  const fix = "Give a host name, or a URL that starts with http:// or https://.";
  throw settingError(provider, endpoint ? "endpoint" : "service_url", `"${written}" is not an address for EC2.`, fix);
}

/** Throws if the provider's own settings cannot work. */
export function checkProvider(provider: Ec2Provider): void {
  const { id, key, location } = provider.settings;
  endpointOf(provider, location);
  if (Boolean(id) === Boolean(key) || usesInstanceRole(provider)) return;
  const message = `Provider "${provider.alias}" sets ${id ? "id but no key" : "key but no id"}.`;
  const fix = "Set both, or neither to use the standard AWS credentials.";
  throw settingError(provider, id ? "id" : "key", message, fix, "missing-setting");
}

/** With an address of its own, EC2 may be a private endpoint or another cloud's, and AWS's STS of no use. */
export function hasSts(provider: Ec2Provider): boolean {
  const { endpoint, service_url = "amazonaws.com" } = provider.settings;
  return stsEndpoint(provider) !== undefined || (!endpoint && /^amazonaws\.com(\.cn)?$/.test(service_url));
}

export interface Clients {
  ec2: EC2Client;
  sts: STSClient;
}

export async function makeClients(provider: Ec2Provider, region: string): Promise<Clients> {
  // The SDK is bundled, so its warning about later releases and Node 20 is nothing that a user can act on.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const shared = { region, credentials: await credentialsOf(provider, region), requestHandler, maxAttempts: 1 };
  const ec2 = new EC2Client({ ...shared, endpoint: endpointOf(provider, region) });
  // Through the first client, which remembers them, so that a role is assumed once.
  return {
    ec2,
    sts: new STSClient({ ...shared, credentials: ec2.config.credentials, endpoint: stsEndpoint(provider) }),
  };
}
