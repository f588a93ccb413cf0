// Debian packages of the stand-in, laid out as Salt's are.
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { succeed } from "../capture.mjs";
import { labFolder } from "../network.mjs";
import { saltApiProgram } from "../salt-api/build.mjs";
import { CHECKOUT } from "../servers.mjs";

export const STAND_IN_VERSIONS = ["3006.0", "3006.16", "3007.8"];

const HOME = "opt/saltstack/salt";
const script = (text) => ({ text: `#!/bin/sh\nset -e\n${text}\n`, mode: 0o755 });

const ADD_USER = `getent group salt >/dev/null || groupadd --system salt
getent passwd salt >/dev/null || useradd --system --no-create-home -g salt salt
usermod -d /${HOME} -s /usr/sbin/nologin salt`;

function commands(version, ...names) {
  const program = (name) =>
    `/usr/local/bin/node "${name === "salt-api" ? saltApiProgram() : `${CHECKOUT}/dist/sandbox.js`}"`;
  return Object.fromEntries(
    names.flatMap((name) => [
      [`${HOME}/${name}`, script(`export SALTERN_STAND_IN_VERSION=${version}\nexec ${program(name)} ${name} "$@"`)],
      [`usr/bin/${name}`, { link: `/${HOME}/${name}` }],
    ]),
  );
}

/** As with Debian's own helpers: enabled and started at install, restarted at an upgrade, stopped at removal. */
function service(name) {
  const unit = `${name}.service`;
  return {
    [`lib/systemd/system/${unit}`]: {
      text: `[Unit]\nDescription=The stand-in ${name}\nAfter=network.target\n
[Service]\nKillMode=process\nExecStart=/usr/bin/${name}\n
[Install]\nWantedBy=multi-user.target\n`,
    },
    "DEBIAN/postinst": script(`[ "$1" = configure ] || exit 0
deb-systemd-helper unmask ${unit}
if deb-systemd-helper --quiet was-enabled ${unit}; then deb-systemd-helper enable ${unit}; fi
systemctl daemon-reload
if [ -n "$2" ]; then action=restart; else action=start; fi
deb-systemd-invoke $action ${unit} || true`),
    "DEBIAN/prerm": script(`[ "$1" != remove ] || deb-systemd-invoke stop ${unit} || true`),
    "DEBIAN/postrm": script(`case $1 in
  remove) deb-systemd-helper mask ${unit} ;;
  purge) deb-systemd-helper purge ${unit} && deb-systemd-helper unmask ${unit} ;;
esac
systemctl daemon-reload`),
  };
}

const conffile = (role) => ({
  [`etc/salt/${role}`]: { text: `# The ${role}'s settings, as packaged.\n` },
  [`etc/salt/${role}.d`]: {},
  "DEBIAN/conffiles": { text: `/etc/salt/${role}\n` },
});

function contents(version) {
  const daemon = (name, ...more) => ({ ...commands(version, name, ...more), ...service(name) });
  return {
    "salt-common": {
      ...commands(version, "salt-call"),
      [`${HOME}/lib/python3.10/site-packages/salt/_version.txt`]: { text: version },
      "etc/salt": {},
      "var/cache/salt": {},
      "var/log/salt": {},
      "DEBIAN/preinst": script(ADD_USER),
    },
    "salt-minion": { ...daemon("salt-minion"), ...conffile("minion") },
    "salt-master": { ...daemon("salt-master", "salt", "salt-key"), ...conffile("master") },
    "salt-syndic": daemon("salt-syndic"),
    "salt-api": daemon("salt-api"),
  };
}

function control(name, version) {
  const base = ["salt-syndic", "salt-api"].includes(name) ? "salt-master" : "salt-common";
  const depends = name === "salt-common" ? "" : `Depends: ${base} (= ${version})\n`;
  const rest = `Maintainer: saltern's tests\nDescription: the stand-in for ${name}\n`;
  return { text: `Package: ${name}\nVersion: ${version}\nArchitecture: all\n${depends}${rest}` };
}

/** Each of `files` is `{text, mode}`, `{link}`, or `{}` for a folder. */
async function build(folder, name, version, files) {
  const root = join(folder, `${name}_${version}`);
  for (const [path, { text, mode, link }] of Object.entries({ ...files, "DEBIAN/control": control(name, version) })) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    if (link) symlinkSync(link, join(root, path));
    else if (text) writeFileSync(join(root, path), text, { mode });
    else mkdirSync(join(root, path), { recursive: true });
  }
  await succeed("dpkg-deb", ["-Znone", "--build", root, `${root}_all.deb`]);
  rmSync(root, { recursive: true });
}

/** A folder with the packages in each version. The test files of a run share it. */
export async function standInPackages() {
  const shared = join(labFolder(), "packages");
  if (existsSync(shared)) return shared;
  const own = mkdtempSync(`${shared}-`);
  await Promise.all(
    STAND_IN_VERSIONS.flatMap((version) =>
      Object.entries(contents(version)).map(([name, files]) => build(own, name, version, files)),
    ),
  );
  try {
    renameSync(own, shared);
  } catch (error) {
    if (error.code !== "ENOTEMPTY") throw error;
  }
  return shared;
}
