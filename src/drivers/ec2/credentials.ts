import type { EC2ClientConfig } from "@aws-sdk/client-ec2";
import { CloudError, registerSecret } from "../kit/index.js";
import { asCloudError } from "./failure.js";
import type { Ec2Provider } from "./settings.js";
import { requestHandler } from "./transport.js";

const INSTANCE_ROLE = "use-instance-role-credentials";

type Credentials = Extract<EC2ClientConfig["credentials"], (...args: never[]) => unknown>;

const sources = () => import("./credential-sources.js");

export function usesInstanceRole({ settings: { id, key } }: Ec2Provider): boolean {
  return id === INSTANCE_ROLE || key === INSTANCE_ROLE;
}

/** Masks what `source` gives. Its failure is told apart from that of the call to EC2, which was never sent. */
function guarded(what: string, source: Credentials): Credentials {
  return async (properties) => {
    const credentials = await source(properties).catch((thrown: unknown) => {
      if (thrown instanceof CloudError) throw thrown;
      const { message, reason, status, transient, retryAfterMs, code: own } = asCloudError(thrown, what, "AWS");
      const skewed = own === "cloud-credentials";
      const fix = "Check the provider's id, key and role_arn, or supply the standard AWS credentials.";
      const code = transient && !skewed ? "cloud-unreachable" : "cloud-credentials";
      throw new CloudError(code, message, { reason, status, transient, retryAfterMs, fix });
    });
    registerSecret(credentials.secretAccessKey);
    registerSecret(credentials.sessionToken);
    return credentials;
  };
}

async function instanceRole(): Promise<Credentials> {
  // The SDK reads this switch only in its own chain. A service that was named outright is still asked.
  const { AWS_EC2_METADATA_DISABLED: disabled, AWS_EC2_METADATA_SERVICE_ENDPOINT: named } = process.env;
  if (disabled?.toLowerCase() === "true" && !named) {
    const message = `The provider has ${INSTANCE_ROLE}, but AWS_EC2_METADATA_DISABLED is true.`;
    throw new CloudError("cloud-credentials", message, { fix: "Unset the variable, or change id and key." });
  }
  return guarded("the instance role's credentials", (await sources()).fromInstanceMetadata({ maxRetries: 2 }));
}

async function ownCredentials(provider: Ec2Provider): Promise<Credentials> {
  const { id, key, session_token } = provider.settings;
  if (usesInstanceRole(provider)) return instanceRole();
  const source: Credentials =
    id && key
      ? async () => ({ accessKeyId: id, secretAccessKey: key, sessionToken: session_token })
      : (await sources()).fromNodeProviderChain({ clientConfig: { requestHandler } });
  return guarded("credentials", source);
}

/** A plain-HTTP endpoint is a stand-in for all of AWS, and credentials meant for it should not go to the real STS. */
export function stsEndpoint({ settings: { endpoint } }: Ec2Provider): string | undefined {
  return endpoint?.startsWith("http://") ? endpoint : undefined;
}

export async function credentialsOf(provider: Ec2Provider, region: string): Promise<Credentials> {
  const { role_arn } = provider.settings;
  const masterCredentials = await ownCredentials(provider);
  if (!role_arn) return masterCredentials;
  const assumed = (await sources()).fromTemporaryCredentials({
    masterCredentials,
    params: { RoleArn: role_arn, RoleSessionName: "saltern" },
    clientConfig: { region, requestHandler, endpoint: stsEndpoint(provider), maxAttempts: 1 },
  });
  return guarded(`the role ${role_arn}`, assumed);
}
