import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { LineCounter, parseDocument } from "yaml";
import {
  ConfigError,
  didYouMean,
  expandHome,
  type HttpRequest,
  isMapping,
  type Mapping,
  mergeDeep,
  messageOf,
  registerSecret,
  settingError,
} from "../kit/index.js";
import { type Auth, CONNECTION_KEYS, type OpenStackProvider } from "./settings.js";

export interface Connection extends Pick<HttpRequest, "ca" | "tls"> {
  /** Keystone's, ending in `/v3`. */
  authUrl: string;
  /** The body of a request for a token. */
  login: Mapping;
  region?: string;
  interface: string;
  /** By the start of the setting's name, such as `compute`. */
  override(service: string): string | undefined;
}

const METHODS: Record<string, string> = {
  password: "password",
  applicationcredential: "application_credential",
  token: "token",
};
const SECRETS = ["password", "application_credential_secret", "token"] as const;

/** The first such file in the places where OpenStack's own tools look. Every value is kept as text. */
function readConfig(name: string, variable?: string): { file?: string; content: Mapping } {
  const named = variable && process.env[variable];
  const folders = [".", join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "openstack"), "/etc/openstack"];
  const usual = folders.flatMap((folder) => ["yaml", "yml", "json"].map((ending) => join(folder, `${name}.${ending}`)));
  const file = named || usual.find((path) => existsSync(path));
  if (!file) return { content: {} };
  const lineCounter = new LineCounter();
  const options = { schema: "failsafe", customTags: ["null" as const], merge: true, prettyErrors: false, lineCounter };
  const document = parseDocument(readText(file), options);
  const [error] = document.errors;
  if (error) {
    // The parser's own message may quote a password.
    const at = { file, line: lineCounter.linePos(error.pos[0]).line };
    throw new ConfigError({ code: "bad-yaml", at, message: `This is not valid YAML (${error.code}).` });
  }
  return { file, content: mappingAt({ root: document.toJS() }, "root") };
}

function readText(path: string): string {
  try {
    return readFileSync(expandHome(path), "utf8");
  } catch (error) {
    throw new ConfigError({ code: "missing-file", message: `Cannot read ${path}: ${messageOf(error)}.` });
  }
}

function mappingAt(holder: Mapping, key: string): Mapping {
  const value = holder[key];
  return isMapping(value) ? value : {};
}

/** As in an openrc file. Each is given both inside and outside `auth`, since the two have no name in common. */
function fromEnvironment(): Mapping {
  const variables = Object.entries(process.env).filter(([name, value]) => name.startsWith("OS_") && value);
  const values = Object.fromEntries(variables.map(([name, value]) => [name.slice(3).toLowerCase(), value]));
  return { ...values, auth: values };
}

function fromCloudsYaml(provider: OpenStackProvider, name: string): Mapping {
  const { file, content } = readConfig("clouds", "OS_CLIENT_CONFIG_FILE");
  const clouds = mappingAt(mergeDeep(content, readConfig("secure", "OS_CLIENT_SECURE_FILE").content), "clouds");
  if (isMapping(clouds[name])) return mappingAt(clouds, name);
  const message = file ? `${file} has no cloud "${name}".` : `There is no clouds.yaml to look up "${name}" in.`;
  const fix = didYouMean(name, Object.keys(clouds)) ?? "Add it to ~/.config/openstack/clouds.yaml, or set auth.";
  throw settingError(provider, "cloud", message, fix, "unknown-cloud");
}

function gather(provider: OpenStackProvider): Mapping {
  const { settings } = provider;
  const written = Object.fromEntries(
    CONNECTION_KEYS.flatMap((key) => (settings[key] === undefined ? [] : [[key, settings[key]]])),
  );
  // The environment is never mixed with the other sources, so a stray openrc cannot change a provider's project.
  const name = settings.cloud ?? (settings.auth ? undefined : process.env.OS_CLOUD);
  const own = mergeDeep(name ? fromCloudsYaml(provider, name) : settings.auth ? {} : fromEnvironment(), written);
  if (typeof own.profile !== "string") return own;
  return mergeDeep(mappingAt(mappingAt(readConfig("clouds-public").content, "public-clouds"), own.profile), own);
}

