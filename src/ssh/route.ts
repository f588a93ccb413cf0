// Turns settings and `~/.ssh/config` into the servers to log in to. It opens no connection.
import { isIPv6 } from "node:net";
import { homedir } from "node:os";
import { join } from "node:path";
import { SalternError } from "../common/errors.js";
import type { LoginSettings } from "../config/settings.js";
import { type Directive, invalidConfig } from "./config-file.js";
import type { Target } from "./host.js";
import { knownHostsName } from "./known-hosts.js";
import { configFor, type HostConfig, localUser, type ProxyCommand, unsupported } from "./user-config.js";

const MOST_JUMPS = 8;
const USUAL_KEYS = ["id_ed25519", "id_ecdsa", "id_rsa"];

export interface KeyFile {
  path: string;
  /** The setting that names it. Without one it is only a candidate, and is passed over if it cannot be used. */
  setting?: string[];
  /** Nothing names it, so that it is no news if it is missing. */
  guessed?: true;
}

/** One SSH server: the target, or a gateway on the way to it. */
export interface Hop
  extends Pick<HostConfig, "family" | "bindAddress" | "hostKeyAlgorithms" | "leastRsaBits" | "revokedKeysFile"> {
  host: string;
  port: number;
  isGateway: boolean;
  via?: Hop;
  usernames: string[];
  keyFiles: KeyFile[];
  passphrase?: string;
  password?: string;
  agent: boolean;
  /** `warn` is ssh's `StrictHostKeyChecking no`: a changed key gives a warning, and is sent no password. */
  policy: NonNullable<LoginSettings["host_key_policy"]> | "warn";
  /** What its key is remembered under. */
  identity: string;
  /** Its address may have been another machine's, so what `known_hosts` says of it cannot count against it. */
  reusedAddress: boolean;
  knownAs: string[];
  knownHostsFiles: string[];
  attemptMs: number;
  keepalive: { intervalMs: number; count: number };
  proxyCommand?: ProxyCommand;
}

interface Endpoint {
  host: string;
  port?: number;
  user?: string;
}

export function addressOf({ host, port }: Pick<Hop, "host" | "port">): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/** For messages: "10.0.0.5:22", or "the gateway bastion:22". */
export function nameOf(hop: Hop): string {
  return `${hop.isGateway ? "the gateway " : ""}${addressOf(hop)}`;
}

export function routeTo(target: Target, directives: Directive[][]): Hop {
  const { settings } = target;
  const alias = target.host.replace(/^\[(.*)\]$/, "$1");
  // A `Host *` block must not send a machine that a driver runs on this computer through a bastion.
  const applicable = target.identity && alias === "127.0.0.1" ? [] : directives;
  const config = configFor(applicable, alias, {
    user: settings.ssh_username?.[0],
    port: target.port ?? settings.ssh_port,
  });
  const named: KeyFile[] = [settings.key_filename, target.keyFile].flatMap((path) =>
    path ? [{ path, setting: ["key_filename"] }] : [],
  );
  const context = { settings, directives, targetKeys: named.map(({ path }) => ({ path })) };
  const hop = hopTo(alias, config, settings, configuredGateway(context) ?? jumpsOf(config, context, 0));
  const guesses = [...(config.user ? [config.user] : []), ...(target.usernames ?? [])];
  const usernames = [...new Set(settings.ssh_username?.length ? settings.ssh_username : guesses)];
  return {
    ...hop,
    isGateway: false,
    usernames: usernames.length > 0 ? usernames : ["root"],
    keyFiles: [...named, ...hop.keyFiles],
    password: settings.password,
    agent: settings.ssh_agent,
    identity: target.identity ?? hop.identity,
    reusedAddress: target.identity !== undefined,
  };
}

