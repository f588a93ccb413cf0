// A signed apt repository on the bridge, under the names that salt-bootstrap dials.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createReadStream, mkdtempSync, readdirSync, readFileSync, statSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { succeed } from "../capture.mjs";
import { BRIDGE, labFolder, reserveAddress } from "../network.mjs";

const NAMES = ["github.com", "packages.broadcom.com"];
const ARCHIVE = "/artifactory/saltproject-deb";
const KEY_PATH = "/artifactory/api/security/keypair/SaltProjectKey/public";
const SOURCES_PATH = "/saltstack/salt-install-guide/releases/latest/download/salt.sources";
const KEYRING = "/etc/apt/keyrings/salt-archive-keyring.pgp";
const SOURCES = `Types: deb
URIs: https://packages.broadcom.com${ARCHIVE}
Signed-By: ${KEYRING}
Suites: stable
Components: main
`;

const sha256 = (content) => createHash("sha256").update(content).digest("hex");

async function certificate(folder) {
  const [key, cert] = [join(folder, "key.pem"), join(folder, "cert.pem")];
  const subject = ["-subj", "/CN=lab", "-addext", `subjectAltName=${NAMES.map((name) => `DNS:${name}`)}`];
  const newKey = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key];
  await succeed("openssl", ["req", "-x509", ...newKey, ...subject, "-out", cert]);
  return { key: readFileSync(key), cert: readFileSync(cert, "utf8") };
}

async function sign(folder, release) {
  const gpg = (args, input) => succeed("gpg", ["--homedir", folder, "--batch", ...args], { input });
  try {
    await gpg(["--passphrase", "", "--quick-generate-key", "lab", "ed25519", "sign"]);
    await gpg(["--output", join(folder, "public"), "--export"]);
    return { signed: await gpg(["--clearsign"], release), publicKey: readFileSync(join(folder, "public")) };
  } finally {
    await succeed("gpgconf", ["--homedir", folder, "--kill", "gpg-agent"]);
  }
}

async function describePackage(file, index) {
  const control = (await succeed("dpkg-deb", ["--field", file])).trimEnd();
  const path = `pool/${index}.deb`;
  const entry = `${control}\nFilename: ${path}\nSize: ${statSync(file).size}\nSHA256: ${sha256(readFileSync(file))}\n`;
  return { file, path, entry, version: /^Version: (.*)/m.exec(control)[1] };
}

/** Serves every .deb in `folders`. A host reaches it when started with `{systemd: true, repository}`. */
export async function startRepository(folders) {
  const scratch = mkdtempSync(join(labFolder(), "apt-"));
  const files = folders.flatMap((dir) => readdirSync(dir).map((name) => join(dir, name)));
  const packages = await Promise.all(files.filter((file) => file.endsWith(".deb")).map(describePackage));
  const architecture = (await succeed("dpkg", ["--print-architecture"])).trim();
  const [index, indexPath] = [packages.map(({ entry }) => entry).join("\n"), `main/binary-${architecture}/Packages`];
  const release = `Suite: stable\nComponents: main\nArchitectures: ${architecture}\nDate: ${new Date().toUTCString()}
SHA256:\n ${sha256(index)} ${Buffer.byteLength(index)} ${indexPath}\n`;
  const [tls, { signed, publicKey }] = await Promise.all([certificate(scratch), sign(scratch, release)]);
  const pages = new Map([
    [SOURCES_PATH, SOURCES],
    [KEY_PATH, publicKey],
    [`${ARCHIVE}/dists/stable/InRelease`, signed],
    [`${ARCHIVE}/dists/stable/${indexPath}`, index],
  ]);
  const requests = [];
  const server = createServer(tls, ({ url, socket }, reply) => {
    requests.push({ from: socket.remoteAddress, path: url });
    const deb = packages.find(({ path }) => url === `${ARCHIVE}/${path}`);
    if (deb) createReadStream(deb.file).pipe(reply.writeHead(200, { "content-length": statSync(deb.file).size }));
    else if (pages.has(url)) reply.end(pages.get(url));
    else reply.writeHead(404, { "content-length": 0 }).end();
  });
  const address = reserveAddress();
  await succeed("ip", ["address", "add", `${address}/32`, "dev", BRIDGE]);
  await once(server.listen(443, address), "listening");
  const addSource = `printf %s '${SOURCES}' >/etc/apt/sources.list.d/salt.sources
echo ${publicKey.toString("base64")} | base64 -d >${KEYRING}
apt-get update -qq`;
  const installMinion = (version) => `DEBIAN_FRONTEND=noninteractive apt-get install -qq -y \\
-o DPkg::Options::=--force-confold salt-common=${version} salt-minion=${version}`;
  return {
    requests,
    versions: [...new Set(packages.map(({ version }) => version))].sort((a, b) =>
      a.localeCompare(b, "en", { numeric: true }),
    ),
    /** Shell text that makes a host find the repository under its names, and trust it. */
    hostSetup: `echo '${address} ${NAMES.join(" ")}' >>/etc/hosts
printf %s '${tls.cert}' >/etc/ssl/certs/ca-certificates.crt`,
    /** Shell text that installs the minion of one version with apt alone, and the two halves of it. */
    aptInstall: (version) => `${addSource}\n${installMinion(version)}`,
    addSource,
    installMinion,
    stop: () => server.close().closeAllConnections(),
  };
}
