import { readFile } from "node:fs/promises";
import type { IncomingMessage } from "node:http";
import { isMapping, type Mapping } from "../../common/data.js";
import { codeOf, messageOf, type SalternError } from "../../common/errors.js";
import type { Reporter } from "../../common/events.js";
import { type HttpReply, httpRequest, openHttp } from "../../common/http.js";
import { tailOf } from "../../common/lines.js";
import { registerSecret } from "../../common/secrets.js";
import type { Deadline } from "../../common/wait.js";
import type { ApiMasterSettings } from "../../config/settings.js";
import { denied, unreachable } from "../errors.js";
import { parsePythonJson } from "../python-json.js";
import { SharedWork } from "../shared-work.js";

const LOGIN_MS = 60_000;

/** One command, in the form that salt-api calls lowstate. */
export type Command = Mapping & { client: "wheel" | "local" | "runner"; fun: string };

/** Talks to salt-api: logs in when it has to, and turns every refusal into an error that names the remedy. */
export class ApiClient {
  readonly label: string;
  readonly #settings: ApiMasterSettings;
  readonly #report: Reporter;
  readonly #lifetime: AbortSignal;
  readonly #endpoint = new SharedWork(() => this.#prepare());
  readonly #login = new SharedWork(() => this.#logIn());
  #token: string | undefined;

  constructor(settings: ApiMasterSettings, report: Reporter, lifetime: AbortSignal) {
    this.label = `salt-api at ${settings.url.replace(/\/\/[^/]*@/, "//").replace(/\/+$/, "")}`;
    this.#settings = settings;
    this.#report = report;
    this.#lifetime = lifetime;
    this.#token = settings.token;
    registerSecret(settings.password);
    registerSecret(settings.token);
  }

  /** Runs the commands in order, in one request, and gives a result for each. They must share a client. */
  async run(commands: [Command, ...Command[]], deadline: Deadline): Promise<unknown[]> {
    let token = this.#token ?? (await this.#login.get(deadline.signal));
    let reply = await this.#post("/", commands, token, deadline);
    // An expired token and a missing permission look the same, so only a second refusal tells them apart.
    if (reply.status === 401 && this.#canLogIn) {
      token = await this.#renew(token, deadline.signal);
      reply = await this.#post("/", commands, token, deadline);
    }
    if (reply.status === 401 || reply.status === 403) throw this.#notPermitted(commands[0]);
    const results = this.#results(reply, commands[0]);
    if (results.length !== commands.length) throw this.unexpected(commands[0].fun);
    return results;
  }

  /** The master's events as server-sent events, or `undefined` if they are not served. */
  async openEvents(signal: AbortSignal): Promise<IncomingMessage | undefined> {
    const { url, ca } = await this.#endpoint.get(signal);
    const open = (token: string): Promise<IncomingMessage> =>
      openHttp(`${url}/events`, { headers: { "X-Auth-Token": token, Accept: "*/*" }, ca, signal });
    const token = this.#token ?? (await this.#login.get(signal));
    let reply = await open(token);
    if (reply.statusCode === 401 && this.#canLogIn) {
      reply.destroy();
      reply = await open(await this.#renew(token, signal));
    }
    if (reply.statusCode === 200) return reply;
    reply.destroy();
    return undefined;
  }

  unexpected(subject: string): SalternError {
    return unreachable(`The reply of ${this.label} to ${subject} is not one that salt-api gives.`, {
      fix: "Check that `url` is the address of salt-api's rest_cherrypy module.",
    });
  }

  get #canLogIn(): boolean {
    return this.#settings.username !== undefined && this.#settings.password !== undefined;
  }

