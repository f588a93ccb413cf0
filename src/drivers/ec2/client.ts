import { ConfigError } from "../kit/index.js";
import { EC2Client } from "./commands.js";
import { credentialsOf, usesInstanceRole } from "./credentials.js";
import type { Ec2Provider } from "./settings.js";
import { requestHandler } from "./transport.js";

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
  if (Boolean(id) === Boolean(key) || usesInstanceRole(provider)) return;
  throw new ConfigError({
    code: "missing-setting",
    at: provider.positionOf(id ? "id" : "key"),
    message: `Provider "${provider.alias}" sets ${id ? "id but no key" : "key but no id"}.`,
    fix: "Set both, or neither to use the standard AWS credentials.",
  });
}

export async function makeClient(provider: Ec2Provider, region: string): Promise<EC2Client> {
  // The SDK is bundled, so its warning about later releases and Node 20 is nothing that a user can act on.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const credentials = await credentialsOf(provider, region);
  return new EC2Client({ region, credentials, requestHandler, endpoint: endpointOf(provider, region), maxAttempts: 1 });
}
