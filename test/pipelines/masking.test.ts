import { expect, test } from "vitest";
import { isSecretName, mask } from "../../src/common/secrets.js";
import { project } from "../fleet/support.js";

test("a name is a secret's by how it ends", () => {
  const secret =
    "PGPASSWORD MYSQL_PWD secret_id s3.key db_pass clientSecret SECRET_KEY_BASE STRIPE_KEY ldap.bindpw apiKey";
  const plain = "PWD OLDPWD bypass private_key pub_key PUBLIC_KEY keysize token_expire password_file s3.keyid eauth";
  expect(secret.split(" ").filter((name) => !isSecretName(name))).toEqual([]);
  expect(plain.split(" ").filter(isSecretName)).toEqual([]);
});

test.each([
  ["-H http://ann:hunter2@proxy:3128/x", "-H http://ann:********@proxy:3128/x"],
  ["redis://:a@b'c@cache and ann@example.com", "redis://:********@cache and ann@example.com"],
  ['{"a":"http://proxy:3128","b":"ann@example.com"}'],
  ["http://proxy:3128?to=ann@example.com ssh://git@host:22/a@b"],
])("a URL's password is masked in %s", (text, masked = text) => {
  expect(mask(text)).toBe(masked);
});

test("such values are in no output, also where they stand alone", async () => {
  const { run } = project({
    "cloud.providers": { hosts: { driver: "saltify" } },
    "cloud.profiles": {
      host: {
        provider: "hosts",
        ssh_host: "127.0.0.1",
        script_env: { PGPASSWORD: "marker-1", http_proxy: "http://ann:marker%2D2@proxy" },
        minion: { "s3.key": "marker-3", vault: { auth: { secret_id: "marker-4" } } },
        grains: { copies: "marker-1 marker-2 marker-3 marker-4" },
      },
    },
  });
  const { code, stdout, stderr } = await run("--explain", "-p", "host", "web1");
  expect([code, stdout], stderr).toEqual([0, expect.stringContaining("******** ******** ******** ********")]);
  expect(stdout + stderr).not.toContain("marker");
});