  async #prepare(): Promise<{ url: string; ca?: string }> {
    const url = URL.canParse(this.#settings.url) ? new URL(this.#settings.url) : undefined;
    if (url?.protocol !== "https:" && url?.protocol !== "http:")
      throw unreachable(`Cannot reach ${this.label}: \`url\` must start with https:// or http://.`);
    if (url.protocol === "http:" && !/^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname)) {
      const message = `The password and the jobs travel unencrypted to and from ${this.label}.`;
      this.#report({ type: "warning", problem: { code: "plain-http", message, fix: "Use an https:// address." } });
    }
    const { ca } = this.#settings;
    const unreadable = (cause: unknown): never => {
      throw unreachable(`Cannot read the \`ca\` of ${this.label}: ${messageOf(cause)}.`, { cause });
    };
    return { url: url.href.replace(/\/+$/, ""), ca: ca && (await readFile(ca, "utf8").catch(unreadable)) };
  }

  /** Callers that were refused together share one new login. */
  #renew(refused: string, signal: AbortSignal): Promise<string> {
    if (this.#token === refused) {
      this.#token = undefined;
      this.#login.forget();
    }
    return this.#login.get(signal);
  }

  async #logIn(): Promise<string> {
    const { username, password, eauth } = this.#settings;
    const fix = "Check `username`, `password` and `eauth` in `master_access`, and `external_auth` on the master.";
    if (!this.#canLogIn) throw denied(`A \`token\`, or \`username\` and \`password\`, is needed for ${this.label}.`);
    const deadline = { timeoutMs: LOGIN_MS, signal: this.#lifetime };
    const reply = await this.#post("/login", { username, password, eauth }, undefined, deadline);
    if (reply.status === 401 || reply.status === 403)
      throw denied(`The login of ${username} (eauth ${eauth}) was refused by ${this.label}.`, { fix });
    const [session] = this.#results(reply, { fun: "the login" });
    if (!isMapping(session) || typeof session.token !== "string") throw this.unexpected("the login");
    registerSecret(session.token);
    this.#token = session.token;
    return session.token;
  }

  async #post(path: string, body: unknown, token: string | undefined, deadline: Deadline): Promise<HttpReply> {
    const { url, ca } = await this.#endpoint.get(deadline.signal);
    const json = "application/json";
    const headers = { Accept: json, "Content-Type": json, ...(token && { "X-Auth-Token": token }) };
    try {
      return await httpRequest(url + path, { ...deadline, method: "POST", headers, body: JSON.stringify(body), ca });
    } catch (cause) {
      deadline.signal.throwIfAborted();
      const untrusted = /CERT|SIGNATURE|ISSUER/.test(codeOf((cause as Error).cause) ?? "");
      const fix = untrusted
        ? "Set `ca` to the authority that signed salt-api's certificate, and use a name that the certificate has."
        : "Check `url` in `master_access`, and that salt-api is running.";
      throw unreachable(`Could not ask ${this.label}. ${messageOf(cause)}`, { fix, cause });
    }
  }

  #results({ status, body }: HttpReply, { client, fun }: { client?: string; fun: string }): unknown[] {
    const text = body.toString();
    if (status === 400 && /Client disabled/.test(text)) {
      const fix = `Add \`${client}\` to \`netapi_enable_clients\` on the master, and restart salt-api.`;
      throw denied(`The \`${client}\` client is disabled on ${this.label}.`, { fix });
    }
    if (status === 503) throw unreachable(`The master behind ${this.label} is not running.`, { fix: "Start it." });
    if (status !== 200) {
      const output = tailOf(/<p>([^<]*)/.exec(text)?.[1] ?? text.slice(0, 2000));
      const fix = "Check `url` in `master_access`, that salt-master is running, and salt-api's log.";
      throw unreachable(`HTTP ${status} from ${this.label}, for ${fun}.`, { output, fix });
    }
    const data = parsePythonJson(text);
    if (!isMapping(data) || !Array.isArray(data.return)) throw this.unexpected(fun);
    return data.return;
  }

  #notPermitted({ client, fun }: Command): SalternError {
    const permission = client === "local" ? `\`${fun}\`` : `\`${fun}\` under \`@${client}\``;
    const allow = `allow ${permission} for this user in the master's \`external_auth\`.`;
    return this.#canLogIn
      ? denied(`${this.#settings.username} may not run ${fun} through ${this.label}.`, { fix: `To go on, ${allow}` })
      : denied(`The token has expired, or may not run ${fun} through ${this.label}.`, {
          fix: `Give a new \`token\`, or \`username\` and \`password\` so that it can be renewed. Or ${allow}`,
        });
  }
}
