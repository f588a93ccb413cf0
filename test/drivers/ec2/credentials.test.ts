import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { inspect } from "node:util";
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { MASK, mask } from "../../../src/common/secrets.js";
import { tempDir } from "../../lab/index.js";
import { benchOn, failureOf } from "./bench.js";

// Whatever the driver does, no test may reach the real metadata service.
vi.mock("@aws-sdk/credential-providers", async (original) => {
  const real = await original();
  function fromInstanceMetadata(options) {
    expect(process.env.AWS_EC2_METADATA_SERVICE_ENDPOINT).toMatch(/^http:\/\/127\.0\.0\.1:/);
    return real.fromInstanceMetadata(options);
  }
  return { ...real, fromInstanceMetadata };
});

const ROLE = "arn:aws:iam::111122223333:role/deploy";
const NO_KEYS = { id: undefined, key: undefined };
const INSTANCE_ROLE = { id: "use-instance-role-credentials", key: "use-instance-role-credentials" };
const Expiration = "2099-01-01T00:00:00Z";
const issued = (by) => ({ AccessKeyId: by, SecretAccessKey: `secret-of-${by}`, SessionToken: `token-of-${by}` });

function answer(path, action) {
  if (path.endsWith("/api/token")) return "imds-token";
  if (path.endsWith("/security-credentials/")) return "web-role";
  if (path.endsWith("/web-role")) return JSON.stringify({ ...issued("IMDS"), Token: "token-of-IMDS", Expiration });
  if (path.startsWith("/federation/credentials")) {
    const keys = { accessKeyId: "SSO", secretAccessKey: "secret-of-SSO", sessionToken: "token-of-SSO" };
    return JSON.stringify({ roleCredentials: { ...keys, expiration: Date.parse(Expiration) } });
  }
  if (!action.startsWith("AssumeRole")) return `<${action}Response/>`;
  const keys = Object.entries({ ...issued(action), Expiration }).map(([name, value]) => `<${name}>${value}</${name}>`);
  return `<${action}Response><${action}Result><Credentials>${keys.join("")}</Credentials></${action}Result></${action}Response>`;
}

/** EC2, STS, SSO and the metadata service, as far as it takes to see who signed what. */
async function startAws() {
  const aws = { signed: [], refuse: undefined, url: "", provider: {}, profile: {} };
  const server = createServer(async (request, reply) => {
    const action = new URLSearchParams(await text(request)).get("Action");
    const key = /Credential=(\w+)/.exec(request.headers.authorization)?.[1];
    if (key) aws.signed.push([action, key, request.headers["x-amz-security-token"]].join(" ").trim());
    if (aws.refuse) reply.writeHead(403).end(aws.refuse);
    else reply.end(answer(request.url, action));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  aws.url = `http://127.0.0.1:${server.address().port}`;
  aws.provider = { id: "OWN", key: "secret-of-OWN", endpoint: aws.url };
  vi.stubEnv("AWS_ENDPOINT_URL", aws.url);
  return aws;
}

function stubEnv(variables) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
}

beforeEach(() => {
  const kept = /^AWS_(EC2_METADATA_DISABLED|ENDPOINT_URL)$/;
  for (const name of Object.keys(process.env)) if (/^AWS_/.test(name) && !kept.test(name)) vi.stubEnv(name, undefined);
  vi.stubEnv("HOME", tempDir());
});
afterEach(() => void vi.unstubAllEnvs());

const home = (tree) => ({ HOME: tempDir(tree) });
const fromEnvironment = { AWS_ACCESS_KEY_ID: "ENV", AWS_SECRET_ACCESS_KEY: "secret-of-ENV" };
const SSO_PROFILE = `[default]
sso_start_url = lab
sso_region = us-east-1
sso_account_id = 111122223333
sso_role_name = deploy`;

test.for([
  ["id and key, which beat the environment", {}, () => fromEnvironment, "OWN"],
  ["a session token", { session_token: "token-of-OWN" }, () => ({}), "OWN token-of-OWN"],
  ["the environment", NO_KEYS, () => ({ ...fromEnvironment, AWS_SESSION_TOKEN: "token-of-ENV" }), "ENV token-of-ENV"],
  [
    "a named profile",
    NO_KEYS,
    () => ({
      ...home({ ".aws/credentials": "[ci]\naws_access_key_id=FILE\naws_secret_access_key=secret-of-FILE" }),
      AWS_PROFILE: "ci",
    }),
    "FILE",
  ],
  [
    "single sign-on",
    NO_KEYS,
    () =>
      home({
        ".aws/config": SSO_PROFILE,
        [`.aws/sso/cache/${createHash("sha1").update("lab").digest("hex")}.json`]: JSON.stringify({
          accessToken: "sso-token",
          expiresAt: Expiration,
        }),
      }),
    "SSO token-of-SSO",
  ],
  [
    "web identity",
    NO_KEYS,
    () => ({ AWS_ROLE_ARN: ROLE, AWS_WEB_IDENTITY_TOKEN_FILE: join(tempDir({ jwt: "a.b.c" }), "jwt") }),
    "AssumeRoleWithWebIdentity token-of-AssumeRoleWithWebIdentity",
  ],
  ["the instance role", INSTANCE_ROLE, (url) => ({ AWS_EC2_METADATA_SERVICE_ENDPOINT: url }), "IMDS token-of-IMDS"],
])("requests are signed by %s, and the secret is masked", async ([, settings, variables, signer]) => {
  const aws = await startAws();
  stubEnv(variables(aws.url));
  await (await benchOn(aws, settings)).live();
  expect(aws.signed).toEqual([`DescribeInstances ${signer}`]);
  expect(mask(`secret-of-${signer.split(" ")[0]}`)).toBe(MASK);
});

test("role_arn is assumed once, with the provider's own credentials", async () => {
  const aws = await startAws();
  const bench = await benchOn(aws, { role_arn: ROLE });
  await Promise.all([bench.live(), bench.live()]);
  expect(aws.signed).toEqual(["AssumeRole OWN", ...Array(2).fill("DescribeInstances AssumeRole token-of-AssumeRole")]);
});

test("a role that is refused is named, asked for once, and shows no secret", async () => {
  const aws = await startAws();
  const said = "<Code>AccessDenied</Code><Message>No: secret-of-OWN</Message>";
  aws.refuse = `<ErrorResponse><Error>${said}</Error><RequestId>r-1</RequestId></ErrorResponse>`;
  const error = await failureOf((await benchOn(aws, { role_arn: ROLE })).live());
  expect(error).toMatchObject({
    code: "cloud-credentials",
    message: `AWS refused the role ${ROLE}: No: ${MASK} (AccessDenied, request id r-1).`,
  });
  expect(inspect(error, { depth: 9 })).not.toMatch(/secret-of|Signature/);
  expect(aws.signed).toEqual(["AssumeRole OWN"]);
});

test("missing or unusable credentials are explained before anything is sent", async () => {
  const aws = await startAws();
  const failure = async (settings) => failureOf(benchOn(aws, settings).then((bench) => bench.live()));
  expect(await failure(NO_KEYS)).toMatchObject({ code: "cloud-credentials" });
  expect((await failure(INSTANCE_ROLE)).message).toContain("AWS_EC2_METADATA_DISABLED is true");
  expect((await failure({ key: undefined })).message).toContain("sets id but no key");
  expect((await failure({ endpoint: "ftp://127.0.0.1" })).message).toContain("is not an address for EC2");
  expect(aws.signed).toEqual([]);
});
