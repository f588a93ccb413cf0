import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { CHECKOUT, succeed, tempDir } from "../lab/index.js";

const manual = readFileSync(join(CHECKOUT, "docs/masters.md"), "utf8");

/** What the manual tells a master to allow its salt-api user. */
export const leastApiRights = parse(/netapi_enable_clients:[^`]*/.exec(manual)[0]).external_auth.pam.saltern;

/** The files of a certificate for `name`, such as `DNS:localhost`, and of its key. */
export async function selfSigned(name) {
  const dir = tempDir();
  const [cert, key] = [join(dir, "cert.pem"), join(dir, "key.pem")];
  const request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=lab".split(" ");
  await succeed("openssl", [...request, "-addext", `subjectAltName=${name}`, "-out", cert, "-keyout", key]);
  return { cert, key };
}
