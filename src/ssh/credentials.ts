import { promisify } from "node:util";
import type { AnyAuthMethod, AuthHandlerMiddleware, BaseAgent, IdentityCallback, ParsedKey } from "ssh2";
import { codeOf, messageOf, SalternError } from "../common/errors.js";
import type { PrivateKeys } from "./private-keys.js";
import { type Hop, nameOf } from "./route.js";

export interface Credentials {
  keys: { path: string; key: ParsedKey }[];
  /** Why candidate keys that exist could not be used. */
  passedOver: string[];
  agent?: string;
  password?: string;
}

export async function credentialsFor(hop: Hop, privateKeys: PrivateKeys): Promise<Credentials> {
  const agent = (hop.agent && process.env.SSH_AUTH_SOCK) || undefined;
  const found: Credentials = { keys: [], passedOver: [], agent, password: hop.password };
  for (const { path, setting, guessed } of hop.keyFiles) {
    if (found.keys.some((known) => known.path === path)) continue;
    try {
      found.keys.push({ path, key: await privateKeys.load(path, hop.passphrase) });
    } catch (error) {
      if (setting) throw error;
      if (!guessed || codeOf(error) !== "key-file-missing") found.passedOver.push(messageOf(error));
    }
  }
  if (found.keys.length > 0 || agent || hop.password !== undefined) return found;
  const settings = hop.isGateway ? "the gateway's key or password" : "key_filename, password or ssh_agent: true";
  const what = hop.host ? ` to ${nameOf(hop)}` : "";
  throw new SalternError("ssh-no-login", [`There is no way to log in${what}.`, ...found.passedOver].join(" "), {
    fix: `Set ${settings}.`,
  });
}

interface Offer {
  /** The protocol's name for it. */
  method: string;
  /** For messages. */
  what: string;
  request: AnyAuthMethod;
}

/** OpenSSH hangs up at the sixth failure, by default. */
const TRIES_PER_CONNECTION = 5;

/** The agent's keys, each as an agent of its own, so that they can be offered one at a time. */
async function agentKeys(socket: string): Promise<BaseAgent[]> {
  const { default: ssh2 } = await import("ssh2");
  const agent = ssh2.createAgent(socket);
  const keys = await promisify(agent.getIdentities.bind(agent))();
  return (keys ?? []).map((key) =>
    Object.assign(ssh2.createAgent(socket), { getIdentities: (done: IdentityCallback) => done(null, [key]) }),
  );
}

/** One user's login: offers each credential in turn, over one connection or more, and can then say what was refused. */
export class Login {
  readonly username: string;
  /** What the server said before the login. */
  banner: string | undefined;
  readonly #hop: Hop;
  readonly #agent: string | undefined;
  readonly #tried: Offer[] = [];
  readonly #notes: Set<string>;
  #left: Offer[];
  #allowed: string[] | undefined;
  #triesHere = 0;

  constructor(hop: Hop, username: string, { keys, agent, password, passedOver }: Credentials) {
    this.username = username;
    this.#hop = hop;
    this.#agent = agent;
    this.#notes = new Set(passedOver);
    this.#left = keys.map(({ path, key }) => ({
      method: "publickey",
      what: `the key ${path}`,
      request: { type: "publickey", username, key },
    }));
    if (password !== undefined) this.#offerPassword(password);
  }

  /** Adds the agent's keys, after the key files and before the password. */
  async listAgentKeys(): Promise<void> {
    if (!this.#agent) return;
    const agents = await agentKeys(this.#agent).catch((error) => void this.note(`The agent: ${messageOf(error)}.`));
    if (agents?.length === 0) this.note("The agent holds no key.");
    const offers = (agents ?? []).map(
      (agent): Offer => ({
        method: "publickey",
        what: "the agent's keys",
        request: { type: "agent", username: this.username, agent },
      }),
    );
    this.#left.splice(this.#left.filter(({ method }) => method === "publickey").length, 0, ...offers);
  }

  /** Whether the last connection ran out of tries, and not out of credentials. */
  get hasMoreToOffer(): boolean {
    return this.#triesHere > 0 && this.#nextOffer() >= 0;
  }

  /** Gives ssh2's handler for a new connection. */
  begin(): AuthHandlerMiddleware {
    [this.#triesHere, this.#allowed] = [0, undefined];
    let isHalfway = false;
    return (allowed, partial, send) => {
      this.#allowed = allowed ?? this.#allowed;
      // A server that has taken one credential and wants a second would forget the first on a new connection.
      isHalfway ||= partial === true;
      // A password is sent only to a server that has said that it takes one.
      if (!this.#allowed && this.#left[0]?.method !== "publickey")
        return send({ type: "none", username: this.username });
      const index = isHalfway || this.#triesHere < TRIES_PER_CONNECTION ? this.#nextOffer() : -1;
      const [offer] = index < 0 ? [] : this.#left.splice(index, 1);
      if (offer) this.#tried.push(offer);
      if (offer) this.#triesHere++;
      return send(offer?.request ?? (false as never));
    };
  }

  withholdPassword(): void {
    if (this.#left.every(({ method }) => method === "publickey")) return;
    this.#left = this.#left.filter(({ method }) => method === "publickey");
    this.note("Its host key has changed, so it was not sent the password.");
  }

  note(text: string): void {
    this.#notes.add(text);
  }

  refusal(): SalternError {
    const refused = [...new Set(this.#tried.map(({ what }) => what))];
    const who = `for ${this.username}`;
    const takes = `It takes: ${this.#allowed?.join(", ") || "nothing"}.`;
    const error = (code: string, what: string, fix: string): SalternError =>
      new SalternError(code, [`The SSH server at ${nameOf(this.#hop)} ${what}`, ...this.#notes].join(" "), {
        fix,
        output: this.banner,
      });
    if (this.#tried.some(({ method }) => method !== "publickey")) {
      const fix = "Check the login name and the password, and that this user may log in with a password.";
      return error("ssh-password-refused", `refused ${refused.join(" and ")} ${who}.`, fix);
    }
    if (refused.length > 0 && this.#allowed?.includes("publickey") !== false) {
      const fix = "Check the login name, and that the public key is in that user's authorized_keys.";
      return error("ssh-key-refused", `refused ${refused.join(" and ")} ${who}.`, fix);
    }
    return error("ssh-method-refused", `wants another kind of login ${who}. ${takes}`, "Set a login of that kind.");
  }

  #nextOffer(): number {
    return this.#left.findIndex(({ method }) => this.#allowed?.includes(method) ?? true);
  }

  #offerPassword(password: string): void {
    const { username } = this;
    let answered = false;
    const interactive: AnyAuthMethod = {
      type: "keyboard-interactive",
      username,
      prompt: (_name, _instructions, _language, prompts, finish) => {
        const answers = prompts.map(({ prompt, echo }) => {
          if (answered || echo) {
            this.note(`It also asked ${JSON.stringify(prompt.trim())}, which saltern cannot answer.`);
            return "";
          }
          answered = true;
          return password;
        });
        finish(answers);
      },
    };
    this.#left.push(
      { method: "password", what: "the password", request: { type: "password", username, password } },
      { method: "keyboard-interactive", what: "the password", request: interactive },
    );
  }
}