function hopTo(alias: string, config: HostConfig, settings: LoginSettings, via: Hop | undefined): Hop {
  const place = { host: config.hostName, port: config.port ?? 22 };
  const { family, bindAddress, hostKeyAlgorithms, leastRsaBits, revokedKeysFile, hostKeyAlias } = config;
  const { route, trust } = config.unsupported;
  if (route) throw unsupported(route);
  if (trust && !settings.known_hosts_file && settings.host_key_policy !== "off") {
    throw unsupported(trust, ", or set known_hosts_file");
  }
  const usualFiles = [
    ...(config.knownHostsFiles ?? ["known_hosts", "known_hosts2"].map((name) => join(homedir(), ".ssh", name))),
    ...(config.globalKnownHostsFiles ?? ["/etc/ssh/ssh_known_hosts"]),
  ];
  const proxyCommand = via ? undefined : config.proxyCommand;
  return {
    ...place,
    ...{ family, bindAddress, hostKeyAlgorithms, leastRsaBits, revokedKeysFile, proxyCommand },
    isGateway: true,
    via,
    usernames: [],
    keyFiles: config.identityFiles.map((path) => ({ path })),
    passphrase: settings.key_passphrase,
    agent: false,
    policy: settings.host_key_policy ?? config.hostKeyChecking ?? "accept-new",
    // The same private address is another machine behind another gateway.
    identity: via ? `${addressOf(place)} via ${via.identity}` : (proxyCommand && hostKeyAlias) || addressOf(place),
    reusedAddress: false,
    knownAs: hostKeyAlias
      ? [hostKeyAlias]
      : [...new Set([place.host, alias])].map((name) => knownHostsName(name, place.port)),
    knownHostsFiles: settings.known_hosts_file ? [settings.known_hosts_file] : usualFiles,
    attemptMs: (settings.hard_timeout || 15) * 1000,
    keepalive: { intervalMs: (config.aliveSeconds ?? 15) * 1000, count: config.aliveCount ?? 4 },
  };
}

interface Context {
  settings: LoginSettings;
  directives: Directive[][];
  targetKeys: KeyFile[];
}

/** A gateway with no login of its own is offered the keys that are at hand, but never the target's password. */
function gatewayAt(endpoint: Endpoint, defaultUser: string, context: Context, via: Hop | undefined, depth = 0): Hop {
  const config = configFor(context.directives, endpoint.host, endpoint);
  // `Host *` with a ProxyJump covers the bastion too.
  const viaItself = config.proxyJump !== undefined && parseEndpoint(config.proxyJump)?.host === endpoint.host;
  const before = via ?? (viaItself ? undefined : jumpsOf(config, context, depth + 1));
  const hop = hopTo(endpoint.host, config, context.settings, before);
  const usual = USUAL_KEYS.map((name) => ({ path: join(homedir(), ".ssh", name), guessed: true as const }));
  return {
    ...hop,
    usernames: [endpoint.user ?? config.user ?? defaultUser],
    keyFiles: hop.keyFiles.length > 0 ? hop.keyFiles : [...context.targetKeys, ...usual],
    agent: Boolean(process.env.SSH_AUTH_SOCK),
  };
}

function configuredGateway(context: Context): Hop | undefined {
  const { gateway: block, ...flat } = context.settings;
  const text = block?.ssh_gateway ?? flat.ssh_gateway;
  if (!text) return undefined;
  const endpoint = parseEndpoint(text);
  if (!endpoint) {
    throw new SalternError("ssh-gateway-invalid", `ssh_gateway "${text}" is no address.`, {
      fix: "Write it as host, host:port or [IPv6 address]:port.",
    });
  }
  const [port, user, path, password] = block
    ? [block.ssh_gateway_port, block.ssh_gateway_user, block.ssh_gateway_key, block.ssh_gateway_password]
    : [flat.ssh_gateway_port, flat.ssh_gateway_username, flat.ssh_gateway_private_key, flat.ssh_gateway_password];
  const given = { host: endpoint.host, port: port ?? endpoint.port, user: user ?? endpoint.user };
  const hop = gatewayAt(given, "root", context, undefined);
  if (!path && password === undefined) return hop;
  const setting = block ? ["gateway", "ssh_gateway_key"] : ["ssh_gateway_private_key"];
  return { ...hop, keyFiles: path ? [{ path, setting }] : [], password, agent: context.settings.ssh_agent };
}

function jumpsOf({ proxyJump }: HostConfig, context: Context, depth: number): Hop | undefined {
  if (!proxyJump) return undefined;
  if (depth > MOST_JUMPS) throw invalidConfig("~/.ssh/config", `ProxyJump ${proxyJump} goes round in a circle`);
  return proxyJump.split(",").reduce<Hop | undefined>((via, text) => {
    const endpoint = parseEndpoint(text);
    if (!endpoint) throw invalidConfig("~/.ssh/config", `ProxyJump "${text}" is not [user@]host[:port]`);
    return gatewayAt(endpoint, localUser(), context, via, depth);
  }, undefined);
}

function parseEndpoint(text: string): Endpoint | undefined {
  const [, user, place = ""] = /^(?:ssh:\/\/)?(?:(.+)@)?(.*)$/.exec(text.trim()) ?? [];
  if (isIPv6(place)) return { user, host: place };
  const [, bracketed, plain, digits] = /^(?:\[([^\]]+)\]|([^\s:,/]+))(?::(\d+))?$/.exec(place) ?? [];
  const [host, port] = [bracketed ?? plain, digits === undefined ? undefined : Number(digits)];
  return host && (port === undefined || (port >= 1 && port <= 65535)) ? { user, host, port } : undefined;
}