function loginBody(auth: Auth, method: string): Mapping | string {
  const domainOf = (whose: "user" | "project"): Mapping => {
    const [id, name] = [auth[`${whose}_domain_id`], auth[`${whose}_domain_name`]];
    if (id || name) return id ? { id } : { name };
    return auth.domain_name ? { name: auth.domain_name } : { id: auth.domain_id ?? "default" };
  };
  const user = auth.user_id ? { id: auth.user_id } : auth.username && { name: auth.username, domain: domainOf("user") };
  if (method === "application_credential") {
    const {
      application_credential_id: id,
      application_credential_name: name,
      application_credential_secret: secret,
    } = auth;
    if (!secret) return "application_credential_secret";
    if (!id && !(name && user)) return "application_credential_id";
    return { identity: { methods: [method], [method]: id ? { id, secret } : { name, user, secret } } };
  }
  const [id, name] = [auth.project_id ?? auth.tenant_id, auth.project_name ?? auth.tenant_name];
  const scope = id || name ? { project: id ? { id } : { name, domain: domainOf("project") } } : undefined;
  if (method === "token")
    return auth.token ? { identity: { methods: [method], token: { id: auth.token } }, scope } : "token";
  if (!user || !auth.password) return user ? "password" : "username";
  return { identity: { methods: [method], password: { user: { ...user, password: auth.password } } }, scope };
}

export function connectionOf(provider: OpenStackProvider): Connection {
  const all = gather(provider);
  const textOf = (key: string): string | undefined => (all[key] == null || all[key] === "" ? undefined : `${all[key]}`);
  const fault = (setting: string, message: string, fix: string) => settingError(provider, setting, message, fix);
  const auth = mappingAt(all, "auth") as Auth;
  for (const key of SECRETS) registerSecret(auth[key]);

  const implied = auth.application_credential_secret
    ? "applicationcredential"
    : auth.token && !auth.password
      ? "token"
      : "password";
  const type = textOf("auth_type") ?? (auth.api_key && !auth.password ? "rackspace_apikey" : implied);
  const method = METHODS[type.replace(/^v[23]|_/g, "")];
  if (!method) throw fault("auth_type", `The auth_type "${type}" is not supported.`, "Use an application credential.");
  const login = auth.auth_url ? loginBody(auth, method) : "auth_url";
  if (typeof login === "string") {
    const preset = login === "auth_url" && all.profile ? " saltern has no vendor presets of its own." : "";
    const fix = `Set it under auth, or name an entry of clouds.yaml with cloud, or set neither and use OS_* variables.${preset}`;
    throw fault("auth", `The provider ${provider.alias} has no ${login}.`, fix);
  }
  const [firstRegion] = Array.isArray(all.regions) ? all.regions : [];
  const region = textOf("region_name") ?? firstRegion?.name ?? firstRegion;
  const authUrl = `${auth.auth_url}`.replace("{region_name}", region).replace(/(\/v(3|2\.0))?\/*$/, "/v3");
  if (!/^https?:\/\//.test(authUrl) || !URL.canParse(authUrl)) {
    throw fault("auth", `The auth_url "${auth.auth_url}" is no URL.`, "Write it as https://HOST:5000/v3.");
  }

  const pem = (key: string): string | undefined => textOf(key) && readText(`${all[key]}`);
  const unchecked =
    /^(true|yes|1)$/i.test(`${all.insecure}`) || (all.insecure === undefined && /^(false|no)$/i.test(`${all.verify}`));
  return {
    authUrl,
    login: { auth: login },
    region,
    interface: (textOf("interface") ?? textOf("endpoint_type") ?? "public").replace(/URL$/, ""),
    override: (service) => textOf(`${service}_endpoint_override`),
    ca: pem("cacert"),
    tls: { cert: pem("cert"), key: pem("key") ?? pem("cert"), rejectUnauthorized: !unchecked },
  };
}
